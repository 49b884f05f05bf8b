// clang spells an unnamed type by where it stands: "(lambda at FILE:LINE:COLUMN)". That text
// reaches the output through __PRETTY_FUNCTION__ and std::source_location, although no token holds the position.

import type { Construct } from './file-names.ts';

export const NAMED_BY_POSITION = [
  '(lambda at ',
  '(unnamed ',
  '(anonymous struct',
  '(anonymous union',
  '(anonymous class',
];

/**
 * A use other than as the last argument of an assertion. An assertion only passes the string on,
 * so it can be found in the output; other code could compute with it and leave no trace.
 */
export function computesWithNames(text: string): Construct | null {
  let [lineEnd, assertAt] = [-1, -1];
  for (const { 0: name, index } of text.matchAll(
    /__PRETTY_FUNCTION__|__builtin_(?:FUNCSIG|source_location)|__FUNCSIG__/g,
  )) {
    if (index > lineEnd) {
      const lineStart = text.lastIndexOf('\n', index) + 1;
      lineEnd = (text.indexOf('\n', index) + 1 || text.length) - 1;
      assertAt = text.slice(lineStart, index).indexOf('__assert_fail');
    }
    const before = text.slice(Math.max(0, index - 64), index);
    if (assertAt < 0 || !/(", \d+|__builtin_LINE ?\(\)), (__extension__ )?$/.test(before)) return [name, index];
  }
  return null;
}

/** g++ names a compound literal, too, by its count of unnamed types, in which unused declarations have a part. */
export const NAMED_BY_COUNT = ['._anon_'];
