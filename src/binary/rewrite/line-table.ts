// Reads the headers of DWARF line tables.
//
//   table   u32 length, u16 version, 2 bytes from version 5, u32 header length, 4 bytes (5 from version 4),
//           u8 opcode base, a byte for each opcode below that, folders, files, the line program
//   to 4    folder names, NUL, files, NUL. A file is its name, then as ULEB128 its folder, time and size.
//           Folders count from 1, and 0 is the unit's.
//   5       folders and files each have a list of columns, a count, and rows. Folder 0 is the unit's.
import type { Section } from '../elf.ts';
import { Cursor, FORM, STRING_SECTIONS } from './dwarf.ts';
import type { ElfEditor } from './elf-editor.ts';
import { check } from './move.ts';
import { type Located, stringAt } from './strings.ts';

export const MD5_BYTES = 16;
const COLUMN = { path: 1, folder: 2, md5: 5 };
const NUMBER_SIZES: Record<number, number> = { [FORM.data1]: 1, [FORM.data2]: 2 };

export interface SourceEntry {
  name: Located;
  folder: number;
  /** The range of its time and size. */
  stamp?: { at: number; length: number; isSet: boolean };
  checksumAt?: number;
}

export interface LineTable {
  section: Section;
  /** The offsets of the table's length and of its header's. */
  lengthsAt: number[];
  /** By number. */
  folders: (Located | undefined)[];
  files: SourceEntry[];
  /** The fields that hold an offset into a section of strings. */
  offsets: { at: number; form: number }[];
}

function readLists(cursor: Cursor, table: LineTable): void {
  const located = (): Located => ({ section: table.section, at: cursor.at, text: cursor.string() });
  table.folders.push(undefined);
  for (let folder = located(); folder.text; folder = located()) table.folders.push(folder);
  for (let name = located(); name.text; name = located()) {
    const folder = cursor.uleb();
    const { at } = cursor;
    const isSet = cursor.uleb() + cursor.uleb() > 0;
    table.files.push({ name, folder, stamp: { at, length: cursor.at - at, isSet } });
  }
}

function readRows(editor: ElfEditor, cursor: Cursor, table: LineTable): SourceEntry[] {
  const columns = Array.from({ length: cursor.fixed(1) }, () => ({ column: cursor.uleb(), form: cursor.uleb() }));
  const count = cursor.uleb();
  check(count <= cursor.bytes.length, 'a line table has too many rows');
  return Array.from({ length: count }, () => {
    const row: Partial<SourceEntry> = {};
    for (const { column, form } of columns) {
      const { at } = cursor;
      const size = NUMBER_SIZES[form];
      if (column === COLUMN.folder && (size || form === FORM.udata)) {
        row.folder = size ? cursor.fixed(size) : cursor.uleb();
        continue;
      }
      if (column === COLUMN.md5 && form === FORM.data16) row.checksumAt = at;
      else check(column === COLUMN.path, `a line table has the unknown column ${column}`);
      if (column === COLUMN.path) row.name = stringAt(editor, table.section, at, form);
      if (STRING_SECTIONS[form]) table.offsets.push({ at, form });
      cursor.skip(form);
    }
    check(row.name, 'a line table has no paths');
    return { ...row, name: row.name, folder: row.folder ?? 0 };
  });
}

/** The section must hold one table, so that no offset of a table changes. */
export function readLineTable(editor: ElfEditor, section: Section): LineTable {
  const cursor = new Cursor(editor.bytes(section));
  check(cursor.fixed(4) + 4 === cursor.bytes.length, `${section.name} is not one table of 32-bit DWARF`);
  const version = cursor.fixed(2);
  check(version >= 2 && version <= 5, `a line table has version ${version}`);
  if (version === 5) cursor.at += 2;
  const table: LineTable = { section, lengthsAt: [0, cursor.at], folders: [], files: [], offsets: [] };
  const end = cursor.fixed(4) + cursor.at;
  cursor.at += version < 4 ? 4 : 5;
  const opcodes = cursor.fixed(1) - 1;
  cursor.at += opcodes;
  if (version < 5) readLists(cursor, table);
  else {
    table.folders = readRows(editor, cursor, table).map(({ name }) => name);
    table.files = readRows(editor, cursor, table);
  }
  // ptxas ends the header with an offset into .debug_str, if the table has inlined functions.
  check(cursor.at <= end, "a line table's header is longer than it says");
  return table;
}

export const pathOf = (folder: string | undefined, name: string): string =>
  folder && name[0] !== '/' ? `${folder}/${name}` : name;
