// Precompiles the headers that a source file starts with, once they have been seen twice.
// A precompiled header forgets some of the compiler's state, so this can give wrong code and is off by default.
// One snapshot serves every file with the same leading headers, options and target.

import fs from 'node:fs';
import path from 'node:path';
import { digestOfRecord } from '../../base/digest.ts';
import { type Environment, under } from '../../base/files.ts';
import { type ByteString, bytesIn } from '../../base/roots.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { recall, remember } from '../../engine/memo.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf, type Step } from '../../engine/step.ts';
import { KEY_VERSION } from '../../engine/step-key.ts';
import { HERE } from '../../inputs/trace.ts';
import { without } from '../options.ts';
import { withoutDisplay } from '../preprocess.ts';

export interface Leading {
  /** The `#include` lines. */
  includes: ByteString;
  /** The source with those lines blanked, every other character where it was. */
  rest: ByteString;
  /** The number of the last of those lines, or 0. */
  lastLine: number;
}

/** White space and comments; one that ends in a backslash or trigraph would swallow the next line. */
const GAP = /(?:[ \t\r\n]|\/\/(?:[^\n]*[^\s\\/])?[ \t\r]*\n|\/\*(?:[^*\\]|\*(?![/\\]))*\*\/)*/y;
const INCLUDE = /#[ \t]*include[ \t]*(<[^>\n\\]+>|"[^"\n\\]+")(?=[ \t]*(?:\/\/[^\n\\]*)?\r?\n)/y;

/**
 * The leading run of `<…>` includes, which are seldom edited and often shared; failing that, a
 * first `"…"` include, which is how projects name their common header.
 */
export function leadingIncludes(source: ByteString): Leading {
  const leading = { includes: '', rest: '' };
  let at = 0;
  for (let from = source.startsWith('\xef\xbb\xbf') ? 3 : 0; ; from = at) {
    GAP.lastIndex = from;
    GAP.exec(source);
    INCLUDE.lastIndex = GAP.lastIndex;
    const [directive, name] = INCLUDE.exec(source) ?? [];
    if (!directive || (name?.startsWith('"') && leading.includes)) break;
    leading.includes += `#include ${name}\n`;
    leading.rest += source.slice(at, GAP.lastIndex) + ' '.repeat(directive.length);
    at = INCLUDE.lastIndex;
    if (name?.startsWith('"')) break;
  }
  const [includes, rest] = [leading.includes, leading.rest + source.slice(at)] as [ByteString, ByteString];
  return { includes, rest, lastLine: at && source.slice(0, at).split('\n').length };
}

const [HEADER, PCH, REST] = ['leading.h', 'snapshot.pch', 'rest'];
/** Macros whose value depends on which file is the main one. */
const SEES_MAIN_FILE = ['__BASE_FILE__', '__INCLUDE_LEVEL__'];

export interface Pch {
  /** Turns a job into one that starts from the snapshot. */
  apply(argv: string[]): string[];
  inputs: Record<string, Artifact>;
}

export interface PchRequest {
  session: Session;
  env: Environment;
  /** The front-end job, without dependency or output options. */
  job: string[];
  architecture: string;
  leading: Leading;
  expansion: string;
}

function pchStep({ session, env, job, architecture, leading }: PchRequest): Step<boolean> {
  const source = job.at(-1) ?? '';
  // A quoted include is looked for beside the file that names it, so the header must seem to be there.
  const beside = leading.includes.includes('"') ? `${path.dirname(source)}/kiln-${HEADER}` : undefined;
  const options = without(
    withoutDisplay(job.slice(0, -1)),
    /^(-emit-(obj|llvm.*)|-S|-cuid=.*|-disable-llvm-passes)$/,
    /^-main-file-name$/,
  );
  const header = beside ? ['-remap-file', `${beside};${HERE}/${HEADER}`, beside] : [`${HERE}/${HEADER}`];
  const argv = [...options, ...header, '-emit-pch', '-fno-pch-timestamp', '-o', `${HERE}/${PCH}`];
  const { files, roots } = session.resolver;
  return {
    name: `snapshot ${architecture}`,
    argv,
    env,
    inputs: { [HEADER]: session.artifactFrom(leading.includes) },
    outputs: [PCH],
    mayFail: true,
    quiet: true,
    extra: true,
    // A snapshot holds absolute paths.
    key: { conditionalInputs: { roots: roots.id + session.request.cwd } },
    inspectOutputs(_file, { stdout, stderr, accesses }) {
      const headers = accesses.filter(({ kind, path: name }) => kind === 'r' && !/\.so[.\d]*$/.test(name));
      const seesMain = headers.some((read) =>
        SEES_MAIN_FILE.some((macro) => files.holds(under(session.request.cwd, read.path), macro)),
      );
      return { notes: stdout + stderr === '' && !seesMain, uses: ['roots'] };
    },
  };
}

/** Undefined the first time that these headers are seen, so that a file built once pays nothing. */
export async function pchFor(request: PchRequest): Promise<Pch | undefined> {
  const { session, job, leading, expansion } = request;
  const step = pchStep(request);
  const seen = digestOfRecord(['leading headers', KEY_VERSION, step.argv, expansion]);
  if (!(await recall(session, seen))) return void (await remember(session, seen, new Map(), true));
  if (session.settings.readonly) return undefined;
  const result = await session.runSpeculative(step);
  if (result.status !== 0 || !result.notes || result.uncacheableReason) return undefined;
  const source = job.at(-1) ?? '';
  const remaps = step.argv
    .filter((arg) => arg.endsWith(`;${HERE}/${HEADER}`))
    .flatMap((remap) => ['-remap-file', remap]);
  // Kiln has checked the snapshot's inputs by content; clang would go by file times.
  const use = [
    '-include-pch',
    `${HERE}/${PCH}`,
    '-fno-validate-pch',
    ...remaps,
    '-remap-file',
    `${source};${HERE}/${REST}`,
  ];
  return {
    apply: (argv) => [...without(argv, undefined, /^-(include|imacros)$/), ...use],
    inputs: { ...step.inputs, [PCH]: outputOf(result, PCH), [REST]: session.artifactFrom(leading.rest) },
  };
}

const LARGEST_SOURCE = 8 << 20;

export function readLeading(file: string): Leading | undefined {
  if (file.includes(';') || fs.statSync(file).size > LARGEST_SOURCE) return undefined;
  return leadingIncludes(bytesIn(fs.readFileSync(file)));
}
