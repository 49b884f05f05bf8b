// What a run did to its outputs, as plain data. A hit does the same, and touches nothing else.
import path from 'node:path';
import { type Digest, isDigest } from '../base/digest.ts';
import { ancestors, isInside } from '../base/files.ts';
import { mayBeGlob } from '../base/patterns.ts';
import { matchesAny } from './glob.ts';

interface Mode {
  mode: number;
  /** `set` by the command; the `initial` one, so that what is already there keeps its own; or that of a `new` file. */
  modeIs: 'set' | 'initial' | 'new';
}

type Content =
  ({ kind: 'file'; digest: Digest } & Mode) | ({ kind: 'folder' } & Mode) | { kind: 'link'; target: string };

/** `name` starts as the output does. */
export type Entry = Content & {
  name: string;
  /** The run made the entry's folder, and might have left the entry alone had the folder been there. */
  onlyIfNew?: true;
};

export interface Effect {
  umask: number;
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

/** The effect that the command has under another umask. Undefined unless the umask alone decided each mode. */
export function underUmask(effect: Effect, umask: number): Effect | undefined {
  if (umask === effect.umask) return effect;
  const written: Entry[] = [];
  for (const entry of effect.written) {
    if (entry.kind === 'link') {
      written.push(entry);
      continue;
    }
    const asked = [0o666, 0o777].find((mode) => (mode & ~effect.umask) === entry.mode);
    if (asked === undefined || entry.modeIs === 'set') return undefined;
    written.push({ ...entry, mode: asked & ~umask });
  }
  return { ...effect, umask, written };
}
