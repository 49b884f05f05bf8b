// A toolchain's fingerprint, for people to see and compare. It comes from tracing a tiny compile,
// so its parts are the very facts that guard the results of real ones.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { InputError } from '../base/errors.ts';
import { type Environment, listIfPresent } from '../base/files.ts';
import { temporaryFolder } from '../base/temporary.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import { Session } from '../engine/session.ts';
import { eachFact, type FactKind } from '../inputs/facts.ts';
import { ABSENT } from '../inputs/file-cache.ts';
import { prepare } from './compile.ts';
import { noteWrapperCommands } from './dry-run.ts';

export interface ToolchainPart {
  kind: 'program' | 'library' | 'bitcode' | 'script';
  path: string;
  digest: Digest;
}

export interface Fingerprint {
  compiler: string;
  fingerprint: Digest;
  parts: ToolchainPart[];
}

export function sampleFor(compiler: string, options: string[]): { file: string; text: string; args: string[] } {
  const name = path.basename(compiler);
  if (name.includes('nvcc')) return { file: 'sample.cu', text: '__global__ void k() {}\n', args: [] };
  const targeted = options.some((option) => option.startsWith('--offload-arch'));
  if (!targeted && !/hipcc|amdclang/.test(name))
    return { file: 'sample.cpp', text: 'int f() { return 0; }\n', args: [] };
  const text = '__attribute__((device)) int f() { return 0; }\n';
  return { file: 'sample.hip', text, args: ['-nogpuinc', ...(targeted ? [] : ['--offload-arch=gfx906'])] };
}

function kindOf(file: string, value: string): ToolchainPart['kind'] | undefined {
  if (file.endsWith('.bc')) return 'bitcode';
  if (/\.so[.\d]*$/.test(file)) return 'library';
  if (value.endsWith('x')) return 'program';
  return /\.(p[lm]|py|sh|profile|cfg)$|\/specs$/.test(file) ? 'script' : undefined;
}

/** Drivers also `stat` programs that they do not run. Python only does so with a module that it has compiled before. */
const isPart = (fact: FactKind, file: string): boolean => fact === 'file' || (fact === 'stat' && file.endsWith('.py'));

export async function fingerprintOf(
  engine: Engine,
  compiler: string,
  options: string[],
  env: Environment,
  cwd: string,
  examine?: (session: Session, sampleFolder: string) => void,
): Promise<Fingerprint> {
  const folder = temporaryFolder(os.tmpdir(), 'sample');
  const { file, text, args } = sampleFor(compiler, options);
  fs.writeFileSync(`${folder}/${file}`, text);
  const argv = [compiler, ...args, ...options, '-c', `${folder}/${file}`, '-o', `${folder}/sample.o`];
  const plainEnv = { ...env, KILN_DISABLE: '0', KILN_RECACHE: '1', KILN_READONLY: '1' };
  const request = {
    argv,
    cwd,
    env: plainEnv,
    umask: 0o077,
    columns: undefined,
    pid: process.pid,
    signal: new AbortController().signal,
  };
  let session: Session | undefined;
  try {
    const prepared = prepare(engine, request);
    session = new Session(prepared.context);
    const planned = await prepared.driver({ session, layout: prepared.layout, argv: prepared.argv });
    if (planned.wrappers) await noteWrapperCommands(session, prepared.argv, planned.wrappers);
    const built = await planned.build();
    if (built.status !== 0) throw new Bypass('the compile failed', built.stderr);
    // The sample links the bitcode of one architecture; the rest of its folder belongs to the toolchain too.
    const { resolver, facts } = session;
    const bitcode = [...eachFact(facts)].filter(([fact, subject]) => fact === 'file' && subject.endsWith('.bc'));
    for (const folder of new Set(bitcode.map(([, subject]) => path.dirname(subject)))) {
      resolver.note(facts, 'list', folder);
      for (const name of listIfPresent(resolver.locate(folder))) resolver.note(facts, 'file', `${folder}/${name}`);
    }
    examine?.(session, folder);
    const parts = new Map<string, ToolchainPart>();
    for (const [fact, subject, value] of eachFact(session.facts)) {
      const kind = isPart(fact, subject) && value !== ABSENT ? kindOf(subject, value) : undefined;
      const real = kind && fs.realpathSync(session.resolver.locate(subject));
      if (kind && real) parts.set(real, { kind, path: real, digest: value.slice(0, 64) });
    }
    const sorted = [...parts.values()].sort((a, b) => a.kind.localeCompare(b.kind) || a.path.localeCompare(b.path));
    return {
      compiler: prepared.argv[0] ?? compiler,
      fingerprint: digestOfRecord([...new Set(sorted.map(({ digest }) => digest))].sort()),
      parts: sorted,
    };
  } catch (error) {
    if (!(error instanceof Bypass)) throw error;
    throw new InputError(
      `cannot identify ${compiler} (${error.message.trim()}); name nvcc, hipcc, clang or gcc, followed by any options that it needs`,
    );
  } finally {
    await session?.close();
    fs.rmSync(folder, { recursive: true, force: true });
  }
}
