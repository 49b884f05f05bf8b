// Runs a gcc or clang front-end job as a preprocessor, to learn what its pass depends on.

import fs from 'node:fs';
import { type Digest, digestOf } from '../base/digest.ts';
import { type Environment, readIfPresent, under } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import {
  asBytes,
  asText,
  type ByteString,
  bytesIn,
  type MaskedPath,
  type RootName,
  type Roots,
} from '../base/roots.ts';
import { isGccFrontEnd } from '../command/jobs.ts';
import { valuesOf, without } from '../command/options.ts';
import { assemblyReadsNoFile } from '../cxx/assembly.ts';
import type { Declarations, SourceOf } from '../cxx/declarations/unused.ts';
import { prefixMapsOf } from '../cxx/file-names.ts';
import type { Leading } from '../cxx/leading.ts';
import type { ScanOptions } from '../cxx/scan.ts';
import { scanText } from '../cxx/scan.ts';
import { signatureOf } from '../cxx/signature.ts';
import { digestOfSources, macroName, macroOptions, type Omissions, unusedMacros } from '../cxx/sources.ts';
import type { Tokens } from '../cxx/tokens.ts';
import type { Session } from '../engine/session.ts';
import type { Inspection, RemoteInputs, Shortcut, StepResult } from '../engine/step.ts';
import { openCounts } from '../inputs/data-reads.ts';
import { EPOCH } from '../inputs/environment.ts';
import { contentIn, type ReadonlyFacts } from '../inputs/facts.ts';
import { USES_CLOCK } from '../inputs/observe.ts';
import { HERE } from '../inputs/trace.ts';
import { enteredSources } from './source-reads.ts';

export interface PreprocessSummary {
  tokens: Tokens;
  /** Of the text as it is, with line numbers and paths. */
  positions: Digest;
  /** The source, and then its headers. */
  sources: MaskedPath[];
  /** How often it opened each file that it opened more than once. */
  reopened: Record<string, number>;
  /** If asked for: of those sources without their comments, and of the macros on the command line that they use. */
  code: Digest;
  codeOfHeaders: Digest;
  /** If asked for: of what the source declares. */
  signature: Digest;
  /** The roots' paths that are in a source whose checksum goes into debug information. */
  pathsInChecksums: string[];
  /** With `code`: the macros on the command line that they do not use. */
  unusedMacros: string[];
  /** Names what computes with names that hold positions. */
  computesWithNames: string | undefined;
  /** The roots that such names may hold. */
  nameRoots: RootName[];
  /** If asked for: its `asm` statements are known to make the assembler read no file. */
  isSelfContained: boolean;
  /** If asked for. */
  leading: Leading | undefined;
  declarations: Declarations | undefined;
}

export type Preprocessed = StepResult<PreprocessSummary>;

export const DEPFILE = 'dependencies';
export const TEXT = 'preprocessed';

/** Options for the dependency file, and those that only shape messages or name the unit. */
export function withoutDependencies(argv: readonly string[]): string[] {
  return without(argv, /^(-MP|-MG|-MV|-sys-header-deps|-module-file-deps)$/, /^(-dependency-file|-MM?D|-M[FTQ])$/);
}

export function withoutDisplay(argv: readonly string[]): string[] {
  return without(argv, /^(-fcolor-diagnostics|-fmessage-length=.*)$/);
}

/** A front-end job reads what its preprocessor did, and the device libraries. */
export function remoteInputsOf(job: readonly string[], sources: ReadonlyFacts): RemoteInputs {
  return {
    sources,
    files: ['-mlink-builtin-bitcode', '-mlink-bitcode-file'].flatMap((option) => valuesOf(job, option)),
  };
}

export interface PreprocessOptions extends Pick<ScanOptions, 'clang' | 'omitsUnused'> {
  name: string;
  /** Also write the job's dependency file, as the output `DEPFILE`. */
  dependencies?: boolean;
  /** Asks for `code`. */
  code?: boolean;
  /** Line numbers reach the output, so `code` must keep them. */
  keepsLines?: boolean;
  /** Worth storing: one architecture's pass is the same whatever the others are. */
  stored?: boolean;
  downstreamSteps?: string[];
  allowsSideOutputs?: boolean;
  /** Asks for `signature`. */
  signature?: boolean;
  /** Asks for `isSelfContained`. */
  checksAssembly?: boolean;
  /** Asks for `leading`. */
  leading?: boolean;
  shortcut?: Shortcut<PreprocessSummary>;
}

/** Thousands of declarations may share one line, which is then hashed once. */
const shortened = (line: string): string => (line.length > 256 ? `\0${digestOf(line)}` : line);

function sourceReader(cwd: string): SourceOf {
  const files = new Map<string, string[]>();
  const read = (name: string): string[] =>
    (readIfPresent(under(cwd, asText(name as ByteString)))?.toString('latin1') ?? '').split('\n');
  return (name, first, last) =>
    memoized(files, name, () => read(name).map(shortened))
      .slice(first - 1, last)
      .join('\n');
}

/** What the dates and times in a preprocessed text mean for its result. */
export const ofDates = ({
  clock,
  presentDates,
  hasDate,
}: Tokens): Pick<Inspection<unknown>, 'uncacheableReason' | 'presentDates' | 'variables'> => ({
  presentDates,
  uncacheableReason: clock ? USES_CLOCK : undefined,
  variables: hasDate ? [EPOCH] : [],
});

/**
 * The roots among the names in clang's debug information. It cuts an unmapped name in two where that leaves
 * the working folder, so no search finds the root.
 */
