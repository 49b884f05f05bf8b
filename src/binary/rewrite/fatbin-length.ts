// nvcc declares its fat binary to the host compiler as an array, so gcc's debug information holds the length.
import type { Section } from '../elf.ts';
import { ATTRIBUTE, type Attribute, FORM, TAG, type Unit } from './dwarf.ts';
import { numberEdit } from './edits.ts';
import type { ElfEditor } from './elf-editor.ts';
import { check } from './move.ts';

const NAME = 'fatbinData';
const ELEMENT_BYTES = 8;

/** The offset of the attribute that names the array, if one does. */
function nameAt(editor: ElfEditor, info: Section): number | undefined {
  const strings = editor.section('.debug_str');
  const offset = strings ? Buffer.concat([Buffer.alloc(1), editor.bytes(strings)]).indexOf(`\0${NAME}\0`) : -1;
  check(!editor.bytes(info).includes(`${NAME}\0`), `${NAME} is described in an unknown form`);
  if (offset < 0) return undefined;
  for (const reference of editor.referencesFrom(info))
    if (reference.section === strings && reference.offset === offset) return reference.at;
  return check(false, `${NAME} is described in an unknown form`) as never;
}

/** The variable's type is a constant of an array, whose one child has the bound. No other entry may use those types. */
export function editFatbinLength(editor: ElfEditor, info: Section, unit: Unit, oldBytes: number, bytes: number): void {
  const named = nameAt(editor, info);
  if (named === undefined) return;
  const [users, types]: [number[], number[]] = [[], []];
  const bounds = new Map<number, Attribute>();
  let [variable, parent] = [-1, -1];
  unit.visit((attribute) => {
    const { entry, tag, name, form, at } = attribute;
    if (at === named) variable = entry;
    if (tag !== TAG.subrange) parent = entry;
    else if (name === ATTRIBUTE.upperBound) bounds.set(parent, attribute);
    if (name !== ATTRIBUTE.type || form !== FORM.ref4) return;
    users.push(entry);
    types.push(unit.bytes.readUInt32LE(at));
  });
  const ownTypeOf = (entry: number): number => {
    const type = types[users.indexOf(entry)] ?? -1;
    check(types.indexOf(type) === types.lastIndexOf(type), `another array has the type of ${NAME}`);
    return type;
  };
  const type = ownTypeOf(variable);
  const bound = bounds.get(type) ?? bounds.get(ownTypeOf(type));
  const isNumber = bound && [FORM.data1, FORM.data2, FORM.data4].includes(bound.form);
  check(
    isNumber && unit.bytes.readUIntLE(bound.at, bound.size) === oldBytes / ELEMENT_BYTES - 1,
    `${NAME} is described in an unknown form`,
  );
  editor.edit(info, [numberEdit(bound.at, bytes / ELEMENT_BYTES - 1, bound.size)]);
}
