// g++ and nvcc's front ends number the unnamed types of a namespace, and mangle such a type by its number.
import { CLASS_KEY } from './head.ts';

const ATTRIBUTE = /^(__attribute(__)?|alignas|_Alignas|__declspec)$/;

/** The tokens outside braces, less attributes. A pair of braces stays, empty. */
function outsideBodies(tokens: readonly string[]): string[] {
  const kept: string[] = [];
  let [braces, brackets] = [0, 0];
  for (const [at, token] of tokens.entries()) {
    const opensAttribute =
      token === '[' ? tokens[at + 1] === '[' : token === '(' && ATTRIBUTE.test(tokens[at - 1] ?? '');
    if (brackets > 0 || opensAttribute) brackets += Number('(['.includes(token)) - Number(')]'.includes(token));
    else if (token === '{' ? braces++ === 0 : token === '}' ? --braces === 0 : braces === 0 && !ATTRIBUTE.test(token))
      kept.push(token);
  }
  return kept;
}

/** Whether a declaration of any form may define a class or enumeration with no name, not even through a typedef. */
export function mayDefineUnnamedType(tokens: readonly string[]): boolean {
  const head = outsideBodies(tokens).filter((token) => token !== '__extension__' && token[0] !== '#');
  if (/^typedef (struct|union|enum) \{ \} \w+ ;$/.test(head.join(' '))) return false;
  return head.some((token, at) => CLASS_KEY.test(token) && /^[{:]$/.test(head[at + 1] ?? ''));
}
