// A build tool knows a generated header by the path that it gave the compiler, and takes any other name for another
// file. So where KILN_RELATIVE_PATHS made the inputs relative, a dependency file gets the given paths back.
import fs from 'node:fs';
import { asBytes, bytesIn } from '../base/roots.ts';
import type { Renaming } from '../engine/types.ts';

/** A name, in which a backslash escapes a space. It ends before the colon of a rule. */
const NAME = /(?:\\ |(?!:(?:\s|$)|\\\n)\S)+/g;

const escaped = (file: string): string => asBytes(file).replaceAll(' ', '\\ ');
const withoutDot = (file: string): string => file.replace(/^(\.(\/+|$))+/, '');

export function withGivenNames(depfile: Buffer, renamings: readonly Renaming[]): Buffer {
  const longestFirst = renamings
    .map(([relative, given]) => [withoutDot(escaped(relative)).replace(/\/+$/, ''), escaped(given)] as const)
    .sort(([a], [b]) => b.length - a.length);
  const restore = (name: string): string => {
    const file = withoutDot(name);
    const [relative, given] =
      longestFirst.find(([start]) => (start === '' ? file[0] !== '/' : `${file}/`.startsWith(`${start}/`))) ?? [];
    if (relative === undefined || given?.[0] !== '/') return name;
    return given.replace(/\/+$/, '') + (relative === '' ? `/${file}` : file.slice(relative.length));
  };
  const text = bytesIn(depfile);
  const targetsEnd = text.search(/:\s/) + 1;
  return Buffer.from(text.slice(0, targetsEnd) + text.slice(targetsEnd).replace(NAME, restore), 'latin1');
}

export function restoreGivenNames(file: string, renamings: readonly Renaming[]): void {
  fs.writeFileSync(file, withGivenNames(fs.readFileSync(file), renamings));
}
