// The line markers of preprocessed text: `# 12 "a.h" 1 3`. cudafe++ also writes `#line 12`, and may leave the file out.
import { type ByteString, bytesIn } from '../base/roots.ts';

export interface Marker {
  /** The number of the line that follows the marker. */
  line: number;
  /** The file's name, with its escapes (see `unquoted`). */
  file: string | undefined;
  /** Each flag has a space before it. 1 enters an included file, 2 returns to a file, and 3 marks a system header. */
  flags: string;
  /** The offsets of the marker's `#` and of its newline. */
  start: number;
  end: number;
}

export type NamedMarker = Marker & { file: string };

const MARKER = /#(?:line)? (\d+)(?: "(.*)"((?: \d)*))?[ \t]*(?![^\n])/y;

/** `start` is the offset of a line's start. */
export function markerAt(text: string, start: number): Marker | undefined {
  MARKER.lastIndex = start;
  const match = MARKER.exec(text);
  if (!match) return undefined;
  return { line: Number(match[1]), file: match[2], flags: match[3] ?? '', start, end: MARKER.lastIndex };
}

export const isSystem = ({ flags }: Marker): boolean => flags.includes('3');
const isNamed = (marker: Marker | undefined): marker is NamedMarker => marker?.file !== undefined;

/** The markers that name a file, in order. A line of a raw string may look like one. */
export function* namedMarkers(text: string): Generator<NamedMarker> {
  // A search for one rare letter is much faster than one that starts with a newline.
  for (let start = text.indexOf('#'); start >= 0; start = text.indexOf('#', start + 1)) {
    const marker = start === 0 || text[start - 1] === '\n' ? markerAt(text, start) : undefined;
    if (isNamed(marker)) yield marker;
  }
}

/** The marker that names the file in which the text ends. */
export function lastNamedMarker(text: string): NamedMarker | undefined {
  for (let start = text.length; start > 0; ) {
    start = start > 1 ? text.lastIndexOf('\n#', start - 2) + 1 : 0;
    const marker = markerAt(text, start);
    if (isNamed(marker)) return marker;
  }
  return undefined;
}

export const mainFileOf = (text: string): string => markerAt(text, 0)?.file ?? '';

/** A marker's file name without its escapes. It is a copy, since a slice would keep the whole text in memory. */
export function unquoted(name: string): ByteString {
  const unescaped = (_: string, octal: string, plain?: string): string =>
    plain ?? String.fromCharCode(Number.parseInt(octal, 8));
  return bytesIn(Buffer.from(name.replace(/\\(?:([0-7]{3})|(.))/g, unescaped), 'latin1'));
}
