// Packs a step as an action for native/relocate.c: a plan file that lists its files and variables, and their blobs.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readRange } from '../base/files.ts';
import type { Task } from '../engine/types.ts';
import { digestOfFile } from '../inputs/content-id.ts';
import { travellingVariables } from '../inputs/environment.ts';
import { eachFact } from '../inputs/facts.ts';
import { ABSENT, type FileCache } from '../inputs/file-cache.ts';
import { HERE } from '../inputs/trace.ts';
import { type Blob, blobOf } from '../store/remote/reapi/cas.ts';
import { elfKindOf, loaderOf } from './elf-kind.ts';
import { type Entry, InputRoot } from './input-root.ts';
import type { ToolClosure } from './tool-closure.ts';

export interface InputFile {
  blob: Blob;
  executable: boolean;
}

export interface RemoteAction {
  argv: string[];
  /** By path in the input root. */
  files: Map<string, InputFile>;
  /** Maps each output path of the action to the step's name for it: relative to `HERE`, or absolute. */
  outputs: Map<string, string>;
}

/** On a worker, this path replaces the request's temporary folder. */
export const SCRATCH = '/kiln-steps-farm';
export const REPORT = 'out/report';
const FOLDER = `${SCRATCH}/1.d`;
const INSIDE = `${FOLDER}/${path.basename(HERE)}`;
/**
 * With `workerTools`, only programs and libraries this large are the worker's. Smaller ones, such as the C library, are
 * still sent, so the worker's system may differ from this one.
 */
const LARGE_TOOL_BYTES = 4 << 20;
const TICK_MS = 20;

type Row = [kind: string, path: string, source?: string, mode?: number, mtimeNs?: bigint, checksum?: string];

/** The step's input root: the files that its tools are known to open, and its sources. */
export function inputRootFor({ session, step }: Task, closure: ToolClosure): InputRoot {
  const { request, resolver, engine } = session;
  const inputRoot = new InputRoot(request.cwd);
  const { sources = new Map(), files = [] } = step.remoteInputs ?? {};
  for (const folder of [step.env.PWD ?? '.', ...(step.writes ?? []).map(path.dirname)]) inputRoot.add(folder, 'look');
  for (const [, folder] of resolver.roots.list) inputRoot.add(folder, 'look');
  closure.addTo(inputRoot, session.unit);
  for (const file of files) inputRoot.add(file, 'read');
  for (const [kind, subject, value] of eachFact(sources)) {
    if (value === ABSENT || !/^(file|stat|kind|link|list|stamp)$/.test(kind)) continue;
    const file = resolver.locate(subject);
    const read = kind === 'file' && elfKindOf(engine.files, file) === 'data';
    inputRoot.add(file, read ? 'read' : kind === 'list' ? 'list' : 'look');
  }
  for (const [{ path: file }, need] of inputRoot.entries) {
    const loader = need === 'read' && elfKindOf(engine.files, file) === 'program' && loaderOf(file);
    if (loader) inputRoot.add(loader, 'read');
  }
  return inputRoot;
}

function blobIn(file: string, hash: string): Blob {
  return { id: { hash, sizeBytes: fs.statSync(file).size }, read: (start, end) => readRange(file, start, end - start) };
}

class Packer {
  readonly files = new Map<string, InputFile>();

  constructor(
    private readonly cache: FileCache,
    private readonly relocate: string,
    private readonly workerTools: boolean,
  ) {}

  blobAt(file: string): Blob {
    const hash = this.cache.derive(file, 'sha256', () => digestOfFile(file));
    return blobIn(file, hash);
  }

  /** Adds a blob to the action's files, and returns its path in the input root. */
  place(blob: Blob, executable = false): string {
    const name = `files/${blob.id.hash.slice(0, 24)}${executable ? 'x' : ''}`;
    this.files.set(name, { blob, executable });
    return name;
  }

  rowOf({ path: file, kind, target, mode, size, mtimeNs }: Entry, read: boolean): Row {
    if (kind === 'link') return ['l', file, target];
    if (kind === 'folder') return ['d', file];
    if (!read) return ['s', file, String(size), mode | 0o600, mtimeNs];
    const elfKind = elfKindOf(this.cache, file);
    const letter = { data: 'f', program: 'p', library: 'b' }[elfKind];
    if (this.workerTools && elfKind !== 'data' && size >= LARGE_TOOL_BYTES) {
      const checksum = this.cache.derive(file, 'checksum', () => execFileSync(this.relocate, ['sum', file]).toString());
      return [letter, file, file, mode | 0o600, mtimeNs, checksum || 'unreadable'];
    }
    // The dynamic loader counts as a library, and the kernel requires it to be executable.
    return [letter, file, this.place(this.blobAt(file), elfKind === 'library'), mode | 0o600, mtimeNs];
  }
}

export async function pack(
  { session, step, inputs }: Task,
  inputRoot: InputRoot,
  relocate: string,
  workerTools: boolean,
): Promise<RemoteAction> {
  const { cwd, umask, columns, env } = session.request;
  // File times are coarse. Wait out the clock tick of a recent change, so that any later change alters them.
  const fresh = ({ kind, ctimeMs }: Entry): boolean => kind === 'file' && Math.abs(Date.now() - ctimeMs) < TICK_MS;
  if ([...inputRoot.entries.keys()].some(fresh)) await sleep(TICK_MS);
  const packer = new Packer(session.engine.files, relocate, workerTools);
  const given = [...inputRoot.entries].map(([entry, need]) => packer.rowOf(entry, need === 'read'));
  const wanted = new Set([step.outputs, step.writes, step.remoteInputs?.inspected].flatMap((names) => names ?? []));
  const outputs = new Map([...wanted].map((name, at) => [`out/${at}`, name]));
  const inside = (name: string): string => (name.startsWith('/') ? name : `${INSIDE}/${name}`);
  const variables = { ...travellingVariables(step.env, env), TMPDIR: FOLDER };
  const rows: Row[] = [
    ['c', cwd, FOLDER, umask, BigInt(columns ?? -1)],
    ...step.argv.map((word): Row => ['a', word]),
    // Programs go last: relocate.c opens a program's dynamic loader, which must already be in place.
    ...given.toSorted(([a], [b]) => Number(a === 'p') - Number(b === 'p')),
    ...[SCRATCH, FOLDER, INSIDE].map((folder): Row => ['d', folder]),
    ...inputs.map(([name, file]): Row => {
      const blob = blobIn(file, step.inputs?.[name]?.digest ?? '');
      return ['f', inside(name), packer.place(blob), 0o644, 10n ** 18n];
    }),
    ...[...outputs].map(([target, name]): Row => ['o', inside(name), target]),
    ...(step.ignoredOutputs ?? []).map((name): Row => ['x', inside(name)]),
    ...Object.entries(variables).map(([name, value]): Row => ['e', `${name}=${value}`]),
  ];
  const plan = rows.map((row) => Array.from({ length: 6 }, (_, at) => `${row[at] ?? ''}\0`).join('')).join('');
  const { files } = packer;
  files.set('plan', { blob: blobOf(Buffer.from(plan)), executable: false });
  files.set('relocate', { blob: packer.blobAt(relocate), executable: true });
  return { argv: ['./relocate', 'run'], files, outputs };
}
