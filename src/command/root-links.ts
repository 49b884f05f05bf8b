// Links in a build folder to the roots that lie elsewhere, so that a relative path to one of those is the same in
// every checkout. Only KILN_RELATIVE_PATHS makes them.
import fs from 'node:fs';
import { statOf, temporaryBeside } from '../base/files.ts';

export const ROOT_LINKS = { B: '.src', E: '.build-env' } as const;
type LinkedRoot = keyof typeof ROOT_LINKS;

export function linkedRoot(build: string, name: LinkedRoot): string | undefined {
  const link = `${build}/${ROOT_LINKS[name]}`;
  return statOf(link, false)?.isSymbolicLink() ? fs.readlinkSync(link) : undefined;
}

/** False if the name is taken or the folder cannot be written. Only a link that leads nowhere is replaced. */
export function linkRoot(build: string, name: LinkedRoot, root: string): boolean {
  const link = `${build}/${ROOT_LINKS[name]}`;
  const target = linkedRoot(build, name);
  if (target === root) return true;
  if (statOf(link) || !statOf(root)) return false;
  const fresh = temporaryBeside(link);
  try {
    fs.symlinkSync(root, fresh);
    fs.renameSync(fresh, link);
    return true;
  } catch {
    return false;
  }
}
