// Runs a gcc or clang front-end job as a preprocessor, to learn what its pass depends on.

import fs from 'node:fs';
import type { Digest } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import { asText, type ByteString } from '../base/roots.ts';
import type { Session } from '../engine/session.ts';
import type { RemoteInputs, StepResult } from '../engine/step.ts';
import { eachFact, type Facts } from '../inputs/facts.ts';
import { HERE } from '../inputs/trace.ts';
import { digestOfSources } from './clang/sources.ts';
import { isGccFrontEnd } from './jobs.ts';
import { valuesOf, without } from './options.ts';
import type { ScanOptions } from './text/scan.ts';
import { scanText } from './text/scan.ts';
import type { Tokens } from './text/tokens.ts';

export interface Pass {
  tokens: Tokens;
  /** Of the text as it is, with line numbers and paths. */
  positions: Digest;
  /** The facts of the source and its headers, by name. */
  sources: string[];
  /** If asked for: of those sources without their comments, and of the macros on the command line that they use. */
  code: Digest;
  /** `names` if the code computes with names that hold positions; else what its leading headers expand to, if asked. */
  extra: string;
}

export const DEPFILE = 'dependencies';
const TEXT = 'preprocessed';

/** Options for the dependency file, and those that only shape messages or name the unit. */
export function withoutDependencies(argv: readonly string[]): string[] {
  return without(argv, /^(-MP|-MG|-MV|-sys-header-deps|-module-file-deps)$/, /^(-dependency-file|-MM?D|-M[FTQ])$/);
}

export function withoutDisplay(argv: readonly string[]): string[] {
  return without(argv, /^(-fcolor-diagnostics|-fmessage-length=.*)$/);
}

/** A front-end job reads what its preprocessor did, and the device libraries. */
export function remoteInputsOf(job: readonly string[], sources: ReadonlyMap<string, string>): RemoteInputs {
  return {
    sources,
    files: ['-mlink-builtin-bitcode', '-mlink-bitcode-file'].flatMap((option) => valuesOf(job, option)),
  };
}

export interface PassOptions extends Pick<ScanOptions, 'clang' | 'leadingLines'> {
  name: string;
  /** Also write the job's dependency file, as the output `DEPFILE`. */
  dependencies?: boolean;
  /** Asks for `code`. */
  code?: boolean;
  before?: string[];
}

export function preprocessJob(
  session: Session,
  job: readonly string[],
  env: Environment,
  options: PassOptions,
): Promise<StepResult<Pass>> {
  const { roots } = session.resolver;
  const actions =
    /^(-emit-(obj|llvm|llvm-bc|llvm-uselists|pch)|-S|-E|-cuid=.*|-fcolor-diagnostics|-fmessage-length=.*)$/;
  const kept = without(
    options.dependencies ? job : withoutDependencies(job),
    actions,
    /^(-o|-fcuda-include-gpubinary|-split-dwarf-output)$/,
  );
  const argv = [
    ...kept
      .filter((arg) => !arg.startsWith('-fembed-offload-object'))
      .map((arg, at, all) => (all[at - 1] === '-dependency-file' ? `${HERE}/${DEPFILE}` : arg)),
    ...['-E', '-o', `${HERE}/${TEXT}`],
  ];
  return session.run({
    name: options.name,
    argv,
    env,
    outputs: options.dependencies ? [DEPFILE] : [],
    marked: [DEPFILE],
    ignoredOutputs: [TEXT],
    quiet: true,
    extra: true,
    searchesHeaders: isGccFrontEnd(job),
    before: options.before ?? [],
    // The digest of positions is only good for these very paths. That binds this step, not its request.
    key: { conditionalInputs: { roots: roots.id } },
    inspectOutputs(file, { startedAt }, facts) {
      const { clang, leadingLines } = options;
      const scanned = scanText(session.resolver.roots, file(TEXT).bytes(), {
        startedAt,
        clang,
        leadingLines,
        digest: true,
      });
      const { tokens, main, headers } = scanned;
      const factOf = (name: ByteString): string => `file:${roots.text.mask(asText(name))}`;
      const named = [{ file: main, system: false }, ...headers].map(
        ({ file, system }) => [factOf(file), system] as const,
      );
      const sources = new Map(named.filter(([name]) => facts.has(name)));
      const notes = {
        tokens,
        positions: scanned.digest,
        sources: [...sources.keys()],
        code: options.code ? digestOfSources(session.resolver, job, facts, sources) : '',
        extra: scanned.computesWithNames ? 'names' : scanned.expansion,
      };
      fs.rmSync(file(TEXT).path);
      return {
        notes,
        uses: ['roots'],
        roots: tokens.roots,
        uncacheableReason: tokens.clock ? 'uses the date or time' : undefined,
      };
    },
  });
}

/** The facts that a pass's `tokens` and `code` reflect: its sources, and where they were and were not found. */
export function coveredBy({ facts, notes }: StepResult<Pass>): Facts {
  const sources = new Set(notes.sources);
  const covered: Facts = new Map();
  for (const [kind, subject, value] of eachFact(facts)) {
    const name = `${kind}:${subject}`;
    if (kind === 'kind' || kind === 'link' || kind === 'copies' || sources.has(name)) covered.set(name, value);
  }
  return covered;
}
