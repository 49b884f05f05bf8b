// The strings of DWARF's fields, which stand in the field itself or in a section of strings.
import type { Section } from '../elf.ts';
import { Cursor, FORM, STRING_SECTIONS } from './dwarf.ts';
import type { ElfEditor } from './elf-editor.ts';
import { check } from './move.ts';

/** A string, and where its bytes are. */
export interface Located {
  text: string;
  section: Section;
  at: number;
}

/** The string of the field at an offset of `section`. */
export function stringAt(editor: ElfEditor, section: Section, at: number, form: number): Located {
  if (form === FORM.string) return { text: new Cursor(editor.bytes(section), at).string(), section, at };
  const strings = editor.section(STRING_SECTIONS[form] ?? '.missing');
  check(strings, `a path has the DWARF form ${form}`);
  return stringAt(editor, strings, editor.offsetAt(section, at), FORM.string);
}
