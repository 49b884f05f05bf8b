// Cures for a miss whose stored result belongs to another checkout. Whether one works, and how it is spelled,
// depends on the compiler and its options.
import path from 'node:path';
import { isInside } from '../base/files.ts';
import { escapeRegExp } from '../base/patterns.ts';
import { shellWord } from '../base/text.ts';
import { exposureOf } from '../command/harmless-options.ts';
import { hidesPaths, likelySources } from '../command/options.ts';
import { IN_PACKAGE, NVCC_LINE_TABLES } from '../command/relative-paths.ts';
import type { Cause, RecordedCall } from '../record/format.ts';
import type { Treatment } from './cures.ts';

/** A cure or advice, with a `detail` that keeps causes with different cures in different groups of a report. */
type Prescription = Treatment & Pick<Cause, 'detail'>;

/** A root that reaches the output: where it is now, and where it was for the stored result. */
interface MovedRoot {
  here: string;
  there: string;
}

/** Options under which cicc writes the unmapped path into packed IR. */
const NVCC_KEEPS_PATH = /^(--?(d?lto|ltoir|gen-opt-lto|dlink-time-opt|optix-ir))$|(^|[=[])lto_\d/;
/** Bitcode and precompiled headers name their source; a recorded command line holds the prefix map itself. */
const HOST_KEEPS_PATH =
  /^(-emit-llvm|-fopenmp|-f(gpu|cuda)-rdc|-foffload-lto=thin|-grecord-command-line|(-x)?c(\+\+)?-header)$/;
/** The assembler's own debug information. */
const ASSEMBLER_DEBUG = /(^| )-Wa,\S*-g/;
/** CMake's response file for nvcc holds only include folders. */
const RESPONSE_FILE = /(^| )(@|(--options-file|-optf)[ =](?!\S*includes_CUDA\.rsp))/;
/**
 * The paths that `-ffile-prefix-map` can carry: nvcc splits `-Xcompiler` at commas and spaces, and
 * the map splits at `=`. It does not reach nvcc's line tables, which are rewritten only for ASCII paths.
 */
const MAPPABLE = { lines: /^[\w./+@~-]+$/, nvcc: /^[\p{L}\p{N}_./+@~-]+$/u, other: /^[\p{L}\p{N}_./+@~ ,()-]+$/u };

const OFFER = 'set `KILN_RELATIVE_PATHS=1` in each checkout, which writes relative paths into the output';

const isNvcc = ({ steps }: RecordedCall, program: string): boolean =>
  path.basename(program).includes('nvcc') || steps.some(({ name }) => /^(cudafe|cicc)\b/.test(name));

/** Splits a command into words, including the options inside `-Xcompiler=A,B` and `-gencode=A,B`. */
const wordsOf = (command: string): string[] => command.split(/(?:-Xcompiler=|--compiler-options=|[\s,"])+/);

/** The first option that is not known to be harmless. Kiln ties such a result to its paths, mapped or not. */
function unlistedOption(command: string, nvcc: boolean): string | undefined {
  const forHost = /(?:-Xcompiler|--compiler-options)[= ](\S+)/g;
  const words = command.replace(forHost, (_, options: string) => options.replaceAll(/[,"]/g, ' ')).split(' ');
  const unknown = (args: string[]): boolean => Boolean(exposureOf(args, nvcc ? 'nvcc' : 'host').unknown);
  // The word before may pass this one on to another tool. The last word may have been cut short.
  return words.find(
    (word, at) => !/^(@|--options-file|-optf)|…$/.test(word) && unknown([word]) && unknown([words[at - 1] ?? '', word]),
  );
}

/** The option or mode under which a prefix map does not take a path out of the result. */
function obstacleIn({ command = '', source = '', steps }: RecordedCall, nvcc: boolean): string | undefined {
  const words = wordsOf(command);
  const keepsPath = (word: string): boolean =>
    hidesPaths([word]) || HOST_KEEPS_PATH.test(word) || (nvcc && NVCC_KEEPS_PATH.test(word));
  const option = words.find(keepsPath) ?? unlistedOption(command, nvcc);
  // Only the option's name is shown: its value is the user's text.
  if (option) return `\`${/lto_\d+|[\w+-]+/.exec(option.replace(/^.*(?=lto_\d)/, ''))?.[0]}\``;
  if (ASSEMBLER_DEBUG.test(command)) return '`-Wa,-g`';
  if (steps.some(({ name }) => name.startsWith('clang-linker-wrapper'))) return "clang's new offload driver";
  const hasDeviceCode = /\.(cu|hip)$/.test(source) || / -x ?(cuda|hip)\b/.test(command);
  const cachedWhole = steps.some(({ name }) => /^compile( sm_|$)/.test(name));
  const debug = words.some((word) => /^-g(?!0$)/.test(word));
  return !nvcc && hasDeviceCode && cachedWhole && debug ? '`-g` for device code' : undefined;
}

/** The roots that need a prefix map. A build folder that the project's map covers in both checkouts needs none. */
function rootsToMap(causes: readonly Cause[]): MovedRoot[] {
  const roots = causes.map(({ from = '', to = '' }) => ({ here: to, there: from }));
  const covers = (outer: MovedRoot, inner: MovedRoot): boolean =>
    outer !== inner &&
    isInside(outer.here, inner.here) &&
    path.relative(outer.here, inner.here) === path.relative(outer.there, inner.there);
  // Of two maps that fit a path, the later one is applied.
  return roots
    .filter((root) => !roots.some((other) => covers(other, root)))
    .sort((a, b) => a.here.length - b.here.length);
}

function forPath(call: RecordedCall): Prescription | undefined {
  const { command = '' } = call;
  const nvcc = isNvcc(call, command.split(' ')[0] ?? '');
  const obstacle = obstacleIn(call, nvcc);
  if (obstacle) {
    const advice = `with ${obstacle} results are not shared between paths; build at the same path each time`;
    return { detail: obstacle.replaceAll('`', ''), advice };
  }
  const causes = call.causes.filter(({ kind }) => kind === 'path');
  const roots = rootsToMap(causes);
  const hasLines = wordsOf(command).some((word) => NVCC_LINE_TABLES.test(word));
  const mappable = (folder: string): boolean => MAPPABLE[nvcc ? (hasLines ? 'lines' : 'nvcc') : 'other'].test(folder);
  const ofCheckout = causes.every(({ subject }) => subject === 'project' || subject === 'build folder');
  const isMappable = ({ subject, to = '' }: Cause): boolean =>
    subject === 'include folder' ? IN_PACKAGE.test(to) : subject === 'project' || subject === 'build folder';
  if (!ofCheckout) return causes.every(isMappable) ? { advice: OFFER } : undefined;
  if (!roots.every(({ here, there }) => mappable(here) && mappable(there))) return { advice: OFFER };
  if (roots.some(({ here }) => new RegExp(` (-D)?\\w+=\\S*${escapeRegExp(here)}`).test(command)))
    return {
      detail: 'a macro holds it',
      advice: 'define the macro without the path, or build at the same path each time',
    };
  if (roots.every(({ here }) => ['=', '/='].some((end) => command.includes(`-ffile-prefix-map=${here}${end}`)))) {
    const hasAbsoluteGpuSource = /^\/.*\.(cu|hip)$/.test(likelySources(command.split(' '))[0] ?? '');
    return { detail: 'although it is mapped', ...(hasAbsoluteGpuSource && { advice: OFFER }) };
  }

  const option = (folder: string): string => shellWord(`${nvcc ? '-Xcompiler=' : ''}-ffile-prefix-map=${folder}=.`);
  const options = (side: keyof MovedRoot): string => `\`${roots.map((root) => option(root[side])).join(' ')}\``;
  const add = `add ${options('here')} here and ${options('there')} there; once either has compiled, the other hits`;
  if (!command.endsWith('…') && !RESPONSE_FILE.test(command))
    return { detail: nvcc ? 'nvcc' : undefined, cure: add, advice: `or ${OFFER}` };
  const advice = `unless it uses LTO, OpenMP or a sanitizer, ${add}`;
  return { detail: `${nvcc ? 'nvcc; ' : ''}not every option is recorded`, advice };
}

/** An object that defines an external symbol cannot be linked twice, so its unit id need not depend on its place. */
function forUnit({ command = '' }: RecordedCall): Prescription | undefined {
  const words = wordsOf(command);
  const makesObject = words.some((word) => /^(-d?c|--compile|--device-c)$/.test(word));
  const noHostSymbols = /^(-f(gpu|cuda)-rdc|-flto.*|-emit-llvm|--genco|--(cuda|offload)-device-only)$/;
  if (!makesObject || words.some((word) => /^--?frandom-seed/.test(word) || noHostSymbols.test(word))) return undefined;
  return {
    detail: 'no external symbol tells them apart',
    cure: 'define a function with external linkage, not inline, in the source',
    advice: 'checkouts with the same layout also share if each sets `KILN_BASE_DIR` to its root',
  };
}

/** Adds to the `path` and `unit` causes of a compile what can be done about them. */
export function withCheckoutCures(call: RecordedCall): RecordedCall {
  if (call.kind !== 'compile') return call;
  const treated = (cause: Cause): Cause => {
    if (cause.kind === 'path') return { ...cause, ...forPath(call) };
    return cause.kind === 'unit' ? { ...cause, ...forUnit(call) } : cause;
  };
  return { ...call, causes: call.causes.map(treated) };
}
