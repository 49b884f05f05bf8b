// What clang has read at each of its first returns to the main file, as its preprocessed text shows.

import { createHash } from 'node:crypto';
import type { ByteString } from '../base/roots.ts';
import { hasEmptyBody } from './empty-bodies.ts';
import { markerAt, unquoted } from './markers.ts';
import { type Partition, splitByFile } from './pieces.ts';

export interface Leading {
  /** `line` is the one after the `#include`. `size` is of the text so far, and `digest` stands for the headers in it. */
  stages: { line: number; size: number; digest: string }[];
  /** The line of the first return after the text has the main file's name, as through `__BASE_FILE__`. */
  firstLineAfterName: number;
  /** The main file, with its macros expanded, may have a lone `;` as a statement's body. */
  hasEmptyBody: boolean;
}

const MAX_STAGES = 101;

/** The offset at which the main file's name first occurs outside the line markers. */
function firstMention(text: string, main: string): number {
  const name = unquoted(main).replace(/.*\//s, '');
  for (let at = text.indexOf(name); at >= 0; ) {
    const marker = markerAt(text, text.lastIndexOf('\n', at) + 1);
    if (!marker || name === '') return at;
    at = text.indexOf(name, marker.end);
  }
  return Number.POSITIVE_INFINITY;
}

/** Undefined if the main file is included too. `contentOf` identifies a header's content. */
export function leadingOf(
  text: ByteString,
  { files, headers, returns }: Partition,
  contentOf: (file: ByteString) => string | undefined,
): Leading | undefined {
  const [[main, { inclusions }] = ['', { inclusions: 1 }]] = files;
  if (inclusions > 0) return undefined;
  const hash = createHash('sha256');
  const stages = returns.slice(0, MAX_STAGES).map(({ line, offset, headerCount }, at) => {
    for (const { file } of headers.slice(returns[at - 1]?.headerCount, headerCount)) hash.update(`${contentOf(file)}`);
    return { line, size: offset, digest: hash.copy().digest('hex').slice(0, 16) };
  });
  const mention = firstMention(text, main);
  return {
    stages,
    hasEmptyBody: hasEmptyBody(splitByFile(text)[0]),
    firstLineAfterName: returns.find(({ offset }) => offset > mention)?.line ?? Number.MAX_SAFE_INTEGER,
  };
}
