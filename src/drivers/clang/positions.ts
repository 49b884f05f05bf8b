// clang spells an unnamed type by where it stands: "(lambda at FILE:LINE:COLUMN)". That text
// reaches the output through __PRETTY_FUNCTION__, although no token holds the position.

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
export function computesWithNames(text: string): boolean {
  for (const use of text.matchAll(/__PRETTY_FUNCTION__|__builtin_FUNCSIG|__FUNCSIG__/g)) {
    const line = text.slice(text.lastIndexOf('\n', use.index) + 1, use.index);
    if (!line.includes('__assert_fail') || !/(", \d+|__builtin_LINE ?\(\)), (__extension__ )?$/.test(line)) return true;
  }
  return false;
}
