// Repeats a run's effect on its outputs: all of it, or none.
import fs from 'node:fs';
import path from 'node:path';
import { ancestors, statOf, under } from '../base/files.ts';
import { type Replacement, replaceTogether, tryEach } from '../base/replace.ts';
import { copyOut } from '../engine/artifact.ts';
import { digestOfFile } from '../inputs/content-id.ts';
import type { Store } from '../store/store.ts';
import { type Effect, type Entry, isInPlainOutput } from './effect.ts';

function makeParents(target: string, { onFailure }: Replacement): void {
  const missing = [...ancestors(path.dirname(target))].filter((folder) => !statOf(folder, false));
  for (const folder of missing.reverse()) {
    if (fs.mkdirSync(folder, { recursive: true })) onFailure(() => fs.rmdirSync(folder));
  }
}

/** The first entry goes to `root`, and the others lie under it. */
async function stage(store: Store, entries: Entry[], root: string, signal: AbortSignal): Promise<void> {
  const placeOf = ({ name }: Entry): string => root + name.slice(entries[0]?.name.length);
  for (const entry of entries) {
    signal.throwIfAborted();
    if (entry.kind === 'folder') fs.mkdirSync(placeOf(entry), 0o700);
    else if (entry.kind === 'link') fs.symlinkSync(entry.target, placeOf(entry));
    else await copyOut(store, { digest: entry.digest }, placeOf(entry));
  }
  // Last and innermost first, since a folder may be read-only.
  for (const entry of entries.toReversed()) if (entry.kind !== 'link') fs.chmodSync(placeOf(entry), entry.mode & 0o777);
}

function removalsOf({ removed }: Effect): (name: string) => boolean {
  const names = new Set(removed.map(({ name }) => name));
  return (name) => names.size > 0 && [...ancestors(name)].some((above) => names.has(above));
}

/** Says why the command would not have this effect on what is in its outputs' places now, if so. */
export function obstacleTo(effect: Effect, cwd: string, outputs: readonly string[]): string | undefined {
  const isRemoved = removalsOf(effect);
  const statsOf = (name: string): fs.Stats | undefined => statOf(under(cwd, name), false);
  // A real run would write through a link, or fail on a file where it expects a folder.
  const isBehindLink = (name: string): boolean =>
    [...ancestors(path.dirname(name))].some(
      (above) => isInPlainOutput(outputs, above) && !isRemoved(above) && statsOf(above)?.isDirectory() === false,
    );
  const otherKind = 'another kind of file is in the place of an output';
  for (const { name, recursive } of effect.removed)
    if (isBehindLink(name) || (!recursive && statsOf(name)?.isDirectory())) return otherKind;
  for (const entry of effect.written) {
    if (isBehindLink(entry.name)) return otherKind;
    const [file, old] = [under(cwd, entry.name), statsOf(entry.name)];
    if (!old || isRemoved(entry.name)) continue;
    if (entry.kind !== (old.isDirectory() ? 'folder' : old.isSymbolicLink() ? 'link' : old.isFile() && 'file'))
      return otherKind;
    const differs = (): boolean =>
      entry.kind === 'link'
        ? fs.readlinkSync(file) !== entry.target
        : entry.kind === 'file' && digestOfFile(file) !== entry.digest;
    if (entry.onlyIfNew && differs()) return 'restoring it would replace a file that the command may leave alone';
  }
  return undefined;
}

/** Groups the entries into what one rename puts in place: a file, or a new folder with all that is in it. */
function placementsOf(effect: Effect, cwd: string): { placements: Entry[][]; keptFolders: Entry[] } {
  const isRemoved = removalsOf(effect);
  const groups = new Map<string, Entry[]>();
  const [placements, keptFolders]: [Entry[][], Entry[]] = [[], []];
  for (const entry of effect.written) {
    const group = groups.get(path.dirname(entry.name)) ?? [];
    if (group.length === 0 && entry.kind === 'folder' && !isRemoved(entry.name) && statOf(under(cwd, entry.name))) {
      keptFolders.push(entry);
      continue;
    }
    if (group.push(entry) === 1) placements.push(group);
    if (entry.kind === 'folder') groups.set(entry.name, group);
  }
  return { placements, keptFolders };
}

/**
 * Each file or new folder is staged beside its place and then renamed. Any failure rolls back to the old outputs. The
 * effect must have passed `staysWithin` and `obstacleTo`.
 */
export async function applyEffect(store: Store, effect: Effect, cwd: string, signal: AbortSignal): Promise<void> {
  const { placements, keptFolders } = placementsOf(effect, cwd);
  await replaceTogether(async (replacement) => {
    const targets = placements.map(([first]) => under(cwd, first?.name ?? ''));
    const replaced = new Set(targets);
    for (const target of effect.removed.map(({ name }) => under(cwd, name)).sort())
      if (![...ancestors(target)].some((above) => replaced.has(above))) replacement.remove(target);
    for (const [at, entries] of placements.entries()) {
      const [target = '', first] = [targets[at], entries[0]];
      makeParents(target, replacement);
      const temporary = replacement.stage(target);
      await stage(store, entries, temporary, signal);
      const kept = first?.kind === 'file' && first.modeIs === 'initial' ? statOf(target, false) : undefined;
      if (kept) fs.chmodSync(temporary, kept.mode & 0o777);
    }
  });
  // Build tools compare dates, so a hit has to look as fresh as a run.
  const now = new Date();
  const refresh = (entry: Entry): void => {
    fs.utimesSync(under(cwd, entry.name), now, now);
    if (entry.kind === 'folder' && entry.modeIs !== 'initial') fs.chmodSync(under(cwd, entry.name), entry.mode & 0o777);
  };
  tryEach(keptFolders.reverse().map((entry) => () => refresh(entry)));
}
