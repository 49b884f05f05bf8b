// The paths in the DWARF of gcc and clang: the unit's name and folder, and the line table's folders and files.
import { ET_REL, type Section } from '../elf.ts';
import { ATTRIBUTE, type Attribute, FORM, STRING_SECTIONS, Unit } from './dwarf.ts';
import { numberEdit, textEdit } from './edits.ts';
import type { ElfEditor } from './elf-editor.ts';
import { editLineTable } from './line-edits.ts';
import { type LineTable, MD5_BYTES, pathOf, readLineTable } from './line-table.ts';
import { check, type Move } from './move.ts';
import { movedNames, movedNamesOfClang } from './source-names.ts';
import { type Located, stringAt } from './strings.ts';
import { isPathOfUnit } from './unit-edits.ts';

/** None of these holds a hash of a path. Only the unit, the line table and the table of offsets refer to strings. */
const KNOWN =
  /^\.debug_(info|abbrev|line|(line_)?str|str_offsets|addr|loc(lists)?|ranges|rnglists|aranges|frame|macinfo|(gnu_)?pub(names|types))$/;
/** These refer to strings too, which their relocations show. */
const KNOWN_WITH_RELOCATIONS = /^\.debug_(macro|names)$/;
const OFFSETS_HEADER_BYTES = 8;
/** gcc writes a shorter string into the entry itself. */
const SHORTEST_IN_TABLE = 4;

export interface DebugInfo {
  section: Section;
  unit: Unit;
}

export function debugInfoOf(editor: ElfEditor): DebugInfo | undefined {
  const [section, abbreviations] = [editor.section('.debug_info'), editor.section('.debug_abbrev')];
  if (!section || !abbreviations) return undefined;
  return { section, unit: new Unit(editor.bytes(section), editor.bytes(abbreviations)) };
}

function stringOf(editor: ElfEditor, { section, unit }: DebugInfo, { form, at, size }: Attribute): Located {
  if (form < FORM.strx1 || form > FORM.strx4) return stringAt(editor, section, at, form);
  const offsets = editor.section('.debug_str_offsets');
  const base = unit.own.find(({ name }) => name === ATTRIBUTE.stringOffsetsBase);
  check(offsets && base, 'the offsets of strings are missing');
  return stringAt(editor, offsets, editor.offsetAt(section, base.at) + 4 * unit.bytes.readUIntLE(at, size), FORM.strp);
}

/** A linked file has no relocations, so each offset of a string is changed where it stands. */
function followStrings(editor: ElfEditor, info: DebugInfo | undefined, table: LineTable | undefined): void {
  const tables = Object.entries(STRING_SECTIONS).map(([form, name]) => {
    const strings = editor.section(name);
    return [Number(form), strings && { bytes: editor.bytes(strings), map: editor.offsetsIn(strings) }] as const;
  });
  const stringsOf = new Map(tables);
  const follow = (section: Section, { at, form }: { at: number; form: number }): void => {
    const strings = stringsOf.get(form);
    if (!strings) return;
    const offset = editor.bytes(section).readUInt32LE(at);
    // At -O2, lld stores a string that ends another one only as that end.
    check(offset === 0 || strings.bytes[offset - 1] === 0, 'two strings share their end');
    if (strings.map) editor.edit(section, [numberEdit(at, strings.map(offset))]);
  };
  info?.unit.visit((attribute) => follow(info.section, attribute));
  if (table) for (const field of table.offsets) follow(table.section, field);
  const offsets = editor.section('.debug_str_offsets');
  if (!offsets) return;
  const { length } = editor.bytes(offsets);
  check(editor.bytes(offsets).readUInt32LE(0) + 4 === length, 'the offsets of strings are not one table');
  for (let at = OFFSETS_HEADER_BYTES; at < length; at += 4) follow(offsets, { at, form: FORM.strp });
}

/** The unit's paths, and each source's with its checksum. nvcc's generated files have temporary names, and are left out. */
export function listedPaths(editor: ElfEditor): string[] {
  const info = debugInfoOf(editor);
  const lines = editor.section('.debug_line');
  if (!info || !lines?.size) return [];
  const { folders, files } = readLineTable(editor, lines);
  const checksumOf = (at: number | undefined): string =>
    at ? editor.bytes(lines).toString('hex', at, at + MD5_BYTES) : '';
  return [
    ...info.unit.own.filter(isPathOfUnit).map((attribute) => stringOf(editor, info, attribute).text),
    ...files.map(
      ({ folder, name, checksumAt }) => `${pathOf(folders[folder]?.text, name.text)} ${checksumOf(checksumAt)}`,
    ),
  ].filter((path) => !path.includes('tmpxft_'));
}

export function editDebugInfo(editor: ElfEditor, move: Move): void {
  const isLinked = editor.elf.header.type !== ET_REL;
  for (const { name } of editor.elf.sections.filter((section) => section.name.startsWith('.debug_')))
    check(KNOWN.test(name) || (!isLinked && KNOWN_WITH_RELOCATIONS.test(name)), `${name} is unknown`);
  const info = debugInfoOf(editor);
  const own = (name: number): string | undefined => {
    const attribute = info?.unit.own.find((one) => one.name === name);
    return info && attribute && stringOf(editor, info, attribute).text;
  };
  if (info) {
    for (const attribute of info.unit.own.filter(isPathOfUnit)) {
      const { section, at, text } = stringOf(editor, info, attribute);
      const moved = move.path(text);
      const staysInTable = section !== info.section && moved.length >= SHORTEST_IN_TABLE;
      check(moved === text || staysInTable, 'a path stands in the unit itself');
      editor.edit(section, [textEdit(at, text, moved)]);
    }
  }
  const lines = editor.section('.debug_line');
  const table = lines?.size ? readLineTable(editor, lines) : undefined;
  if (table) {
    const producer = own(ATTRIBUTE.producer);
    check(producer && /^GNU |clang/.test(producer), 'the line table is of an unknown compiler');
    const names = producer.startsWith('GNU ')
      ? movedNames(table, move)
      : movedNamesOfClang(table, move, own(ATTRIBUTE.folder) ?? '');
    editLineTable(editor, table, names, move, false);
  }
  if (isLinked) followStrings(editor, info, table);
}
