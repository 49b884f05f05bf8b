// A cubin's line tables hold each source's path, time and size. Under -G its unit holds two more paths.
import { Unit } from './dwarf.ts';
import { type Edit, growthOf } from './edits.ts';
import { ElfEditor } from './elf-editor.ts';
import { editLineTable } from './line-edits.ts';
import { type LineTable, readLineTable } from './line-table.ts';
import { check, checkPlainFolders, type Move } from './move.ts';
import { bytesPerLineIn } from './ptx.ts';
import { movedNames } from './source-names.ts';
import { checkKnownSections, indexEdits, NAME_INDEXES, pathEdits, referenceEdits } from './unit-edits.ts';

/** From sm_100 on, a cubin has each debug section twice. Two that are equal share their bytes. */
const PREFIXES = ['', '.nv.merc'];
const UNIT_IN_TEXT = '.section\t.debug_info\0{\0';

function lineTablesOf(editor: ElfEditor): LineTable[] {
  const sections = PREFIXES.flatMap((prefix) => editor.section(`${prefix}.debug_line`) ?? []);
  return sections.filter(({ size }) => size > 0).map((section) => readLineTable(editor, section));
}

/** The cubin has a copy of its PTX, with a NUL for each line of data. The unit's paths are such lines. */
function editCopyOfPtx(editor: ElfEditor, paths: readonly Edit[]): void {
  for (const section of editor.elf.sections.filter(({ name }) => name.includes('nv_debug_ptx_txt'))) {
    const text = editor.bytes(section);
    const perLine = bytesPerLineIn(text);
    const linesOf = (lengths: number[]): number => lengths.reduce((sum, one) => sum + Math.ceil(one / perLine), 0);
    const at = text.lastIndexOf(UNIT_IN_TEXT) + UNIT_IN_TEXT.length;
    const length = linesOf(paths.map((path) => path.length));
    const isBlank = text.subarray(at, at + length).equals(Buffer.alloc(length));
    check(at >= UNIT_IN_TEXT.length && isBlank, `${section.name} has an unknown form`);
    editor.edit(section, [{ at, length, bytes: Buffer.alloc(linesOf(paths.map(({ bytes }) => bytes.length))) }]);
  }
}

function editUnit(editor: ElfEditor, prefix: string, move: Move): void {
  const [info, abbreviations] = ['info', 'abbrev'].map((name) => editor.section(`${prefix}.debug_${name}`));
  if (!info?.size || !abbreviations) return;
  const unit = new Unit(editor.bytes(info), editor.bytes(abbreviations));
  const paths = pathEdits(unit, move);
  checkKnownSections(editor.elf.sections.map(({ name }) => name));
  editor.edit(info, [...paths, ...referenceEdits(unit, paths)]);
  for (const index of NAME_INDEXES.flatMap((name) => editor.section(prefix + name) ?? []))
    editor.edit(index, indexEdits(editor.bytes(index), growthOf(paths)));
  editCopyOfPtx(editor, paths);
}

export function rewriteCubin(cubin: Buffer, move: Move): Buffer {
  checkPlainFolders(move);
  const editor = new ElfEditor(cubin);
  for (const table of lineTablesOf(editor)) editLineTable(editor, table, movedNames(table, move), move, true);
  if (move.folders.length > 0) for (const prefix of PREFIXES) editUnit(editor, prefix, move);
  return editor.finish(move);
}
