export { default as escapeRegExp } from 'escape-string-regexp';

/** Matches a whole text against any of the patterns in `list`, which white space separates. */
export function anyOf(list: string): RegExp {
  return new RegExp(`^(?:${list.trim().split(/\s+/).join('|')})$`, 's');
}
