// A fault in a manifest, known by its keys until the line is worked out.
import type { ParseError } from 'jsonc-parser';
import { parse } from 'smol-toml';
import { InputError } from '../base/errors.ts';

export type KeyPath = readonly (string | number)[];

export class Mistake extends Error {
  /** `near` is a wrong name and the valid ones. `message` gives the cure unless they do. */
  constructor(
    readonly keys: KeyPath,
    message: string,
    readonly near?: [wrong: string, valid: readonly string[]],
  ) {
    super(message);
  }
}

export interface Origin {
  /** The file, as messages name it. */
  name: string;
  format: 'toml' | 'json' | 'object';
  text: string;
}

/** Finding a line, or every mistake, in a manifest this large could take a minute. */
export const isLarge = ({ text }: Origin): boolean => text.length > 256 << 10;

/** What may be open where a line of a manifest ends: a string, a list and inline tables. */
const CLOSINGS = ['', '\n"""', "\n'''"].flatMap((quotes) =>
  ['', '\n]'].flatMap((list) => [0, 1, 2, 3].map((tables) => quotes + list + '\n}'.repeat(tables))),
);

/** How many of `keys` lead somewhere in the start of a TOML document. */
function depthReached(start: string, keys: KeyPath): number {
  for (const closing of CLOSINGS) {
    let value: unknown;
    try {
      value = parse(start + closing);
    } catch {
      continue;
    }
    for (const [depth, key] of keys.entries()) {
      if (typeof value !== 'object' || value === null || !Object.hasOwn(value, key)) return depth;
      value = Reflect.get(value, key);
    }
    return keys.length;
  }
  throw new Error('the line ends inside lists of lists or of tables');
}

/** The parser records no positions, so this bisects for the fewest lines that define the key. */
async function tomlLine(text: string, keys: KeyPath): Promise<number> {
  const lines = text.split(/(?<=\n)/);
  const depth = depthReached(text, keys);
  let [low, high] = [1, lines.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (depthReached(lines.slice(0, middle).join(''), keys) === depth) high = middle;
    else low = middle + 1;
  }
  return low;
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split('\n').length;
}

async function jsonLine(text: string, keys: KeyPath): Promise<number> {
  const { findNodeAtLocation, parseTree } = await import('jsonc-parser');
  const tree = parseTree(text);
  for (let depth = keys.length; tree && depth > 0; depth--) {
    const node = findNodeAtLocation(tree, keys.slice(0, depth));
    if (node) return lineAt(text, node.offset);
  }
  return 1;
}

/** Unlike JSON.parse, this says where the syntax is wrong. */
export async function parseJson({ name, text }: Origin): Promise<unknown> {
  const { getNodeValue, parseTree, printParseErrorCode } = await import('jsonc-parser');
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { disallowComments: true });
  const [first] = errors;
  // The copy gives the objects their usual prototype.
  if (!first) return tree && structuredClone(getNodeValue(tree));
  const problem = printParseErrorCode(first.error).replace(/\B[A-Z]/g, ' $&');
  throw new InputError(`${name}:${lineAt(text, first.offset)}: ${problem.toLowerCase()}; correct the JSON there`);
}

export async function suggestion(wrong: string, valid: readonly string[]): Promise<string> {
  const { closest } = await import('fastest-levenshtein');
  return valid.length > 0 ? `; did you mean "${closest(wrong.toLowerCase().slice(0, 100), valid)}"?` : '';
}

/** Runs `work`, and turns a `Mistake` into an `InputError` that gives its line and its cure. */
export async function explainingMistakes<T>(origin: Origin, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Mistake)) throw error;
    const { keys, message, near } = error;
    const find = { toml: tomlLine, json: jsonLine, object: undefined }[origin.format];
    const line = isLarge(origin) ? undefined : await find?.(origin.text, keys).catch(() => undefined);
    const place = keys.filter((key) => typeof key === 'string').join('.');
    const cure = near ? await suggestion(...near) : '';
    throw new InputError(`${origin.name}${line ? `:${line}` : ''}: ${place ? `${place}: ` : ''}${message}${cure}`);
  }
}
