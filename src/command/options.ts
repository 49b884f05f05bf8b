// What Kiln needs to know about options. That is little: the driver's plan says what an option
// does, and the trace says which files it reads. The rows here are those that neither shows.
import { parseOptions, valuesIn } from './option-table.ts';

export const LISTS_DEPENDENCIES = /^(-MM?|--generate-(nonsystem-)?dependencies)$/;

/** Whether the driver itself is asked for a dependency rule in place of an object. */
export const listsDependencies = (args: readonly string[]): boolean =>
  args.some((arg) => LISTS_DEPENDENCIES.test(arg)) &&
  parseOptions(args).some(({ kind, spelling }) => kind === 'flag' && LISTS_DEPENDENCIES.test(spelling));

/** Options that rule caching out before anything is run, with the reason that is counted. */
const UNCACHEABLE: [RegExp, string][] = [
  [/^(-E|--preprocess|-MM?|--generate-(nonsystem-)?dependencies)$/, 'does not compile'],
  [
    /^(-###|--?dryrun|--?help.*|-h|-V|--version|-dump(machine|\w*version|specs)|--?print-.*|--?list-gpu-.*)$/,
    'does not compile',
  ],
  [/^(-v|--verbose|-Wl,(-v|--verbose)|-Q)$/, 'verbose output'],
  [/^(--?keep(-dir)?|--?save-temps|--?clean(-targets)?)(=|$)/, 'keeps intermediate files'],
  [/^(--?time(=|$)|-ftime-(report|trace)|--?fdevice-time-trace|-fmem-report|-fproc-stat-report)/, 'reports timings'],
  [/^(--?run|--?run-args(=.*)?)$/, 'runs the program'],
  [/^(-|\/dev\/(stdin|stdout|null|fd\/\d+)|-o-|-o\/dev\/.*)$/, 'uses a pipe or device'],
  [/^(-MJ.*|-wrapper)$/, 'writes extra files'],
];

/** With these a compiler reads and writes files that are named after its output, so it must run as it is, in one step. */
const OF_MODULES: [RegExp, string] = [/^-f(modules(-ts)?|cxx-modules|module-.*|deps-.*)(=|$)/, 'uses C++ modules'];
const OF_PROFILES: [RegExp, string] = [
  /^(-fprofile-(use|arcs|generate)|-fauto-profile|-fbranch-probabilities|--coverage|-ftest-coverage)(=|$)/,
  'uses profile data',
];

/** What gcc or clang prints with these is cached, but only from a run of the whole command. */
const OF_MESSAGES: [RegExp, string][] = [
  [/^(-fsyntax-only|--analyze)$/, 'does not compile'],
  [/^-H$/, 'verbose output'],
];
/** clang builds these modules in a cache of its own, or writes one that holds its inputs' times. */
const MAKES_CLANG_MODULES: [RegExp, string] = [
  /^(-f(modules(-ts)?|cxx-modules|module-(?!file=).*|deps-.*)|--precompile|-emit-ast)(=|$)/,
  OF_MODULES[1],
];
/** With a seed gcc removes the old counts, and these move them to where Kiln does not look. */
const MOVES_COUNTS: [RegExp, string] = [/^(-fprofile-(dir|generate|note|prefix-path)=|-dumpdir)/, OF_PROFILES[1]];

/** A dependency file of this name is not written. */
export const DISCARDED = '/dev/null';

type Refusal = [reason: string, option: string] | undefined;

export const uncacheableOption = (args: readonly string[]): Refusal =>
  firstIn(listsDependencies(args) ? without(args, LISTS_DEPENDENCIES) : args, UNCACHEABLE);
/** `inPlace` says that the steps which get the options write under the output's own name. */
export const unsplittableOption = (args: readonly string[], inPlace = false): Refusal =>
  firstIn(args, [...UNCACHEABLE, ...OF_MESSAGES, OF_MODULES, ...(inPlace ? [] : [OF_PROFILES])]);
export const usesProfiles = (args: readonly string[]): boolean => firstIn(args, [OF_PROFILES]) !== undefined;
export const hasSeed = (args: readonly string[]): boolean => args.some((arg) => arg.startsWith('-frandom-seed'));
export const uncacheableWhole = (args: readonly string[], family: 'clang' | 'gcc'): Refusal =>
  firstIn(args, family === 'clang' ? [MAKES_CLANG_MODULES] : hasSeed(args) ? [MOVES_COUNTS] : []);

function firstIn(args: readonly string[], rows: readonly [RegExp, string][]): Refusal {
  for (const [at, arg] of args.entries()) {
    // The report of ptxas or nvlink is an ordinary message.
    if (/^(-X(ptxas|nvlink|cuda-ptxas)|--(ptxas|nvlink)-options)$/.test(args[at - 1] ?? '')) continue;
    if (arg === DISCARDED && /^(-MF|--dependency-output)$/.test(args[at - 1] ?? '')) continue;
    const row = arg[0] === '-' || arg[0] === '/' ? rows.find(([pattern]) => pattern.test(arg)) : undefined;
    if (row) return [row[1], arg];
  }
  return undefined;
}

/**
 * What is safe is decided by the lists of harmless-options.ts. These two check the plan as well, where
 * a driver's own defaults show. With the first, line numbers and file names reach the output as text, perhaps in a
 * compressed section.
 */
const DEBUG =
  /^(-g(?!0$|no-|cc|en|pu)|-Rpass|-debug-info-kind|--?(generate-line-info|lineinfo|debug_mode|show-src)|-Wa,.*-g|--compress-debug)/;
/** With these they reach it too, perhaps hashed or packed into bits. */
const OPAQUE =
  /^(-Wa,.*--compress-debug|-flto|-fembed|-ffat-lto|-f(profile|coverage|sanitize|xray|openmp(?!$|=|-simd$|-version=)|pass-plugin|plugin|unique-internal|record|memory-profile|pseudo-probe|instrument|stack-usage|cs-profile)(?!-(compilation-dir|prefix-map))|-record-command-line|-load$|-opt-record)/;

export function seesPositions(args: readonly string[]): boolean {
  return args.some((arg) => DEBUG.test(arg) || OPAQUE.test(arg));
}

export function hidesPaths(args: readonly string[]): boolean {
  return args.some((arg) => OPAQUE.test(arg));
}

const SOURCE = /\.(cu|hip|cl|clcpp|c|cc|cp|cpp|cxx|c\+\+|C|CPP|s|S|sx|i|ii|ptx|ll|bc)$/;

/** The arguments that look like sources. A guess, used only to find the project and to spread keys. */
export function likelySources(args: readonly string[]): string[] {
  return valuesIn(parseOptions(args), 'input').filter((input) => input[0] !== '@' && SOURCE.test(input));
}

/** The values that follow an option in a plan's job, whose tool has options of its own. */
export function valuesOf(args: readonly string[], option: string): string[] {
  return args.filter((_, at) => args[at - 1] === option);
}

/** The values of an option that gcc takes with or without a space, such as `-I`. */
export function joinedValuesOf(args: readonly string[], option: string): string[] {
  return args.flatMap((arg, at) =>
    args[at - 1] === option ? arg : (arg.startsWith(option) && arg.slice(option.length)) || [],
  );
}

/** Removes the options that match `alone`, and those that match `withValue` together with the next argument. */
export function without(args: readonly string[], alone: RegExp | undefined, withValue?: RegExp): string[] {
  const kept: string[] = [];
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] ?? '';
    if (withValue?.test(arg)) at += 1;
    else if (!alone?.test(arg)) kept.push(arg);
  }
  return kept;
}
