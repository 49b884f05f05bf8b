// A build tool knows a generated header by the path that it gave the compiler, and takes any other name for another
// file. So where KILN_RELATIVE_PATHS made the inputs relative, a dependency file gets the given paths back.
import fs from 'node:fs';
import { asBytes, bytesIn } from '../base/roots.ts';
import type { Renamings } from './types.ts';

/** A name, in which a backslash escapes a space. It ends before the colon of a rule. */
const NAME = /(?:\\ |(?!:(?:\s|$)|\\\n)\S)+/g;

const escaped = (file: string): string => asBytes(file).replace(/[ #]/g, '\\$&').replaceAll('$', '$$$$');

/** With one slash at its end and no `./` at its start. Empty for the working folder. */
const asFolder = (file: string): string => `${file}/`.replace(/^(\.\/+)+/, '').replace(/\/+$/, '/');

/** A name that a relative path of the caller's may have led to stays, beside its absolute form. */
export function withGivenNames(depfile: Buffer, { changed, kept }: Renamings): Buffer {
  const longestFirst = changed
    .map(([relative, given]) => [asFolder(escaped(relative)), escaped(given)] as const)
    .sort(([a], [b]) => b.length - a.length);
  const callers = kept.map((file) => asFolder(escaped(file)));
  const restore = (name: string): string => {
    const file = asFolder(name);
    const [relative, given] = longestFirst.find(([start]) => file.startsWith(start)) ?? [];
    if (name[0] === '/' || relative === undefined) return name;
    const absolute = `${given}/${file.slice(relative.length)}`.slice(0, -1);
    const isCallers = callers.some((start) => file.startsWith(start) && start.length >= relative.length);
    return isCallers ? `${name} ${absolute}` : absolute;
  };
  const text = bytesIn(depfile);
  const targetsEnd = text.search(/:\s/) + 1;
  return Buffer.from(text.slice(0, targetsEnd) + text.slice(targetsEnd).replace(NAME, restore), 'latin1');
}

export function restoreGivenNames(file: string, renamings: Renamings): void {
  fs.writeFileSync(file, withGivenNames(fs.readFileSync(file), renamings));
}
