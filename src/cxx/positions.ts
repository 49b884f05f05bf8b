// Whether the lines or names of some files can reach the output through `__builtin_LINE` and its like.
//
// Such a builtin gives its own position, except in a default argument or a default member initialiser: there it gives
// that of the call, or of the constructor. So the other files let those files' positions be seen only through the functions
// that have it in a default argument, and through those that have a call of one there. The search allows two
// places for a call, and gives up at any other (docs/reuse.md):
//
// - outside any initialiser, where it gives its own position;
// - in a default argument of a named function with a return type, whose calls are then searched too.

import { KNOWN_TO_COMPILERS } from './declarations/known-names.ts';
import { tokensIn } from './lexer.ts';

const POSITION_BUILTINS = ['LINE', 'COLUMN', 'FILE', 'FILE_NAME', 'source_location'].map((name) => `__builtin_${name}`);

const MAX_NAMES = 16;
const MAX_MENTIONS = 4000;
const MAX_CALLS = 300;
/** How far a declaration may reach on each side of a call. */
const REACH = 8192;
/** Stands for text that is not taken apart. */
export const UNREAD = '@';
const DIGRAPH = /^(<%|%>|<:|:>)$/;
const OPERATOR_WORD = /^(and|or|xor|bitand|bitor|(and|or|xor|not)_eq)$/;
const WORD = /^[A-Za-z_$\x80-\xff]/;
/** With a requires-clause, these are all the words that the grammar allows before a constructor, a deduction guide or an operator. */
const NO_RETURN_TYPE = /^(explicit|constexpr|consteval|inline|friend|virtual|export|operator|__\w*)$/;
const AFTER_PARAMETERS = /^(const|noexcept|override|final|&)$/;
const isOpening = (token: string): boolean => token === '(' || token === '[' || token === '{';
const isClosing = (token: string): boolean => token === ')' || token === ']' || token === '}';

const codeIn = (text: string): string[] => tokensIn(text, { pairs: true }).filter((token) => token[0] !== '#');

/** The tokens outside the brackets that open and close among them. The walk ends early at what cannot be read. */
function* outermost(tokens: readonly string[], enters: typeof isOpening): Generator<[token: string, at: number]> {
  let depth = 0;
  for (const [at, token] of tokens.entries()) {
    if (token === UNREAD || DIGRAPH.test(token)) return;
    if (enters(token)) depth += 1;
    if (depth === 0 || (depth === 1 && enters(token))) yield [token, at];
    else if (!enters(token) && (isOpening(token) || isClosing(token))) depth -= 1;
  }
}

/** Whether the nearest braces around a call hold statements or declarations, and so are no initialiser. */
function isInBlock(after: readonly string[]): boolean {
  let isDeclarator = true;
  for (const [token, at] of outermost(after, isOpening)) {
    if (token === ';' || (token === '{' && isDeclarator)) return true;
    if (token === '}') return false;
    isDeclarator &&= at === 0 ? token === '(' : AFTER_PARAMETERS.test(token);
  }
  return false;
}

/** `before` is in reverse. */
function followsRequires(before: readonly string[]): boolean {
  for (const [token] of outermost(before, isClosing)) {
    if (token === 'requires') return true;
    if (token === ';' || token === '{') break;
  }
  return false;
}

/** `before` is in reverse. Gives the function whose default argument the call is in, or '' if it is in no initialiser. */
function receiverOf(before: readonly string[], after: readonly string[]): string | undefined {
  // cudafe++ writes `decltype(f())` as `__decltype((f()))`.
  const around = `${before.slice(0, 3).join(' ')} @ ${after.slice(0, 4).join('')}`;
  if (/^\( decltype .*@ \(\)\)|^\( \( (__)?decltype @ \(\)\)\)$/.test(around)) return '';
  // No call in an initialiser has a brace after it. A constructor's last member initialiser has.
  const [[first] = [], [second] = []] = outermost(after, isOpening);
  if (first === '(' && second === '{') return '';
  let assigned = false;
  for (const [token, at] of outermost(before, isClosing)) {
    const next = before[at - 1] ?? '';
    // No expression goes on with a word after a brace.
    const endsDeclaration = token === ';' || (token === '}' && WORD.test(next) && !OPERATOR_WORD.test(next));
    if (token === '=') assigned = true;
    else if (endsDeclaration || token === '{') return !assigned && isInBlock(after) ? '' : undefined;
    else if (token === '(' && assigned) {
      const [name = '', type = ''] = before.slice(at + 1);
      const hasType = WORD.test(type) ? !NO_RETURN_TYPE.test(type) : type === '*' || type === '&';
      // A name with a universal character name in it has other spellings, which the search would miss.
      const isNamed = WORD.test(name) && !name.includes('\\') && !KNOWN_TO_COMPILERS.test(name);
      return hasType && isNamed && !followsRequires(before.slice(at + 1)) ? name : undefined;
    }
  }
  return undefined;
}

function* mentions(text: string, name: string): Generator<number> {
  const isPartOfWord = (at: number): boolean => /[\w$\x80-\xff]/.test(text[at] ?? '');
  for (let at = text.indexOf(name); at >= 0; at = text.indexOf(name, at + name.length))
    if (!isPartOfWord(at - 1) && !isPartOfWord(at + name.length)) yield at;
}

/** `chosen` is those files' own text, and `rest` all other. Its raw strings must have been replaced by `UNREAD`. */
export function positionsAreSeen(chosen: string, rest: string): boolean {
  const names = new Set(POSITION_BUILTINS);
  let [mentioned, calls] = [0, 0];
  for (const name of names) {
    if (names.size > MAX_NAMES || !mentions(chosen, name).next().done) return true;
    for (const at of mentions(rest, name)) {
      if (++mentioned > MAX_MENTIONS) return true;
      const end = at + name.length;
      // Default arguments apply only to a call by name: `f(`, `f<T>(` or `(f)(`.
      const following = rest.slice(end, end + 400).replace(/(?<=\n)#(line)? \d.*\n/g, '');
      if (/^\s*([^\s(<)#@]|\)[\s)]*[^\s()#@])/.test(following)) continue;
      const lineStart = rest.indexOf('\n', Math.max(0, at - REACH));
      if (++calls > MAX_CALLS || lineStart < 0 || lineStart > at) return true;
      const before = codeIn(rest.slice(lineStart, end));
      // Otherwise it is part of a literal or a directive.
      if (before.pop() !== name) continue;
      const receiver = receiverOf(before.reverse(), codeIn(rest.slice(end, end + REACH)));
      if (receiver === undefined) return true;
      if (receiver) names.add(receiver);
    }
  }
  return false;
}
