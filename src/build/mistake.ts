// A fault in a manifest, known by its keys until the line is worked out.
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

async function tomlLine(text: string, keys: KeyPath): Promise<number> {
  const { parseTOML } = await import('toml-eslint-parser');
  type Node = import('toml-eslint-parser').AST.TOMLNode;
  let best = { depth: 0, line: 1 };
  const visit = (node: Node, above: KeyPath): void => {
    let at = above;
    if (node.type === 'TOMLTable') at = node.resolvedKey;
    if (node.type === 'TOMLKeyValue')
      at = [...at, ...node.key.keys.map((key) => ('name' in key ? key.name : key.value))];
    const depth = Math.min(at.length, keys.length);
    if (keys.slice(0, depth).some((key, index) => key !== at[index])) return;
    if (depth > best.depth) best = { depth, line: node.loc.start.line };
    if (node.type === 'TOMLKeyValue') visit(node.value, at);
    if (node.type === 'TOMLArray') for (const [index, item] of node.elements.entries()) visit(item, [...at, index]);
    if ('body' in node) for (const child of node.body) visit(child, at);
  };
  visit(parseTOML(text, { tomlVersion: '1.1' }), []);
  return best.line;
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

/** JSON.parse does not say where it stopped. */
export async function jsonSyntaxError({ name, text }: Origin): Promise<InputError> {
  const { parse, printParseErrorCode } = await import('jsonc-parser');
  const errors: import('jsonc-parser').ParseError[] = [];
  parse(text, errors, { disallowComments: true });
  const [first] = errors;
  const problem = first ? printParseErrorCode(first.error).replace(/\B[A-Z]/g, ' $&') : 'not JSON';
  return new InputError(
    `${name}:${lineAt(text, first?.offset ?? 0)}: ${problem.toLowerCase()}; correct the JSON there`,
  );
}

export async function suggestion(wrong: string, valid: readonly string[]): Promise<string> {
  const { closest } = await import('fastest-levenshtein');
  return valid.length > 0 ? `; did you mean "${closest(wrong.toLowerCase().slice(0, 100), valid)}"?` : '';
}

/** The parsers that know positions are slow to load, so they are used only once something is wrong. */
export async function explain(origin: Origin, { keys, message, near }: Mistake): Promise<InputError> {
  const find = { toml: tomlLine, json: jsonLine, object: undefined }[origin.format];
  const line = isLarge(origin) ? undefined : await find?.(origin.text, keys).catch(() => undefined);
  const place = keys.filter((key) => typeof key === 'string').join('.');
  const cure = near ? await suggestion(...near) : '';
  return new InputError(`${origin.name}${line ? `:${line}` : ''}: ${place ? `${place}: ` : ''}${message}${cure}`);
}
