// What clang's front end reads besides the tokens that `clang -E` prints. It expands macros in pragmas, and its
// warnings depend on tabs and on which tokens came from macros. So its key holds the source text itself, less
// only the comments that end a line and the lines that are then blank (docs/reuse.md has the argument).

import fs from 'node:fs';
import { type Digest, digestOf, digestOfRecord } from '../../base/digest.ts';
import { escapeRegExp } from '../../base/patterns.ts';
import { type ByteString, bytesIn, type MaskedPath } from '../../base/roots.ts';
import type { InputResolver } from '../../inputs/facts.ts';

/** The start of a raw string or block comment; a literal, which a line's end closes too; or a line comment. */
const LEXEME =
  /R"[^\s()\\]{0,16}\(|\/\*|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?|\/\/[^\\\n]*(?:\\.[^\\\n]*)*/gs;
const REST_OF_LINE = /[ \t]*(?:\n|$)/y;
/** Trigraphs, old line ends and line splices with spaces, or inside a comment's delimiter, are not worth lexing. */
const UNUSUAL = /\?\?\/|\r|\\[ \t]+\n|[/*]\\\n/;

/** Every line with code on it keeps its bytes up to its last token. */
export function withoutComments(source: ByteString): string {
  const text = source.replaceAll('\r\n', '\n');
  if (UNUSUAL.test(text)) return source;
  const kept: string[] = [];
  let from = 0;
  LEXEME.lastIndex = 0;
  for (let match = LEXEME.exec(text); match; match = LEXEME.exec(text)) {
    const [lexeme] = match;
    const closer = lexeme === '/*' ? '*/' : lexeme[0] === 'R' ? `)${lexeme.slice(2, -1)}"` : '';
    const end = text.indexOf(closer, LEXEME.lastIndex);
    if (end < 0) return source;
    REST_OF_LINE.lastIndex = LEXEME.lastIndex = end + closer.length;
    if (lexeme[0] !== '/' || !REST_OF_LINE.test(text)) continue;
    kept.push(text.slice(from, match.index));
    from = LEXEME.lastIndex;
  }
  const lines = (kept.join('') + text.slice(from)).split('\n');
  // A blank line after a splice ends a macro. Those in raw strings show in the preprocessed text.
  const ends = (line: string): number => {
    let length = line.length;
    while (line[length - 1] === ' ' || line[length - 1] === '\t') length -= 1;
    return line[length - 1] === '\\' ? line.length : length;
  };
  return lines
    .map((line) => line.slice(0, ends(line)))
    .filter((line, at) => line !== '' || lines[at - 1]?.endsWith('\\'))
    .join('\n');
}

/** The `-D` and `-U` options of a front-end job, each as one word. */
export function macroOptions(job: readonly string[]): string[] {
  return job.flatMap((arg, at) => (/^-[DU]$/.test(arg) ? arg + job[at + 1] : /^-[DU]./.test(arg) ? arg : []));
}

/**
 * Stands for the sources of a pass and for its `-D` and `-U` options. A macro that no source and no other
 * option mentions is left out, unless its name is one that the compiler may know.
 * `sources` are the names of facts, each with whether it is a system header.
 */
export function digestOfSources(
  resolver: InputResolver,
  job: readonly string[],
  facts: ReadonlyMap<string, string>,
  sources: ReadonlyMap<string, boolean>,
): Digest {
  const { files, roots } = resolver;
  const options = macroOptions(job);
  const nameOf = (option: string): string => /^-[DU](\w*)/.exec(option)?.[1] ?? '';
  const optional = [...new Set(options.map(nameOf))].filter((name) => /^[A-Za-z]/.test(name) && name !== 'NULL');
  const pattern = new RegExp(`\\b(?:${optional.map(escapeRegExp).join('|')})\\b`, 'g');
  const mentionsIn = (text: string): string => [...new Set(text.match(pattern))].join(' ');
  const mentioned = new Set(mentionsIn(options.map((option) => option.replace(/^-[DU]\w*/, '')).join(' ')).split(' '));
  const texts = [...sources].map(([name, system]) => {
    const file = resolver.locate(name.slice('file:'.length) as MaskedPath);
    const read = (): ByteString => bytesIn(fs.readFileSync(file));
    if (optional.length > 0) {
      const found = files.derive(file, `mentions ${optional}`, () => mentionsIn(read().replace(/\\\r?\n/g, '')));
      for (const macro of found.split(' ')) mentioned.add(macro);
    }
    const code = (): string => digestOf(Buffer.from(roots.bytes.mask(withoutComments(read())), 'latin1'));
    // Headers outside the project are seldom edited, and many.
    return [
      name,
      system && /^file:(\/|\0T)/.test(name) ? facts.get(name) : files.derive(file, `code ${roots.id}`, code),
    ];
  });
  const unused = new Set(optional.filter((name) => !mentioned.has(name)));
  const used = options.filter((option) => !unused.has(nameOf(option)));
  return digestOfRecord([texts, used.map((option) => roots.text.mask(option))]);
}
