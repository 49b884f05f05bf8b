// Walks outputs.
import fs from 'node:fs';
import path from 'node:path';
import { statOf } from '../base/files.ts';
import { Bypass } from '../engine/bypass.ts';

/** Each folder comes before what is in it. Links are not followed. A name is empty for `root`, else it starts with a slash. */
export function* walk(root: string, name = ''): Generator<[name: string, stats: fs.Stats]> {
  const stats = statOf(root + name, false);
  if (!stats && name) throw new Bypass('an output vanished or has a name that is not UTF-8', root + name);
  if (!stats) return;
  yield [name, stats];
  if (!stats.isDirectory()) return;
  for (const child of fs.readdirSync(root + name).sort()) yield* walk(root, `${name}/${child}`);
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
