// What a run did to its outputs, as plain data. A hit does the same, and touches nothing else.
import path from 'node:path';
import { type Digest, isDigest } from '../base/digest.ts';
import { ancestors, isInside } from '../base/files.ts';
import { mayBeGlob } from '../base/patterns.ts';
import { matchesAny } from './output-globs.ts';

type Content =
  | { kind: 'file'; mode: number; digest: Digest }
  /** A folder that is already there keeps its mode, unless `setsMode`. */
  | { kind: 'folder'; mode: number; setsMode: boolean }
  | { kind: 'link'; target: string };

/** `name` starts as the output does. */
export type Entry = Content & {
  name: string;
  /** The run made the entry's folder, and might have left the entry alone had the folder been there. */
  onlyIfNew?: true;
};

export interface Effect {
  /** What goes first. A folder goes only if `recursive`, and then with all that is in it. */
  removed: { name: string; recursive: boolean }[];
  /** Each folder comes before what is in it. */
  written: Entry[];
}

export function isInPlainOutput(outputs: readonly string[], name: string): boolean {
  const isBelow = (output: string): boolean =>
    isInside(output, name) && !/\/\.{0,2}(\/|$)/.test(name.slice(output.length));
  return outputs.some(isBelow);
}

/** A result may come from a shared cache, so each name must be within the outputs, and none may lead through another's link. */
export function staysWithin(outputs: readonly string[], { removed, written }: Effect): boolean {
  const globs = outputs.filter(mayBeGlob);
  const kinds = new Map(written.map(({ name, kind }) => [name, kind]));
  const isAllowed = (name: string, isTree: boolean): boolean =>
    isInPlainOutput(outputs, name) || (!isTree && matchesAny(globs, name));
  const isInFolders = (name: string): boolean =>
    [...ancestors(path.dirname(name))].every((above) => (kinds.get(above) ?? 'folder') === 'folder');
  const isSound = (entry: Entry): boolean =>
    isAllowed(entry.name, entry.kind === 'folder') &&
    isInFolders(entry.name) &&
    (entry.kind !== 'file' || isDigest(entry.digest));
  return (
    kinds.size === written.length &&
    written.every(isSound) &&
    removed.every(({ name, recursive }) => isAllowed(name, recursive))
  );
}
