// What a compiler's output is to say of its sources now. Paths are byte strings.

export type Stamp = [seconds: number, size: number];

export interface Move {
  /** Each folder that has moved, at its old and its new place. Only a listed field may hold an old one. */
  folders: readonly (readonly [from: string, to: string])[];
  path(old: string): string;
  /** The time and size that ptxas would write for a file. */
  stamp(file: string): Stamp;
  /** In hex: the present MD5 of each source whose content has changed with the folders, by its old one. */
  checksums: ReadonlyMap<string, string>;
}

/** The output has a form that is not known, or holds a folder outside the listed fields. */
export class CannotRewrite extends Error {}

export function check(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new CannotRewrite(problem);
}

/** NVIDIA's tools escape other characters, each in its own way. */
export function checkPlainFolders({ folders }: Move): void {
  check(
    folders.flat().every((folder) => /^[\w ./+@~=-]+$/.test(folder)),
    "a folder's name has a character that NVIDIA's tools may escape",
  );
}
