// Finds the builtins, attributes and pragmas in a preprocessed text that are not on the lists of harmless-names.ts.
// Text with one of those is keyed exactly (docs/reuse.md).

import { isHarmlessWarning } from '../command/harmless-options.ts';
import type { Construct } from './file-names.ts';
import { ATTRIBUTE, BUILTIN, isHarmlessOpenMp, PRAGMA, PRAGMA_WORD } from './harmless-names.ts';
import { DIRECTIVE, END, Lexer } from './lexer.ts';
import { isSystem, lastNamedMarker, type NamedMarker } from './markers.ts';

export interface Extensions {
  /** A construct that is not on the lists. */
  unlisted: Construct | undefined;
  /** A pragma that turns on a warning which is not listed. */
  unlistedWarning: Construct | undefined;
  /** A builtin that is not listed may compute with a file name, and some of OpenMP's directives do. */
  usesPaths: boolean;
  /** A pragma with an operand that may be a macro. */
  namesInPragmas: Construct | undefined;
}

// One search for each: a pattern that starts with a fixed text is several times faster than their union.
const BUILTIN_USE = /__builtin_\w+/g;
const ONE_ATTRIBUTE = /__attribute__ ?\(\(\w+\)\)/g;
const ATTRIBUTE_LIST = /__attribute(?!__ ?\(\(\w+\)\))(?:__)?\s*\(\s*\(/g;
/**
 * `[[using gnu: …]]` is not taken apart, and counts as the name `gnu:`. An attribute follows `[`, `<:`, a comma or `using`, so
 * a name after any other token on its line is a namespace, such as Thrust's `omp`.
 */
const SCOPED_ATTRIBUTE =
  /(?:gnu|lang|omp)(?:__)? ?:(?<=(?:[[,\n]|<:|using|^)[ \t]*\b(?:gnu|clang|omp|__gnu__|__clang__|__omp__|_Clang) ?:)(?:: ?\w+)?/g;
const DIAGNOSTIC = /^(?:GCC|clang) +diagnostic +(?:push|pop|ignored\b|\w+ +"([^"]*)")/;
const PRAGMA_USE = /pragma(?<=^[ \t]*#[ \t]*pragma)[ \t]+.*/gm;

const bare = (name: string): string => name.replace(/^__|__$/g, '');

/** Adds the names in the list that starts at `from`, and in the lists within it. Gives the offset of its end. */
function readAttributes(text: string, from: number, names: Map<string, number>): number {
  const lexer = new Lexer(text, { start: from });
  // The depth of parentheses at which each open list has its names.
  const lists = [0];
  for (let depth = 0; depth >= 0; ) {
    const kind = lexer.next();
    if (kind === END) {
      names.set('cut short', from);
      break;
    }
    const part = lexer.spelling;
    if (part === '(') depth += 1;
    else if (part === ')') {
      if (depth-- === lists.at(-1)) lists.pop();
    } else if (bare(part) === 'attribute') lists.push(depth + 2);
    else if (depth === lists.at(-1) && part !== ',' && kind !== DIRECTIVE) names.set(part, from);
  }
  return lexer.end;
}

/** The distinct matches of `use`, each less `trim` and with its first offset. */
function distinctUses(text: string, use: RegExp, trim: RegExp): Construct[] {
  const offsets = new Map<string, number>();
  for (const { 0: one, index } of text.matchAll(use)) if (!offsets.has(one)) offsets.set(one, index);
  return [...offsets].map(([one, offset]) => [one.replace(trim, ''), offset]);
}

/** `text` is preprocessed. The builtins that ask for a position are tokens.ts's concern, and count as listed. */
export function extensionsIn(text: string): Extensions {
  const builtins = distinctUses(text, BUILTIN_USE, /^__builtin_/);
  const pragmas = distinctUses(text, PRAGMA_USE, /^pragma\s+/);
  const attributes = new Map([
    ...distinctUses(text, ONE_ATTRIBUTE, /^.*\(|\)\)$/g),
    ...distinctUses(text, SCOPED_ATTRIBUTE, /^.*:: ?/),
  ]);
  let listEnd = 0;
  for (const { 0: opening, index } of text.matchAll(ATTRIBUTE_LIST))
    if (index >= listEnd) listEnd = readAttributes(text, index + opening.length, attributes);
  const unlistedBuiltin = builtins.find(
    ([name]) => !BUILTIN.test(name) && !/^(LINE|COLUMN|FILE|FILE_NAME|FUNCTION|source_location)$/.test(name),
  );
  const attribute = [...attributes].find(([name]) => !ATTRIBUTE.test(bare(name)));
  let unlisted: Construct | undefined = unlistedBuiltin && [`__builtin_${unlistedBuiltin[0]}`, unlistedBuiltin[1]];
  unlisted ??= attribute && [`attribute ${attribute[0]}`, attribute[1]];
  let unlistedWarning: Construct | undefined;
  let namesInPragmas: Construct | undefined;
  let usesPaths =
    Boolean(unlistedBuiltin) || [...attributes].some(([one]) => /^_*(directive|sequence|decl|omp\b|omp_)/.test(one));
  for (const [pragma, offset] of pragmas) {
    const construct: Construct = [`#pragma ${pragma}`, offset];
    const [diagnostic, enabled] = DIAGNOSTIC.exec(pragma) ?? [];
    // Wherever OpenMP's directives have an effect, `-E` expands the macros in them.
    const head = diagnostic ?? (isHarmlessOpenMp(pragma) ? pragma : PRAGMA.exec(pragma)?.[0]);
    const isDiagnostic = /^(GCC|clang)\s+diagnostic\b/.test(pragma);
    if (isDiagnostic && (!diagnostic || (enabled !== undefined && !isHarmlessWarning(enabled))))
      unlistedWarning ??= construct;
    // A second preprocessing, as of nvcc's host text, would expand `__LINE__` in an operand.
    if (head === undefined || /\b__[A-Z]+__/.test(pragma)) unlisted ??= construct;
    usesPaths ||= head === undefined && /^omp\b/.test(pragma);
    const operands = pragma.slice(head?.length).replace(/"[^"]*"/g, '');
    if ((operands.match(/\b[A-Za-z_$\x80-\xff]\w*/g) ?? []).some((word) => !PRAGMA_WORD.test(word)))
      namesInPragmas ??= construct;
  }
  return { unlisted: unlisted ?? unlistedWarning, unlistedWarning, usesPaths, namesInPragmas };
}

/**
 * gcc's compiler defines macros for `#pragma GCC target` and `optimize`, and `gcc -E` does not. So its text may lack
 * code that is compiled. In gcc's own headers that code only declares intrinsics.
 */
export function pragmaThatChangesMacros(text: string): Construct | null {
  let marker: NamedMarker | undefined;
  let searched = 0;
  for (const { 0: pragma, index } of text.matchAll(/pragma GCC (?:target|optimize)/g)) {
    marker = lastNamedMarker(text.slice(searched, index)) ?? marker;
    searched = index;
    if (!marker || !isSystem(marker) || !/\/include\/(\w*intrin|mm3dnow|arm_\w+)\.h$/.test(marker.file))
      return [`#${pragma}`, index];
  }
  return null;
}
