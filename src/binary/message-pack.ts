// MessagePack from a file that may be damaged.
import { decode } from '@msgpack/msgpack';
import { errorMessage } from '../base/errors.ts';
import type { Source } from './source.ts';

const MAX_DEPTH = 32;
/** The bytes that follow each fixed-size type. */
// biome-ignore format: a table
const FIXED: Record<number, number> = {
  202: 4, 203: 8, 204: 1, 205: 2, 206: 4, 207: 8, 208: 1, 209: 2, 210: 4, 211: 8,
};
/** For the types that carry a length: its width, and the values that each unit of it stands for (0: a byte). */
// biome-ignore format: a table
const COUNTED: Record<number, [width: number, values: number]> = {
  196: [1, 0], 197: [2, 0], 198: [4, 0], 217: [1, 0], 218: [2, 0], 219: [4, 0],
  220: [2, 1], 221: [4, 1], 222: [2, 2], 223: [4, 2],
};

export function readMessagePack(source: Source): unknown {
  const bytes = source.all();
  try {
    return decode(bytes.subarray(0, skipValue(bytes, 0, 0)));
  } catch (error) {
    throw source.damaged(`the metadata is not valid MessagePack (${errorMessage(error)})`);
  }
}

/** The decoder allocates every list at its claimed length, so first prove that all the elements are there. */
function skipValue(bytes: Buffer, start: number, depth: number): number {
  if (depth > MAX_DEPTH) throw new Error(`it nests more than ${MAX_DEPTH} deep`);
  const type = bytes.readUInt8(start);
  const counted = COUNTED[type];
  let at = start + 1 + (FIXED[type] ?? 0);
  let values = 0;
  if (counted) {
    const length = bytes.readUIntBE(at, counted[0]);
    values = length * counted[1];
    at += counted[0] + (counted[1] === 0 ? length : 0);
  } else if (type >> 4 === 0x8) values = 2 * (type & 15);
  else if (type >> 4 === 0x9) values = type & 15;
  else if (type >> 5 === 0x5) at += type & 31;
  else if (type >= 0xc7 && type <= 0xd8 && !FIXED[type]) throw new Error('it holds an extension type');
  for (; values > 0; values--) at = skipValue(bytes, at, depth + 1);
  return at;
}
