// PTX names its sources in `.file` directives. Under -G it also has DWARF sections, written as numbers.
import { Unit } from './dwarf.ts';
import { checkOnlyIn, type Edit, edited, growthOf, textEdit } from './edits.ts';
import { check, checkPlainFolders, type Move } from './move.ts';
import { checkKnownSections, indexEdits, NAME_INDEXES, pathEdits, referenceEdits } from './unit-edits.ts';

const FILE = /^([ \t]*\.file[ \t]+\d+[ \t]+")([^"\\\n]*)"[ \t]*$/gm;
const SECTION = /^[ \t]*\.section[ \t]+(\.debug_\w+)\s*\{([^}]*)\}/dgm;
const DATA = /^[ \t]*\.b(8|16|32|64) (\S+)$/;
const LABEL_OR_BLANK = /^\s*(\S+:)?\s*$/;

/** cicc writes a string's bytes one to a line for Blackwell and later, and else 40. Its NUL has a line of its own. */
export function bytesPerLineIn(ptx: Buffer): number {
  const target = /\.target\s+sm_(\d+)/.exec(ptx.toString('latin1', 0, 4096))?.[1];
  check(target, 'the PTX names no target');
  return Number(target) >= 100 ? 1 : 40;
}

/** A section's data, with zeros for each symbol. */
interface Assembled {
  bytes: Buffer;
  /** For each offset in `bytes` at which a line's values start or end: the place of those values in the text. */
  starts: Map<number, number>;
  ends: Map<number, number>;
}

function assemble(body: string, from: number): Assembled {
  // No value takes fewer than a quarter of its bytes as text.
  const bytes = Buffer.alloc(body.length * 4);
  const [starts, ends] = [new Map<number, number>(), new Map<number, number>()];
  let [size, end] = [0, from - 1];
  for (const line of body.split('\n')) {
    end += line.length + 1;
    const [, bits, values] = DATA.exec(line) ?? [];
    check(values || LABEL_OR_BLANK.test(line), 'a section of the PTX has an unknown directive');
    if (!values) continue;
    check(!values.includes('.debug_info+'), 'the PTX refers to an entry by its address');
    const width = Number(bits) / 8;
    starts.set(size, end - values.length);
    for (const value of values.split(',')) {
      if (width <= 4 && /^\d+$/.test(value)) bytes.writeUIntLE(Number(value), size, width);
      size += width;
    }
    ends.set(size, end);
  }
  return { bytes: bytes.subarray(0, size), starts, ends };
}

function inText({ starts, ends }: Assembled, { at, length }: Edit, text: string): Edit {
  const [start, end] = [starts.get(at), ends.get(at + length)];
  check(start !== undefined && end !== undefined, 'a field of the PTX shares its line');
  return { at: start, length: end - start, bytes: Buffer.from(text) };
}

function unitEdits(sections: Map<string, Assembled>, ptx: Buffer, move: Move): Edit[] {
  const [info, abbreviations] = [sections.get('.debug_info'), sections.get('.debug_abbrev')];
  const unit = info?.bytes.length && abbreviations ? new Unit(info.bytes, abbreviations.bytes) : undefined;
  const paths = unit ? pathEdits(unit, move) : [];
  for (const [name, section] of sections) checkOnlyIn(section.bytes, section === info ? paths : [], move, name);
  if (!info || !unit) return [];
  checkKnownSections([...sections.keys()]);
  const perLine = bytesPerLineIn(ptx);
  const asLines = (bytes: Buffer): string =>
    [...bytes].map((byte, at) => (at === 0 ? '' : at % perLine === 0 ? '\n.b8 ' : ',') + byte).join('');
  const numbers = (section: Assembled, edits: Edit[]): Edit[] =>
    edits.map((edit) => inText(section, edit, String(edit.bytes.readUInt32LE())));
  const indexes = NAME_INDEXES.flatMap((name) => sections.get(name) ?? []);
  return [
    ...paths.map((path) => inText(info, path, asLines(path.bytes))),
    ...numbers(info, referenceEdits(unit, paths)),
    ...indexes.flatMap((index) => numbers(index, indexEdits(index.bytes, growthOf(paths)))),
  ];
}

export function rewritePtx(ptx: Buffer, move: Move): Buffer {
  checkPlainFolders(move);
  // The directives follow the code, which may have hundreds of megabytes.
  const firsts = ['.file', '.section'].map((directive) => ptx.indexOf(directive)).filter((at) => at >= 0);
  const from = firsts.length > 0 ? ptx.lastIndexOf('\n', Math.min(...firsts)) + 1 : ptx.length;
  const text = ptx.toString('latin1', from);
  const files = [...text.matchAll(FILE)].map(({ 1: before = '', 2: path = '', index }) =>
    textEdit(from + index + before.length, path, move.path(path)),
  );
  check(files.length === (text.match(/^[ \t]*\.file\b/gm) ?? []).length, 'a .file directive has an unknown form');
  checkOnlyIn(ptx, files, move, 'the PTX');
  const sections = new Map<string, Assembled>();
  for (const { 1: name = '', 2: body = '', indices } of text.matchAll(SECTION)) {
    check(!sections.has(name), `the PTX has two sections ${name}`);
    sections.set(name, assemble(body, from + (indices?.[2]?.[0] ?? 0)));
  }
  return edited(ptx, [...files, ...unitEdits(sections, ptx, move)]);
}
