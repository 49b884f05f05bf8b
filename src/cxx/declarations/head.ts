// What a declaration of any form may declare, judged from its head: its tokens outside brackets. Where C++ is
// ambiguous this gives too many names, which costs reuse and nothing else.

/** In a head, a bracketed group is one of these. A parenthesised declarator is `(*`, then its name, then `()`. */
export const [PARENTHESES, POINTER, BRACKETS, BRACES] = ['()', '(*', '[]', '{}'];

export const CLASS_KEY = /^(struct|class|union|enum)$/;
export const IDENTIFIER = /^[A-Za-z_$\\\x80-\xff][^"]*$/;
const AFTER_DECLARATOR = new Set([';', ',', '=', ':', PARENTHESES, BRACKETS, BRACES, 'final']);

export interface Head {
  /** Every name that it may declare in its own scope, but for enumerators. */
  names: string[];
  /** What to call it in a message. */
  title: string;
  /** The class or enumeration that it declares, if it is no template. */
  tag: string | undefined;
  /** It starts with `typedef`, or is `using NAME =`. */
  isAlias: boolean;
  hasBody: boolean;
  hasBases: boolean;
  /** A quick test that spares parsing function definitions and most templates. */
  mayBePlain: boolean;
}

/** The tokens outside template arguments. All of them, if `<` and `>` do not pair up. */
function outsideAngles(head: readonly string[]): readonly string[] {
  if (!head.includes('<')) return head;
  const kept: string[] = [];
  let depth = 0;
  let initialising = false;
  let previous = '';
  for (const token of head) {
    initialising ||= depth === 0 && token === '=';
    if (token === '<' && !initialising && IDENTIFIER.test(previous) && previous !== 'operator') depth += 1;
    else if (token === '>' && depth > 0) depth -= 1;
    else if (depth === 0) kept.push(token);
    previous = token;
  }
  return depth === 0 ? kept : head.flatMap((token) => (IDENTIFIER.test(token) ? [',', token, ','] : []));
}

/** `tokens` lack attributes. */
export function readHead(tokens: readonly string[]): Head {
  const head = outsideAngles(tokens);
  const first = head[0];
  const names: string[] = [];
  let title = '';
  let tag: string | undefined;
  // An initialiser, a base clause or a trailing return type lasts until the next comma.
  let inTail = false;
  for (let at = 0, previous = ''; at < head.length; previous = head[at++] ?? '') {
    const token = head[at] ?? '';
    const next = head[at + 1] ?? ';';
    if (token === ',' || token === BRACES) inTail = false;
    else if (token === '=' || token === ':' || token === '>') inTail = true;
    const mayBeDeclared =
      AFTER_DECLARATOR.has(next) || next === POINTER || token === 'operator' || CLASS_KEY.test(previous);
    if (inTail || !mayBeDeclared || !IDENTIFIER.test(token)) continue;
    if (CLASS_KEY.test(token)) continue;
    if (token === 'operator') title ||= head.slice(at, head.indexOf(PARENTHESES, at + 2)).join('');
    else if (CLASS_KEY.test(previous) && next !== '::') {
      const declared = AFTER_DECLARATOR.has(next);
      if (declared || first === 'typedef') names.push(token);
      if (declared && !title) [title, tag] = [`${previous} ${token}`, first === 'template' ? undefined : token];
    } else if (AFTER_DECLARATOR.has(next) || (next === POINTER && previous === '*')) {
      if (previous !== '::' || first === 'using') names.push(token);
      title ||= previous === '::' ? `${head[at - 2]}::${token}` : token;
    }
  }
  const isAlias = first === 'typedef' || (first === 'using' && head[2] === '=');
  const mayBePlain = (head === tokens || head[1] === 'using') && head.at(-1) === ';';
  return {
    names,
    title,
    tag,
    isAlias,
    hasBody: head.includes(BRACES),
    hasBases: head.includes(':'),
    mayBePlain,
  };
}
