// A toolchain's fingerprint, for people to see and compare. It comes from tracing a tiny compile,
// so its parts are the very facts that guard the results of real ones.

import fs from 'node:fs';
import path from 'node:path';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { InputError } from '../base/errors.ts';
import { isInside, listIfPresent } from '../base/files.ts';
import { LIBRARY } from '../base/patterns.ts';
import { asText } from '../base/roots.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';
import { Bypass } from '../engine/bypass.ts';
import { Session } from '../engine/session.ts';
import type { Call } from '../engine/types.ts';
import { eachFact, type Fact, type FactKind, type InputResolver, isOfRoot } from '../inputs/facts.ts';
import { ABSENT } from '../inputs/file-cache.ts';
import { prepareCompile } from './compile.ts';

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
  if (LIBRARY.test(file)) return 'library';
  if (value.endsWith('x')) return 'program';
  return /\.(p[lm]|py|sh|profile|cfg)$|\/specs$/.test(file) ? 'script' : undefined;
}

/** Drivers also `stat` programs that they do not run. Python only does so with a module that it has compiled before. */
const isPart = (fact: FactKind, file: string): boolean => fact === 'file' || (fact === 'stat' && file.endsWith('.py'));

export interface Fingerprinted extends Fingerprint {
  /** What the sample's compile depended on besides the sample, unless that cannot be relied on. */
  facts: Fact[] | undefined;
  resolver: InputResolver;
}

export async function fingerprintOf(
  { engine, request: asked, settings: given }: Pick<Call, 'engine' | 'request' | 'settings'>,
  [compiler = '', ...options]: string[],
): Promise<Fingerprinted> {
  const folder = temporaryFolder(temporaryParent(), 'sample');
  const { file, text, args } = sampleFor(compiler, options);
  fs.writeFileSync(`${folder}/${file}`, text);
  const argv = [compiler, ...args, ...options, '-c', `${folder}/${file}`, '-o', `${folder}/sample.o`];
  const request = { ...asked, argv, umask: 0o077, columns: undefined };
  // A parked front end would keep a command that has no server from ending.
  const settings = { ...given, recache: true, readonly: true, park: false };
  // The sample's compile is neither stored nor recorded.
  const observer = engine.observe(request, 'compile', settings);
  let session: Session | undefined;
  try {
    const prepared = prepareCompile({ engine, request, settings, observer, behindReply: () => {} });
    session = new Session(prepared.context);
    const built = await prepared.build(session);
    if (built.status !== 0) throw new Bypass('the compile failed', asText(built.stderr));
    const { resolver } = session;
    const facts = new Map([...session.facts, ...(built.facts ?? [])]);
    // The sample links the bitcode of one architecture; the rest of its folder belongs to the toolchain too.
    const bitcode = [...eachFact(facts)].filter(([fact, subject]) => fact === 'file' && subject.endsWith('.bc'));
    for (const library of new Set(bitcode.map(([, subject]) => path.dirname(resolver.locate(subject))))) {
      resolver.note(facts, 'list', resolver.mask(library));
      for (const name of listIfPresent(library)) resolver.note(facts, 'file', resolver.mask(`${library}/${name}`));
    }
    const lasting = resolver.inThisEnvironment(eachFact(facts)).filter(([kind, subject]) => {
      if (isOfRoot(kind) || kind === 'given' || kind === 'copies' || kind === 'canonical') return false;
      return (
        kind === 'env' || kind === 'environment' || kind === 'which' || !isInside(folder, resolver.locate(subject))
      );
    });
    const parts = new Map<string, ToolchainPart>();
    for (const [fact, subject, value] of eachFact(facts)) {
      const kind = isPart(fact, subject) && value !== ABSENT ? kindOf(subject, value) : undefined;
      const real = kind && fs.realpathSync(resolver.locate(subject));
      if (kind && real) parts.set(real, { kind, path: real, digest: value.slice(0, 64) });
    }
    const sorted = [...parts.values()].sort((a, b) => a.kind.localeCompare(b.kind) || a.path.localeCompare(b.path));
    return {
      compiler: prepared.argv[0] ?? compiler,
      fingerprint: digestOfRecord([...new Set(sorted.map(({ digest }) => digest))].sort()),
      parts: sorted,
      facts: (built.uncacheableReason ?? session.uncacheableReason) ? undefined : lasting,
      resolver,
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
