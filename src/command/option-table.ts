// The options of nvcc, gcc and clang that take values, and the parser that reads a command line by them.
// An option that is not listed counts as a flag, and a value after it as an input.

/** Each column is a list of patterns, which white space separates. */
interface Spellings {
  /** The value is the next word, or follows `=`. */
  apart: string;
  /** The value follows at once. */
  joined?: string;
}

const DRIVER_OPTIONS = {
  output: {
    apart: '-o --output --output-file',
    joined: String.raw`-o(?!(ptix-ir|bjtemp|bjc\w*|bject|penmp\S*|lto)(=|$))`,
  },
  outputFolder: { apart: '-odir --output-directory' },
  depfile: { apart: '-MF --dependency-output', joined: '-MF -Wp,-MM?D,' },
  sideOutput: {
    apart: '--?serialize-diagnostics -aux-info',
    joined: '-f(optimization-record|deps)-file= -fprofile-note= -Wa,-a[a-z]*(=|$)',
  },
  /** A header, or a folder of headers. */
  include: {
    apart:
      '-I -i(system|quote|dirafter|nclude|macros|sysroot) --(include-path|system-include|pre-include|include|sysroot)',
    joined: '-I -i(system|quote|dirafter|nclude|macros|sysroot)',
  },
  language: { apart: '--?x', joined: '-x' },
  optionsFile: { apart: '-optf --options-file' },
  /** The value is for another tool, such as nvcc's host compiler. */
  forwarded: { apart: String.raw`-X[\w-]+ --[a-z]+-options` },
  other: {
    apart: `-[DULB] -M[TQ] --dependency-(target-name|drive-prefix) -ccbin --compiler-bindir -(arch|gencode|code) -opt-info
      --?specs -mllvm -include-pch --include-(directory(-after)?|prefix|with-prefix(-before|-after)?)
      -i((with)?prefix|withprefixbefore|withsysroot|multilib|framework|vfsoverlay|system-after)`,
  },
} satisfies Record<string, Spellings>;

/** The outputs of the tools in a driver's plan. Those tools give the spellings above other meanings, as ld does `-x`. */
const JOB_OPTIONS = {
  output: { apart: '-o --?output --output-file --?create -split-dwarf-output --?output-pch=?' },
  depfile: { apart: '-dependency-file -MF' },
  /** gcc names this file even where `-MF` overrides it. */
  defaultDepfile: { apart: '-MM?D' },
} satisfies Record<string, Spellings>;

/** An option with its value, a flag or an input. */
export interface Argument<Kind extends string = keyof typeof DRIVER_OPTIONS> {
  kind: Kind | 'flag' | 'input';
  /** The option's name as it was given, or the whole flag. It is empty for an input. */
  spelling: string;
  /** The last word ends with the value. It is empty for a flag. */
  value: string;
  words: readonly [string] | readonly [string, string];
}

/** Matches the start of a word, with one group for each row. */
function patternOf(rows: (string | undefined)[], ending: string): RegExp {
  const groups = rows.map(
    (row = '(?!)') =>
      `(${row
        .trim()
        .replace(/\((?!\?)/g, '(?:')
        .replace(/\s+/g, '|')})`,
  );
  return new RegExp(`^(?:${groups.join('|')})${ending}`);
}

function parserOf<Kind extends string>(table: Record<Kind, Spellings>): (args: readonly string[]) => Argument<Kind>[] {
  const kinds = Object.keys(table) as Kind[];
  const apart = patternOf(
    kinds.map((kind) => table[kind].apart),
    '(?==|$)',
  );
  const joined = patternOf(
    kinds.map((kind) => table[kind].joined),
    '',
  );

  const read = (word: string, next: string | undefined): Argument<Kind> => {
    if (word[0] !== '-') return { kind: 'input', spelling: '', value: word, words: [word] };
    const named = apart.exec(word);
    const match = named ?? joined.exec(word);
    const spelling = match?.[0] ?? word;
    const kind = match && kinds[match.indexOf(spelling, 1) - 1];
    const takesNext = named && spelling === word;
    if (!kind || (takesNext && next === undefined)) return { kind: 'flag', spelling, value: '', words: [word] };
    if (takesNext && next !== undefined) return { kind, spelling, value: next, words: [word, next] };
    return { kind, spelling, value: word.slice(spelling.length + (named ? 1 : 0)), words: [word] };
  };

  return (args) => {
    const parsed: Argument<Kind>[] = [];
    for (let at = 0; at < args.length; ) {
      const argument = read(args[at] ?? '', args[at + 1]);
      parsed.push(argument);
      at += argument.words.length;
    }
    return parsed;
  };
}

/** Reads a compiler driver's arguments. Their `words`, in order, are the arguments again. */
export const parseOptions = parserOf(DRIVER_OPTIONS);
export const parseJobOptions = parserOf(JOB_OPTIONS);

/** The values of one kind, in order, less the empty ones. */
export function valuesIn<Kind extends string>(
  parsed: readonly Argument<Kind>[],
  kind: NoInfer<Argument<Kind>['kind']>,
): string[] {
  return parsed.filter((one) => one.kind === kind && one.value !== '').map(({ value }) => value);
}

/** The argument's words with another value. */
export function withValue({ words: [first, second], value }: Argument, other: string): string[] {
  return second === undefined ? [first.slice(0, first.length - value.length) + other] : [first, other];
}
