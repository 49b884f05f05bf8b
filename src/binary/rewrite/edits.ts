// Replacements of byte ranges. All offsets are those of the original bytes.
import { check, type Move } from './move.ts';

export interface Edit {
  at: number;
  length: number;
  bytes: Buffer;
}

export const growthOf = (edits: readonly Edit[]): number =>
  edits.reduce((sum, { length, bytes }) => sum + bytes.length - length, 0);

export const textEdit = (at: number, old: string, text: string): Edit => ({
  at,
  length: old.length,
  bytes: Buffer.from(text, 'latin1'),
});

/** Replaces a little-endian number of up to four bytes. */
export function numberEdit(at: number, value: number, length = 4): Edit {
  check(value < 256 ** length, 'a number outgrows its field');
  const bytes = Buffer.alloc(length);
  bytes.writeUIntLE(value, 0, length);
  return { at, length, bytes };
}

/** In order, and each once. Two fields may share a range only if they agree on its new bytes. */
function ordered(edits: readonly Edit[]): Edit[] {
  const sorted = edits.toSorted((a, b) => a.at - b.at);
  return sorted.filter((edit, index) => {
    const last = sorted[index - 1];
    if (!last || last.at + last.length <= edit.at) return true;
    check(last.at === edit.at && last.bytes.equals(edit.bytes), 'two fields share a string');
    return false;
  });
}

/** Gives `bytes` itself if no edit changes it. */
export function edited(bytes: Buffer, edits: readonly Edit[]): Buffer {
  const changes = ordered(edits).filter((edit) => !edit.bytes.equals(bytes.subarray(edit.at, edit.at + edit.length)));
  if (changes.length === 0) return bytes;
  let from = 0;
  const pieces = changes.flatMap((edit) => {
    const kept = bytes.subarray(from, edit.at);
    from = edit.at + edit.length;
    return [kept, edit.bytes];
  });
  return Buffer.concat([...pieces, bytes.subarray(from)]);
}

export type OffsetMap = (offset: number) => number;

/** Where each offset is after the edits. Undefined if none moves. An offset inside a resized range has no place. */
export function offsetsAfter(edits: readonly Edit[]): OffsetMap | undefined {
  let shift = 0;
  const resized = ordered(edits)
    .filter(({ length, bytes }) => bytes.length !== length)
    .map(({ at, length, bytes }) => {
      shift += bytes.length - length;
      return { at, end: at + length, shift };
    });
  if (resized.length === 0) return undefined;
  return (offset) => {
    let [low, high] = [0, resized.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((resized[middle]?.at ?? 0) < offset) low = middle + 1;
      else high = middle;
    }
    const before = resized[low - 1];
    check(!before || before.end <= offset, 'something refers to the middle of a field');
    return offset + (before?.shift ?? 0);
  };
}

/** Throws if an old folder is anywhere in `bytes` but in the range of an edit. */
export function checkOnlyIn(bytes: Buffer, edits: readonly Edit[], { folders }: Move, what: string): void {
  for (const [folder] of folders) {
    for (let found = bytes.indexOf(folder, 0, 'latin1'); found >= 0; ) {
      const field = edits.find(({ at, length }) => at <= found && found + folder.length <= at + length);
      check(field, `${what} holds the path`);
      found = bytes.indexOf(folder, field.at + field.length, 'latin1');
    }
  }
}
