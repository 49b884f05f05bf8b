// The options in one of clang's configuration files, read as clang reads them.
import path from 'node:path';
import { readIfPresent, under } from '../base/files.ts';
import { decodeText } from '../base/text.ts';

const MAX_FILES = 64;

/** A `#` starts a comment only at the start of a line, and a backslash joins lines only outside a comment. */
const LINE = /[ \t\r\n]*(?:#[^\n]*|((?:[^\\\n]|\\\r\n|\\.|\\$)+))/gsy;
/** A quote that is not closed runs to the end of the line. */
const WORD = /(?:[^ \t\r\n"'\\]|\\.?|"(?:[^"\\]|\\.?)*"?|'(?:[^'\\]|\\.?)*'?)+/gs;
const QUOTING = /\\(.)|"((?:[^"\\]|\\.?)*)"?|'((?:[^'\\]|\\.?)*)'?/gs;

const unquoted = (word: string): string =>
  word.replace(QUOTING, (_, escaped, double, single) => escaped ?? (double ?? single).replace(/\\(.)/gs, '$1'));

export function wordsOfConfig(text: string): string[] {
  return [...text.matchAll(LINE)].flatMap(([, line = '']) => {
    const joined = line.replace(/\\(?:\r?\n|(.))/gs, (pair, escaped) => (escaped === undefined ? '' : pair));
    return (joined.match(WORD) ?? []).map(unquoted).filter(Boolean);
  });
}

/**
 * Puts the files that `file` includes in their place. An inclusion that cannot be followed stays as `@NAME`, which no
 * list of options holds. An option that starts with `$` is for links only, and is given without that mark.
 */
export function configuredOptions(file: string): string[] {
  let filesLeft = MAX_FILES;
  const read = (name: string): string[] => {
    const bytes = filesLeft-- > 0 ? readIfPresent(name) : undefined;
    if (!bytes) return [`@${name}`];
    const folder = path.dirname(name);
    return wordsOfConfig(decodeText(bytes)).flatMap((spelled) => {
      const word = spelled.replace(/<CFGDIR>\/?/g, () => `${folder}/`);
      if (word[0] === '@') return read(under(folder, word.slice(1)));
      const included = /^--config=(.*)/s.exec(word)?.[1];
      if (included === undefined) return word.replace(/^\$/, '');
      // clang looks for a bare name in folders that were chosen when it was built.
      return included.includes('/') ? read(`${folder}/${included}`) : `@${included}`;
    });
  };
  return read(file);
}
