// Writes new names, times, sizes and checksums into a line table.
import { ulebOf } from './dwarf.ts';
import { type Edit, growthOf, numberEdit, textEdit } from './edits.ts';
import type { ElfEditor } from './elf-editor.ts';
import { type LineTable, MD5_BYTES, pathOf } from './line-table.ts';
import { check, type Move } from './move.ts';
import type { Names } from './source-names.ts';
import type { Located } from './strings.ts';

/** A table lists a folder once, so two that become one would change its numbering. */
function checkDistinct(before: readonly unknown[], after: readonly unknown[]): void {
  check(new Set(before).size === new Set(after).size, 'two folders of a line table have become one');
}

/** Only ptxas writes times and sizes, which `hasStamps` says. */
export function editLineTable(editor: ElfEditor, table: LineTable, names: Names, move: Move, hasStamps: boolean): void {
  const { section, folders, files } = table;
  const bytes = editor.bytes(section);
  const own: Edit[] = [];
  const rename = (field: Located | undefined, text = ''): void => {
    if (!field) return;
    const edit = textEdit(field.at, field.text, text);
    if (field.section === section) own.push(edit);
    else editor.edit(field.section, [edit]);
  };
  checkDistinct(
    folders.map((folder) => folder?.text),
    names.folders,
  );
  for (const [at, folder] of folders.entries()) rename(folder, names.folders[at]);
  for (const [at, { name, folder, stamp, checksumAt }] of files.entries()) {
    rename(name, names.files[at]);
    check(hasStamps ? stamp : !stamp?.isSet, "a line table has its sources' times in an unknown form");
    if (hasStamps && stamp) {
      const values = move.stamp(pathOf(names.folders[folder], names.files[at] ?? ''));
      check(
        values.every((value) => value >= 0 && value < 2 ** 32),
        "a source's time or size is out of range",
      );
      own.push({ at: stamp.at, length: stamp.length, bytes: Buffer.concat(values.map(ulebOf)) });
    }
    const checksum = checksumAt && move.checksums.get(bytes.toString('hex', checksumAt, checksumAt + MD5_BYTES));
    if (checksum) own.push({ at: checksumAt, length: MD5_BYTES, bytes: Buffer.from(checksum, 'hex') });
  }
  const lengths = table.lengthsAt.map((at) => numberEdit(at, bytes.readUInt32LE(at) + growthOf(own)));
  editor.edit(section, [...own, ...lengths]);
}
