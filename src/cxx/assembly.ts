// For a compile that cannot be traced: whether its `asm` statements use only directives that are known to read no file.
import { anyOf } from '../base/patterns.ts';
import { END, Lexer } from './lexer.ts';

const KEYWORD = /^(__)?asm(__)?$/;
const QUALIFIER = /^(__)?(volatile|inline|goto)(__)?$/;
const HARMLESS_DIRECTIVE = anyOf(String.raw`
  byte short word long quad inst (p2|b)?align globl weak hidden symver type size text (push|pop)?section previous
  cfi_\w+ (att|intel)_syntax arch(_extension)? L\w*`);

/** Escapes other than those for white space and quotes could spell anything. */
const isHarmless = (template: string): boolean =>
  !template.replace(/\\[nt"]/g, ' ').includes('\\') &&
  [...template.replace(/\\[nt]/g, ' ').matchAll(/(?<![\w\])])\.([^\s\d][\w]*)/g)].every(([, name = '']) =>
    HARMLESS_DIRECTIVE.test(name),
  );

/** `text` is preprocessed. */
export function assemblyReadsNoFile(text: string): boolean {
  const lexer = new Lexer(text);
  const next = (): string => (lexer.next() === END ? '' : lexer.spelling);
  for (let token = next(); token !== ''; token = next()) {
    if (!KEYWORD.test(token)) continue;
    do token = next();
    while (QUALIFIER.test(token));
    if (token !== '(') continue;
    let template = '';
    for (token = next(); token[0] === '"'; token = next()) template += token.slice(1, -1);
    if (!/^(::?|\))$/.test(token) || !isHarmless(template)) return false;
  }
  return true;
}
