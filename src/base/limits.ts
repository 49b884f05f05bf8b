// How large and how deep a manifest or a settings file may be. docs/limits.md states these figures.
import { InputError } from './errors.ts';

export const MAX_FILE_BYTES = 4 << 20;
/** The deepest key that means something is at level 5. The parsers are recursive. */
export const MAX_NESTING = 32;

export function tooDeep(place: string): InputError {
  return new InputError(`${place}: tables and lists nest more than ${MAX_NESTING} deep; flatten them`);
}

/** Returns the value, or throws if it nests deeper than `MAX_NESTING`, as a cyclic value does. */
export function refuseDeepValue<T>(name: string, value: T): T {
  const visit = (inner: unknown, keys: string[]): void => {
    if (typeof inner !== 'object' || inner === null) return;
    if (keys.length >= MAX_NESTING) throw tooDeep(`${name}: ${keys.slice(0, 3).join('.').slice(0, 100)}`);
    for (const [key, item] of Object.entries(inner)) if (typeof item === 'object') visit(item, [...keys, key]);
  };
  visit(value, []);
  return value;
}

/** Checks the nesting before parsing. The text need not be valid JSON. */
export function refuseDeepJson(name: string, text: string): void {
  let [depth, line, quoted] = [0, 1, false];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '\n') line += 1;
    else if (character === '"') quoted = !quoted;
    else if (quoted) at += character === '\\' ? 1 : 0;
    else if (character === ']' || character === '}') depth = Math.max(0, depth - 1);
    else if ((character === '[' || character === '{') && ++depth > MAX_NESTING) throw tooDeep(`${name}:${line}`);
  }
}
