// A fat binary names its source in each entry's header, if it has line tables. ../fatbin.ts has the layout.
import { type FatbinEntry, readFatbins } from '../fatbin.ts';
import { alignUp } from '../source.ts';
import { pack, sourceOf } from './compress.ts';
import { rewriteCubin } from './cubin.ts';
import { checkOnlyIn } from './edits.ts';
import { setU64 } from './elf-layout.ts';
import { check, checkPlainFolders, type Move } from './move.ts';
import { rewritePtx } from './ptx.ts';

const CONTAINER = { bytes: 16, size: 8 };
/** `optionsAt` leads to the offset and the size of the entry's options. They follow the name. */
const ENTRY = {
  bytes: 64,
  headerSize: 4,
  size: 8,
  packedSize: 16,
  optionsAt: 20,
  nameAt: 32,
  nameSize: 36,
  fullSize: 56,
};

const padded = (bytes: Buffer, least = 0): Buffer => Buffer.concat([bytes], alignUp(bytes.length + least, 8));

function entriesOf(fatbin: Buffer): FatbinEntry[] {
  const entries: FatbinEntry[] = [];
  const containers = [...readFatbins(sourceOf(fatbin), false, (entry) => entries.push(entry))];
  const size = entries.reduce((sum, { header, payload }) => sum + header.size + payload.size, CONTAINER.bytes);
  check(containers.length === 1 && size === fatbin.length, 'the device code is not one fat binary');
  return entries;
}

/** Gives a copy. */
function withMovedName(header: Buffer, move: Move): Buffer {
  const [nameAt, nameSize] = [header.readUInt32LE(ENTRY.nameAt), header.readUInt32LE(ENTRY.nameSize)];
  const old = header.toString('latin1', nameAt, nameAt + nameSize);
  checkOnlyIn(header, [{ at: nameAt, length: nameSize, bytes: header }], move, "a fat binary's header");
  const name = Buffer.from(move.path(old), 'latin1');
  if (move.path(old) === old) return Buffer.from(header);
  const restAt = nameAt + alignUp(nameSize + 1, 8);
  const optionsAt = header.readUInt32LE(ENTRY.optionsAt);
  check(nameAt === ENTRY.bytes && restAt === (optionsAt || header.length), "a fat binary's header has an unknown form");
  const moved = Buffer.concat([header.subarray(0, nameAt), padded(name, 1), header.subarray(restAt)]);
  const growth = moved.length - header.length;
  moved.writeUInt32LE(moved.length, ENTRY.headerSize);
  moved.writeUInt32LE(name.length, ENTRY.nameSize);
  if (optionsAt === 0) return moved;
  moved.writeUInt32LE(optionsAt + growth, ENTRY.optionsAt);
  const options = header.readUInt32LE(optionsAt);
  if (options !== 0) moved.writeUInt32LE(options + growth, optionsAt + growth);
  return moved;
}

/** PTX ends in one NUL, and padding may follow that. */
function codeOf({ image }: FatbinEntry): Buffer {
  const code = image.open().all();
  return image.kind === 'ptx' ? code.subarray(0, code.indexOf(0) + 1 || code.length) : code;
}

function rewriteEntry(entry: FatbinEntry, move: Move): Buffer[] {
  const { kind, compression } = entry.image;
  const header = withMovedName(entry.header.all(), move);
  const unchanged = [header, entry.payload.all()];
  if (kind !== 'cubin' && move.folders.length === 0) return unchanged;
  check(kind === 'cubin' || kind === 'ptx', 'a fat binary holds neither a cubin nor PTX');
  const old = codeOf(entry);
  const code = kind === 'cubin' ? rewriteCubin(old, move) : rewritePtx(old, move);
  if (code === old) return unchanged;
  const stored = compression ? pack(code, compression) : code;
  setU64(header, ENTRY.size, alignUp(stored.length, 8));
  if (compression) {
    header.writeUInt32LE(stored.length, ENTRY.packedSize);
    setU64(header, ENTRY.fullSize, code.length);
  }
  return [header, padded(stored)];
}

export function rewriteFatbin(fatbin: Buffer, move: Move): Buffer {
  checkPlainFolders(move);
  const entries = entriesOf(fatbin).flatMap((entry) => rewriteEntry(entry, move));
  const output = Buffer.concat([fatbin.subarray(0, CONTAINER.bytes), ...entries]);
  setU64(output, CONTAINER.size, output.length - CONTAINER.bytes);
  return output;
}

/** Each entry's header, without the sizes that compression decides, and its code. */
export const unpackedFatbin = (fatbin: Buffer): Buffer[] =>
  entriesOf(fatbin).flatMap((entry) => [
    Buffer.from(entry.header.all()).fill(0, ENTRY.size, ENTRY.optionsAt),
    codeOf(entry),
  ]);