function inPartsOf(job: readonly string[], roots: Roots, names: readonly ByteString[]): RootName[] {
  const mapped = job.flatMap((arg) => /^-fdebug-prefix-map=([^=]*)=/.exec(arg)?.[1] ?? []).map(asBytes);
  const unmapped = names.filter((name) => !mapped.some((start) => name.startsWith(start)));
  return roots.within(unmapped.join('\0'));
}

export function preprocessJob(
  session: Session,
  job: readonly string[],
  env: Environment,
  options: PreprocessOptions,
): Promise<Preprocessed> {
  const { roots } = session.resolver;
  const actions =
    /^(-emit-(obj|llvm|llvm-bc|llvm-uselists|pch)|--output-pch=.+|-S|-E|-fsyntax-only|-analyze|-cuid=.*|-fcolor-diagnostics|-fmessage-length=.*)$/;
  const kept = without(
    options.dependencies ? job : withoutDependencies(job),
    actions,
    /^(-o|-fcuda-include-gpubinary|-split-dwarf-output|--output-pch=?)$/,
  );
  const argv = [
    ...kept
      .filter((arg) => !arg.startsWith('-fembed-offload-object'))
      .map((arg, at, all) => (/^-(dependency-file|MM?D|MF)$/.test(all[at - 1] ?? '') ? `${HERE}/${DEPFILE}` : arg)),
    ...['-E', '-o', `${HERE}/${TEXT}`],
  ];
  return session.run<PreprocessSummary>({
    name: options.name,
    argv,
    env,
    outputs: options.dependencies ? [DEPFILE] : [],
    outputsWithLineMarkers: [DEPFILE],
    ignoredOutputs: [TEXT],
    quiet: true,
    extra: true,
    followsSearchPath: true,
    searchesHeaders: isGccFrontEnd(job),
    downstreamSteps: options.downstreamSteps ?? [],
    shortcut: options.shortcut,
    allowsSideOutputs: Boolean(options.allowsSideOutputs),
    // The digest of positions is only good for these very paths. That binds this step, not its request.
    ...(options.stored && {
      key: {
        content: [options.omitsUnused, options.leading, options.signature],
        conditionalInputs: { roots: roots.id },
      },
    }),
    inspectOutputs(file, run, facts) {
      const { clang, omitsUnused } = options;
      const pathOf = (name: ByteString): MaskedPath => roots.text.mask(asText(name));
      const scanned = scanText(session.resolver.roots, file(TEXT).bytes(), {
        startedAt: run.startedAt,
        clang,
        contentOf: options.leading ? (name) => contentIn(facts, pathOf(name)) : undefined,
        omitsUnused,
        sourceOf: sourceReader(session.request.cwd),
        digest: true,
        prefixMaps: prefixMapsOf(job),
      });
      const { tokens, main, headers, reduced, computesWithNames, nameRoots, leading } = scanned;
      const keepsLines = Boolean(options.keepsLines || tokens.positional || computesWithNames);
      // Where a builtin sees only the headers' lines, `#line` could pass some of the main file off as a header.
      const linesOf = (file: ByteString): Omissions =>
        keepsLines || !tokens.asksForPositions ? { keepsLines } : { keepsLines: file !== main, keepsRenumbered: true };
      const named = [{ file: main, system: false }, ...headers].map(
        ({ file, system }) =>
          [
            pathOf(file),
            { system, ...linesOf(file), forGcc: !clang, unusedLines: reduced?.unusedLines.get(file) },
          ] as const,
      );
      const sources = new Map(named.filter(([name]) => contentIn(facts, name) !== undefined));
      const unused = options.code ? unusedMacros(session.resolver, job, sources.keys()) : [];
      const macros = macroOptions(job).filter((option) => !unused.includes(macroName(option)));
      const names = [main, ...headers.map(({ file }) => file)];
      const summed = job.some((arg) => arg.startsWith('-debug-info-kind')) ? names : [];
      const held = summed.flatMap((name) => session.resolver.rootsMaskedIn(roots.text.mask(asText(name))));
      const inChecksums = roots.names.filter((name) => held.includes(name));
      const notes = {
        tokens,
        positions: scanned.digest,
        sources: [...sources.keys()],
        reopened: Object.fromEntries([...openCounts(session.resolver, run, facts)].filter(([, count]) => count > 1)),
        ...(options.code ? digestOfSources(session.resolver, macros, facts, sources) : { code: '', codeOfHeaders: '' }),
        pathsInChecksums: inChecksums.map((name) => roots.folder(name) ?? ''),
        signature: options.signature ? signatureOf(bytesIn(file(TEXT).bytes())) : '',
        unusedMacros: unused,
        computesWithNames,
        nameRoots,
        isSelfContained: Boolean(options.checksAssembly) && assemblyReadsNoFile(bytesIn(file(TEXT).bytes())),
        leading,
        declarations: reduced?.declarations,
      };
      fs.rmSync(file(TEXT).path);
      return {
        notes,
        uses: options.stored ? ['roots'] : [],
        roots: tokens.roots,
        mentions: [...inChecksums, ...inPartsOf(job, roots, summed)],
        sourceReads: enteredSources(session.resolver, names),
        ...ofDates(tokens),
      };
    },
  });
}

/** Options whose whole effect shows in the preprocessed text and in the digest of the sources. */
export function withoutPreprocessing(argv: readonly string[]): string[] {
  return without(
    argv,
    /^-[DUI]./,
    /^-([DUI]|include|imacros|i(system|quote|dirafter)|internal-(externc-)?isystem|source-date-epoch)$/,
  );
}
