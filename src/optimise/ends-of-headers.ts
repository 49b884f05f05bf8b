// Where in a preprocessed text nvcc's front ends are parked.
import { namedMarkers } from '../cxx/markers.ts';

/** The share of the headers that a prefix must hold. The rest is parsed again for every edit. */
const LEAST_SHARE = 0.85;

/** The ends of headers at which parking pays. None does in the first half of the text. */
export function endsOfHeaders(text: Buffer): number[] {
  const half = text.indexOf('\n', text.length >> 1) + 1 || text.length;
  const returns = [...namedMarkers(text.toString('latin1', half))].filter(({ flags }) => flags.startsWith(' 2'));
  const ends = returns.map(({ start }) => half + start);
  return ends.filter((end) => end >= LEAST_SHARE * (ends.at(-1) ?? 0));
}
