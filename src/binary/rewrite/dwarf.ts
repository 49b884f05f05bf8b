// Reads the one compile unit of a .debug_info section, in 32-bit DWARF 2 to 5.
import { check } from './move.ts';

export const TAG = { compileUnit: 0x11, subrange: 0x21 };
export const ATTRIBUTE = {
  name: 0x03,
  folder: 0x1b,
  producer: 0x25,
  upperBound: 0x2f,
  type: 0x49,
  stringOffsetsBase: 0x72,
  gnuDwoName: 0x2130,
};
export const FORM = {
  address: 0x01,
  data2: 0x05,
  data4: 0x06,
  string: 0x08,
  data1: 0x0b,
  strp: 0x0e,
  udata: 0x0f,
  refAddress: 0x10,
  ref1: 0x11,
  ref4: 0x13,
  refUdata: 0x15,
  data16: 0x1e,
  lineStrp: 0x1f,
  implicitConst: 0x21,
  strx1: 0x25,
  strx4: 0x28,
};
/** The section that each form of offset leads into. */
export const STRING_SECTIONS: Record<number, string> = {
  [FORM.strp]: '.debug_str',
  [FORM.lineStrp]: '.debug_line_str',
};

/** The forms that have 0 bytes, 1 byte, and so on. */
const FORMS_BY_SIZE = {
  0: [0x19, 0x21],
  1: [0x0b, 0x0c, 0x11, 0x25, 0x29],
  2: [0x05, 0x12, 0x26, 0x2a],
  3: [0x27, 0x2b],
  4: [0x06, 0x0e, 0x13, 0x17, 0x1f, 0x28, 0x2c],
  8: [0x07, 0x14, 0x20],
  16: [0x1e],
};
const FIXED_SIZES = new Map(
  Object.entries(FORMS_BY_SIZE).flatMap(([size, forms]) => forms.map((form) => [form, Number(size)] as const)),
);
const NUMBERS = [0x0d, 0x0f, 0x15, 0x1a, 0x1b, 0x22, 0x23];
/** The size of each block's length. 0 stands for a ULEB128. */
const BLOCKS: Record<number, number> = { 3: 2, 4: 4, 9: 0, 10: 1, 24: 0 };
const DW_UT_COMPILE = 1;

export class Cursor {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
  ) {}

  fixed(size: number): number {
    this.at += size;
    return this.bytes.readUIntLE(this.at - size, size);
  }

  uleb(): number {
    let value = 0;
    for (let scale = 1, byte = 0x80; byte & 0x80; scale *= 128) {
      byte = this.bytes.readUInt8(this.at++);
      value += (byte & 0x7f) * scale;
    }
    return value;
  }

  string(): string {
    const start = this.at;
    this.skip(FORM.string);
    return this.bytes.toString('latin1', start, this.at - 1);
  }

  /** Passes over a value whose size does not depend on the unit. */
  skip(form: number): void {
    const size = FIXED_SIZES.get(form);
    if (size !== undefined) this.at += size;
    else if (NUMBERS.includes(form)) this.uleb();
    else if (form === FORM.string) {
      this.at = this.bytes.indexOf(0, this.at) + 1;
      check(this.at > 0, 'a string has no end');
    } else {
      const lengthSize = BLOCKS[form];
      check(lengthSize !== undefined, `the DWARF form ${form} is unknown`);
      const length = lengthSize ? this.fixed(lengthSize) : this.uleb();
      this.at += length;
    }
  }
}

export function ulebOf(value: number): Buffer {
  const bytes = [value % 128];
  for (let rest = Math.floor(value / 128); rest > 0; rest = Math.floor(rest / 128)) bytes.push(rest % 128);
  return Buffer.from(bytes.map((byte, at) => (at < bytes.length - 1 ? byte | 0x80 : byte)));
}

/** One attribute of the entry at offset `entry`. Its value is the `size` bytes from `at`. */
export interface Attribute {
  entry: number;
  tag: number;
  name: number;
  form: number;
  at: number;
  size: number;
}

interface Abbreviation {
  tag: number;
  attributes: { name: number; form: number }[];
}

function readAbbreviations(bytes: Buffer): Abbreviation[] {
  const cursor = new Cursor(bytes);
  const byCode: Abbreviation[] = [];
  for (let code = cursor.uleb(); code !== 0; code = cursor.uleb()) {
    const abbreviation: Abbreviation = { tag: cursor.uleb(), attributes: [] };
    cursor.at += 1;
    for (let name = cursor.uleb(), form = cursor.uleb(); name !== 0; name = cursor.uleb(), form = cursor.uleb()) {
      if (form === FORM.implicitConst) cursor.uleb();
      abbreviation.attributes.push({ name, form });
    }
    byCode[code] = abbreviation;
  }
  return byCode;
}

export class Unit {
  /** The attributes of the unit's own entry. */
  readonly own: Attribute[] = [];
  readonly #abbreviations: Abbreviation[];
  readonly #version: number;
  readonly #addressSize: number;
  readonly #start: number;

  constructor(
    readonly bytes: Buffer,
    abbreviations: Buffer,
  ) {
    check(bytes.readUInt32LE(0) + 4 === bytes.length, 'the debug information is not one unit of 32-bit DWARF');
    this.#version = bytes.readUInt16LE(4);
    const isFive = this.#version === 5;
    check(this.#version >= 2 && this.#version <= 5, `DWARF ${this.#version} is unknown`);
    check(bytes.readUInt32LE(isFive ? 8 : 6) === 0, 'the unit does not use the first abbreviations');
    this.#addressSize = bytes.readUInt8(isFive ? 7 : 10);
    this.#start = isFive ? 12 : 11;
    this.#abbreviations = readAbbreviations(abbreviations);
    this.#visitEntry(new Cursor(bytes, this.#start), (attribute) => this.own.push(attribute));
    // The id of a split unit hashes its paths.
    const isSplit =
      (isFive && bytes[6] !== DW_UT_COMPILE) || this.own.some(({ name }) => name === ATTRIBUTE.gnuDwoName);
    check(!isSplit && this.own[0]?.tag === TAG.compileUnit, 'the unit is no plain compile unit');
  }

  visit(use: (attribute: Attribute) => void): void {
    for (const cursor = new Cursor(this.bytes, this.#start); cursor.at < this.bytes.length; )
      this.#visitEntry(cursor, use);
  }

  #visitEntry(cursor: Cursor, use: (attribute: Attribute) => void): void {
    const entry = cursor.at;
    const code = cursor.uleb();
    if (code === 0) return;
    const abbreviation = this.#abbreviations[code];
    check(abbreviation, 'an abbreviation is missing');
    for (const { name, form } of abbreviation.attributes) {
      const { at } = cursor;
      if (form === FORM.address) cursor.at += this.#addressSize;
      else if (form === FORM.refAddress) cursor.at += this.#version === 2 ? this.#addressSize : 4;
      else cursor.skip(form);
      use({ entry, tag: abbreviation.tag, name, form, at, size: cursor.at - at });
    }
  }
}
