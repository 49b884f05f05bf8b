export { default as escapeRegExp } from 'escape-string-regexp';

/** Joins the patterns in `list`, which white space separates, with `|`. */
export const alternatives = (list: string): string => list.trim().split(/\s+/).join('|');

/** Matches a whole text against any of the patterns in `list`, which white space separates. */
export function anyOf(list: string): RegExp {
  return new RegExp(`^(?:${alternatives(list)})$`, 's');
}

/** The name of a shared library, with any version. */
export const LIBRARY = /\.so[.\d]*$/;

/** Whether it is one depends on the files: a name such as `table[1].txt` means that file, if there is one. */
export const mayBeGlob = (name: string): boolean => /[*?]|\[.*\]|\{.*\}|[@!+]\(.*\)/.test(name);
