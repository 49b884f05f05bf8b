// The roots that a program can compute with, through the names of its files: `__builtin_FILE`,
// `std::source_location`, and clang's names for unnamed types. Those are the names in the line markers.
import { memoized } from '../base/memoize.ts';
import { asBytes, asText, type ByteString, type RootName, type Roots } from '../base/roots.ts';
import { isClangFrontEnd } from '../command/jobs.ts';
import { valuesOf } from '../command/options.ts';
import { lastNamedMarker, unquoted } from './markers.ts';

export type PrefixMaps = readonly (readonly [from: string, to: string])[];

const FIRST_CLANG_TO_MAP = 15;

/** The maps that a gcc or clang front end applies to what the builtins give. nvcc's front ends apply none. */
export function prefixMapsOf(job: readonly string[]): PrefixMaps {
  const release = Number(/\/clang\/(\d+)[.\d]*$/.exec(valuesOf(job, '-resource-dir').at(-1) ?? '')?.[1]);
  if (isClangFrontEnd(job) && !(release >= FIRST_CLANG_TO_MAP)) return [];
  const maps = job.flatMap((arg) => /^-f(?:file|macro)-prefix-map=(.*)/s.exec(arg)?.[1] ?? []);
  const parts = maps.map((map) => asBytes(map).split('='));
  // gcc and clang differ on where a map with a second `=` is split.
  return parts.every(({ length }) => length === 2) ? parts.map(([from = '', to = '']) => [from, to]) : [];
}

/** `quoted` is as a line marker has it. Compilers differ on which of several maps they apply, so all count. */
export function rootsInName(quoted: string, roots: Roots, maps: PrefixMaps = []): RootName[] {
  const name = quoted.includes('\\') ? unquoted(quoted) : quoted;
  const mapped = maps.flatMap(([from, to]) => (name.startsWith(from) ? to + name.slice(from.length) : []));
  return roots.within(mapped.length > 0 ? mapped.join('\0') : name);
}

/** The names that hold each root. With `-g`, gcc also gives the working folder a marker, which ends in `//` and has no code. */
export function filesByRoot(names: Iterable<string>, roots: Roots, maps?: PrefixMaps): Map<RootName, Set<string>> {
  const byRoot = new Map<RootName, Set<string>>();
  for (const name of names) {
    for (const root of name.endsWith('//') ? [] : rootsInName(name, roots, maps))
      memoized(byRoot, root, () => new Set<string>()).add(name);
  }
  return byRoot;
}

/** A builtin, attribute or pragma, and its offset in a preprocessed text. */
export type Construct = readonly [name: string, offset: number];

/** Names a construct and its file for a user: `__builtin_toupper in /usr/include/ctype.h`. Roots are masked. */
export function describe(construct: Construct | null | undefined, text: string, roots: Roots): string | undefined {
  if (!construct) return undefined;
  const [name, offset] = construct;
  const file = lastNamedMarker(text.slice(0, offset))?.file;
  const masked = (bytes: string): string => roots.text.mask(asText(bytes as ByteString));
  const what = masked(name).replace(/^(.{79}\0?.).+/su, '$1…');
  const where = file && masked(unquoted(file)).replace(/^.+(.{200})$/su, '…$1');
  return where ? `${what} in ${where}` : what;
}
