// Reads LLVM's bitstream container: blocks, and the records in them.

/** The stream is cut short, or has something that this reader does not know. */
export class UnreadableBitstream extends Error {}

export interface Block {
  id: number;
  /** The width of its abbreviation ids. */
  width: number;
  /** A block starts and ends at a whole word, so these bytes are the same wherever in a file it lies. */
  body: Buffer;
}

export interface BitRecord {
  code: number;
  operands: number[];
  blob?: Buffer;
}

const [END_BLOCK, ENTER_BLOCK, DEFINE_ABBREVIATION, UNABBREVIATED] = [0, 1, 2, 3];
const [LITERAL, FIXED, VBR, ARRAY, CHAR6, BLOB] = [0, 1, 2, 3, 4, 5];
const CHAR6_LETTERS = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._';
/** The value is a literal's, or a field's width. */
type Field = [encoding: number, value: number];

class Bits {
  #at = 0;

  constructor(private readonly bytes: Buffer) {}

  get left(): number {
    return this.bytes.length * 8 - this.#at;
  }

  fixed(width: number): number {
    if (width > Math.min(32, this.left)) throw new UnreadableBitstream();
    const first = Math.floor(this.#at / 8);
    const window = this.bytes.readUIntLE(first, Math.min(5, this.bytes.length - first));
    const value = Math.floor(window / 2 ** (this.#at % 8)) % 2 ** width;
    this.#at += width;
    return value;
  }

  vbr(width: number): number {
    const more = 2 ** (width - 1);
    for (let value = 0, scale = 1; ; scale *= more) {
      const chunk = this.fixed(width);
      value += (chunk % more) * scale;
      if (!Number.isSafeInteger(value)) throw new UnreadableBitstream();
      if (chunk < more) return value;
    }
  }

  /** Reads a count, and then that many items. */
  list<Item>(width: number, item: () => Item): Item[] {
    const length = this.vbr(width);
    if (length > this.left) throw new UnreadableBitstream();
    return Array.from({ length }, item);
  }

  /** Whole bytes, which start at a word and are padded to one. */
  aligned(length: number): Buffer {
    const start = Math.ceil(this.#at / 32) * 4;
    this.#at = Math.ceil((start + length) / 4) * 32;
    if (this.left < 0) throw new UnreadableBitstream();
    return this.bytes.subarray(start, start + length);
  }
}

function readField(bits: Bits): Field {
  if (bits.fixed(1)) return [LITERAL, bits.vbr(8)];
  const encoding = bits.fixed(3);
  if (encoding < FIXED || encoding > BLOB) throw new UnreadableBitstream();
  if (encoding > VBR) return [encoding, 0];
  const width = bits.vbr(5);
  return width === 0 ? [LITERAL, 0] : [encoding, width];
}

function readScalar(bits: Bits, [encoding, value]: Field = [BLOB, 0]): number {
  if (encoding === LITERAL) return value;
  if (encoding === FIXED) return bits.fixed(value);
  if (encoding === VBR) return bits.vbr(value);
  if (encoding === CHAR6) return CHAR6_LETTERS.charCodeAt(bits.fixed(6));
  throw new UnreadableBitstream();
}

/** An array or a blob is the last operand. The field after an array describes its elements. */
function readAbbreviated(bits: Bits, fields: Field[] = []): BitRecord {
  const code = readScalar(bits, fields[0]);
  const operands: number[] = [];
  for (let at = 1; at < fields.length; at++) {
    const encoding = fields[at]?.[0];
    if (encoding === BLOB) return { code, operands, blob: bits.aligned(bits.vbr(6)) };
    if (encoding === ARRAY)
      return { code, operands: operands.concat(bits.list(6, () => readScalar(bits, fields[at + 1]))) };
    operands.push(readScalar(bits, fields[at]));
  }
  return { code, operands };
}

/** A block's own records, and its inner blocks unread. The block must define its abbreviations itself. */
export function* entriesOf({ width, body }: Omit<Block, 'id'>): Generator<Block | BitRecord> {
  const bits = new Bits(body);
  const abbreviations: Field[][] = [];
  while (bits.left > 0) {
    const id = bits.fixed(width);
    if (id === END_BLOCK) {
      if (bits.left >= 32) throw new UnreadableBitstream();
      return;
    }
    if (id === ENTER_BLOCK)
      yield { id: bits.vbr(8), width: bits.vbr(4), body: bits.aligned(bits.aligned(4).readUInt32LE() * 4) };
    else if (id === DEFINE_ABBREVIATION) abbreviations.push(bits.list(5, () => readField(bits)));
    else if (id === UNABBREVIATED) yield { code: bits.vbr(6), operands: bits.list(6, () => bits.vbr(6)) };
    else yield readAbbreviated(bits, abbreviations[id - UNABBREVIATED - 1]);
  }
}
