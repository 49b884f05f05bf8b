// An output, file or folder, as plain data.
import fs from 'node:fs';
import path from 'node:path';
import { type Digest, isDigest } from '../base/digest.ts';
import { statOf } from '../base/files.ts';
import { Bypass } from '../engine/bypass.ts';
import { digestOfFile } from '../inputs/content-id.ts';

/** `name` is empty for the output itself, else it starts with a slash: add it to the output's path. */
type Entry =
  | { name: string; kind: 'file'; mode: number; digest: Digest }
  | { name: string; kind: 'folder'; mode: number }
  | { name: string; kind: 'link'; target: string };

/** Each folder comes before what is in it. */
export type Tree = Entry[];

/** Links are not followed. */
export function* walk(root: string, name = ''): Generator<[name: string, stats: fs.Stats]> {
  const stats = statOf(root + name, false);
  if (!stats && name) throw new Bypass('an output vanished or has a name that is not UTF-8', root + name);
  if (!stats) return;
  yield [name, stats];
  if (!stats.isDirectory()) return;
  for (const child of fs.readdirSync(root + name).sort()) yield* walk(root, `${name}/${child}`);
}

export function readTree(root: string): Tree {
  return Array.from(walk(root), ([name, stats]): Entry => {
    const mode = stats.mode & 0o777;
    if (stats.isDirectory()) return { name, kind: 'folder', mode };
    if (stats.isSymbolicLink()) return { name, kind: 'link', target: fs.readlinkSync(root + name) };
    if (!stats.isFile()) throw new Bypass('an output is a pipe, socket or device', root + name);
    return { name, kind: 'file', mode, digest: digestOfFile(root + name) };
  });
}

/**
 * Whether writing the entries in order stays inside the output. A result may come from a shared
 * cache, so each name has to be new and lie directly in a folder that the tree itself made.
 */
export function staysInside(tree: Tree): boolean {
  const folders = new Set<string>();
  const seen = new Set<string>();
  const placed = (name: string): boolean => {
    const slash = name.lastIndexOf('/');
    return slash >= 0 && folders.has(name.slice(0, slash)) && !['', '.', '..'].includes(name.slice(slash + 1));
  };
  for (const entry of tree) {
    const { name, kind } = entry;
    if (seen.has(name) || (seen.size === 0 ? name !== '' : !placed(name))) return false;
    if (entry.kind === 'file' && !isDigest(entry.digest)) return false;
    seen.add(name);
    if (kind === 'folder') folders.add(name);
  }
  return tree.length > 0;
}

/** Also removes folders that were made read-only. */
export function removeTree(root: string): void {
  try {
    fs.rmSync(root, { recursive: true, force: true });
  } catch {
    for (const [name, stats] of walk(root)) if (stats.isDirectory()) fs.chmodSync(root + name, 0o700);
    fs.rmSync(root, { recursive: true, force: true });
  }
}

/** The paths that are not inside another of them. A nested output is stored as part of the outer one. */
export function outermost(names: readonly string[]): string[] {
  const all = new Set(names);
  const held = (name: string): boolean => {
    const parent = path.dirname(name);
    return parent !== name && path.basename(name) !== '..' && (all.has(parent) || held(parent));
  };
  return names.filter((name) => !held(name));
}
