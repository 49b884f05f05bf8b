// The edits that move the paths of a unit whose strings stand in its own entry, as in NVIDIA's debug information.
// Every later entry then moves, and so does each reference to one.
import { ATTRIBUTE, Cursor, FORM, type Unit } from './dwarf.ts';
import { type Edit, growthOf, numberEdit, textEdit } from './edits.ts';
import { check, type Move } from './move.ts';

export const NAME_INDEXES = ['.debug_pubnames', '.debug_pubtypes'];
/** The others hold no offset into the unit. NVIDIA's location expressions refer to no entry. */
const KNOWN_SECTIONS = /^\.debug_(info|abbrev|pubnames|pubtypes|line|str|loc|ranges|frame|macinfo)$/;

export const isPathOfUnit = ({ name }: { name: number }): boolean =>
  name === ATTRIBUTE.name || name === ATTRIBUTE.folder;

export function checkKnownSections(names: readonly string[]): void {
  for (const name of names) check(!name.startsWith('.debug_') || KNOWN_SECTIONS.test(name), `${name} is unknown`);
}

/** The paths, each without its NUL. */
export function pathEdits({ own, bytes }: Unit, move: Move): Edit[] {
  return own.filter(isPathOfUnit).map(({ form, at }) => {
    check(form === FORM.string, `a path has the DWARF form ${form}`);
    const old = new Cursor(bytes, at).string();
    return textEdit(at, old, move.path(old));
  });
}

export function referenceEdits(unit: Unit, paths: readonly Edit[]): Edit[] {
  const growth = growthOf(paths);
  if (growth === 0) return [];
  const edits = [numberEdit(0, unit.bytes.length - 4 + growth)];
  unit.visit(({ form, at }) => {
    if (form < FORM.refAddress || form > FORM.refUdata) return;
    check(form === FORM.ref4, `a reference has the DWARF form ${form}`);
    const target = unit.bytes.readUInt32LE(at);
    if (target !== unit.own[0]?.entry) edits.push(numberEdit(at, target + growth));
  });
  return edits;
}

/** An index is u32 length, u16 version, u32 offset and u32 length of the unit, and then offsets with names, up to a 0. */
export function indexEdits(index: Buffer, growth: number): Edit[] {
  if (growth === 0 || index.length === 0) return [];
  const cursor = new Cursor(index, 10);
  const edits = [numberEdit(cursor.at, cursor.fixed(4) + growth)];
  for (let offset = cursor.fixed(4); offset !== 0; offset = cursor.fixed(4)) {
    edits.push(numberEdit(cursor.at - 4, offset + growth));
    cursor.string();
  }
  check(cursor.at === index.length, 'an index of names has more than one unit');
  return edits;
}
