// Where a result was made, as far as its debug information and line tables show that, and how it is moved from there.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { statOf, under } from '../base/files.ts';
import {
  asBytes,
  asText,
  type ByteString,
  bytesIn,
  type MaskedPath,
  type RootFolders,
  type RootName,
  Roots,
} from '../base/roots.ts';
import { check, type Move, type Stamp } from '../binary/rewrite/move.ts';
import { withoutProcSelf } from '../inputs/exempt.ts';
import type { Fact, InputResolver } from '../inputs/facts.ts';

/** A source, with the time and size that NVIDIA's line tables hold. */
export type FileStamp = [file: MaskedPath, ...Stamp];

/** It is stored with a whole result, in the place of its `mention` facts. */
export interface Placement {
  roots: RootFolders;
  /** The roots that the outputs may hold. */
  mentioned: RootName[];
  /** The sources that hold a root's path, so that their checksums differ between checkouts. */
  sources: MaskedPath[];
  stamps: FileStamp[];
}

/** ptxas writes zeros for a file that it does not find. */
function stampOf(cwd: string, file: string): Stamp {
  const stats = statOf(under(cwd, withoutProcSelf(file)));
  return stats ? [Math.floor(stats.mtimeMs / 1000), stats.size] : [0, 0];
}

export const hasMoved = ({ roots }: InputResolver, { roots: was, mentioned }: Placement): boolean =>
  mentioned.some((name) => roots.folder(name) !== was[name]);

export const isRestamped = ({ cwd, roots }: InputResolver, { stamps }: Placement): boolean =>
  stamps.some(([file, ...stamp]) => stampOf(cwd, roots.text.expand(file)).join() !== stamp.join());

/** The facts under which the outputs are right as they are. */
export const factsOfPlacement = ({ roots, mentioned, stamps }: Placement): Fact[] => [
  ...mentioned.map((name): Fact => ['mention', name as MaskedPath, roots[name] ?? '']),
  ...stamps.map(([file, seconds, size]): Fact => ['stamp', file, `${size} ${seconds}`]),
];

const md5 = (text: ByteString): string => createHash('md5').update(text, 'latin1').digest('hex');

/** From the roots `was` to the request's. `sources` have the same content in both, but for the roots. */
export function moveFrom(resolver: InputResolver, was: RootFolders, sources: readonly MaskedPath[] = []): Move {
  const [old, { roots, cwd }] = [new Roots(was), resolver];
  const checksums = sources.map((source): [string, string] => {
    const content = bytesIn(fs.readFileSync(resolver.locate(source)));
    return [md5(old.bytes.expand(roots.bytes.mask(content))), md5(content)];
  });
  return {
    folders: old.list
      .filter(([name, folder]) => roots.folder(name) !== folder)
      .map(([name, folder]) => [asBytes(folder), asBytes(roots.folder(name) ?? folder)]),
    path(file) {
      const moved = roots.bytes.expand(old.bytes.mask(file));
      check(!moved.includes('\0'), 'a path is in a root that this call lacks');
      return moved;
    },
    stamp: (file) => stampOf(cwd, asText(file as ByteString)),
    checksums: new Map(checksums),
  };
}
