// clang's -Wempty-body compares the line that `#line` gives a statement with the physical line of its `;`.
// So it is the one reader that can tell a stand-in from its source.
import { tokensIn } from './lexer.ts';

const CONDITIONAL = /^(if|constexpr|while|for|switch)$/;

/** Whether an `if`, a loop or a `switch` in the text may have a lone `;` for its body. */
export function hasEmptyBody(text: string): boolean {
  /** For each open bracket, what its closing one stands for. */
  const open: string[] = [];
  let [before, last] = ['', ''];
  for (const token of tokensIn(text, { isSource: true })) {
    if (token === ';' && last === 'condition') return true;
    // A line marker that the lexer does not read, as with a comment after it, may hide the body.
    if (before === 'condition' && last === '#' && /^\d/.test(token)) return true;
    if (token === '(') open.push(CONDITIONAL.test(last) && before !== 'body of do' ? 'condition' : ')');
    if (token === '{') open.push(last === 'do' ? 'body of do' : '}');
    [before, last] = [last, (token === ')' || token === '}' ? open.pop() : undefined) ?? token];
  }
  return false;
}
