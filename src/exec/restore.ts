// Puts stored outputs in place: all of them, or none.
import fs from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { ancestors, statOf, temporaryBeside } from '../base/files.ts';
import { copyOut } from '../engine/artifact.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Store } from '../store/store.ts';
import { readTree, removeTree, type Tree, walk } from './tree.ts';

interface Placement {
  /** Absolute. */
  target: string;
  tree: Tree;
}

/** Rolls back one change. */
type Undo = () => void;

function makeParents(target: string, journal: Undo[]): void {
  const missing = [...ancestors(path.dirname(target))].filter((folder) => !statOf(folder, false));
  for (const folder of missing.reverse()) {
    if (fs.mkdirSync(folder, { recursive: true })) journal.push(() => fs.rmdirSync(folder));
  }
}

async function stage(store: Store, tree: Tree, root: string, signal: AbortSignal): Promise<void> {
  for (const entry of tree) {
    signal.throwIfAborted();
    const file = root + entry.name;
    if (entry.kind === 'folder') fs.mkdirSync(file, 0o700);
    else if (entry.kind === 'link') fs.symlinkSync(entry.target, file);
    else await copyOut(store, { digest: entry.digest }, file);
  }
  // Last and innermost first, since a folder may be read-only.
  for (const entry of tree.toReversed()) if (entry.kind !== 'link') fs.chmodSync(root + entry.name, entry.mode & 0o777);
}

/** A folder that already has the stored content is left in place, so that its readers are not disturbed. */
function isInPlace({ target, tree }: Placement): boolean {
  return tree[0]?.kind === 'folder' && isDeepStrictEqual(readTree(target), tree);
}

export function wouldRemoveFiles({ target, tree }: Placement): boolean {
  const names = new Set(tree.map(({ name }) => name));
  return [...walk(target)].some(([name]) => !names.has(name));
}

/** Returns where the old output went, if there was one. */
function swap(staged: string, target: string, journal: Undo[]): string | undefined {
  const old = statOf(target, false);
  const aside = old && temporaryBeside(target);
  if (aside) {
    // Keep the old file as a hard link, so that one rename replaces it and the target is never absent.
    if (!old.isFile() || !tryLink(target, aside)) fs.renameSync(target, aside);
    journal.push(() => {
      fs.renameSync(aside, target);
      fs.rmSync(aside, { force: true });
    });
  }
  fs.renameSync(staged, target);
  journal.push(() => fs.renameSync(target, staged));
  return aside;
}

function tryLink(file: string, name: string): boolean {
  try {
    fs.linkSync(file, name);
    return true;
  } catch {
    return false;
  }
}

function tryEach(actions: Undo[]): void {
  for (const action of actions) {
    try {
      action();
    } catch {
      // Best effort: go on with the remaining actions.
    }
  }
}

/**
 * Each output is staged beside its target and then renamed into place. Any failure rolls back to the old outputs. The
 * trees must have passed `staysInside`.
 */
export async function restoreOutputs(store: Store, placements: Placement[], signal: AbortSignal): Promise<void> {
  for (const { target, tree } of placements) {
    // A real run would write through a link, or fail on a file where it expects a folder, so restoring would differ.
    const old = statOf(target, false);
    const kind = old?.isDirectory() ? 'folder' : old?.isSymbolicLink() ? 'link' : old?.isFile() ? 'file' : 'other';
    if (old && kind !== tree[0]?.kind) throw new Bypass('another kind of file is in the place of an output', target);
  }
  const inPlace = placements.filter(isInPlace);
  const journal: Undo[] = [];
  let replaced: string[];
  try {
    const staged: [string, string][] = [];
    for (const { target, tree } of placements.filter((placement) => !inPlace.includes(placement))) {
      makeParents(target, journal);
      const temporary = temporaryBeside(target);
      journal.push(() => removeTree(temporary));
      await stage(store, tree, temporary, signal);
      staged.push([temporary, target]);
    }
    // Build tools compare dates, so a hit has to look as fresh as a run.
    const now = new Date();
    for (const { target, tree } of inPlace) {
      for (const entry of tree) {
        fs.lutimesSync(target + entry.name, now, now);
        if (entry.kind === 'file') store.touch(entry.digest);
      }
    }
    replaced = staged.flatMap(([temporary, target]) => swap(temporary, target, journal) ?? []);
  } catch (error) {
    tryEach(journal.reverse());
    throw error;
  }
  tryEach(replaced.map((old) => () => removeTree(old)));
}
