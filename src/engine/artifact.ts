// Files that pass between steps, and out to the user.
import fs from 'node:fs';
import { type Digest, isDigest } from '../base/digest.ts';
import { statOf, temporaryBeside } from '../base/files.ts';
import type { Store } from '../store/store.ts';
import { digestOfFile } from '../toolchain/content-id.ts';
import { Bypass, Redo } from './bypass.ts';

export interface Artifact {
  digest: Digest;
  executable?: boolean;
  /** Where the content is, while it is not only in the store. */
  file?: string;
}

export function artifactOf(file: string): Artifact {
  return { digest: digestOfFile(file), file, ...(fs.statSync(file).mode & 0o100 ? { executable: true } : {}) };
}

/** The part of an artifact that means something in a later request. */
export function stored({ file: _, ...artifact }: Artifact): Artifact {
  return artifact;
}

/** An artifact from elsewhere must not point at a file on this machine. */
export function isStored(artifact: Artifact): boolean {
  return isDigest(artifact.digest) && !('file' in artifact);
}

/** Writes the content to a new file. */
export async function copyOut(store: Store, artifact: Artifact, target: string): Promise<void> {
  if (artifact.file) return fs.promises.copyFile(artifact.file, target, fs.constants.COPYFILE_FICLONE);
  const descriptor = fs.openSync(target, 'wx');
  try {
    if (!(await store.read(artifact.digest, (piece) => fs.writeFileSync(descriptor, piece)))) throw new Redo(false);
  } finally {
    fs.closeSync(descriptor);
  }
}

export interface Output {
  /** Absolute. */
  path: string;
  content: Artifact | Buffer;
}

/** Makes all the outputs appear, each whole and dated now, or leaves the old ones as they were. None is ever half there. */
export async function publish(store: Store, outputs: readonly Output[], umask: number): Promise<void> {
  const staged: [temporary: string, target: string][] = [];
  const replaces = new Set<string>();
  try {
    for (const { path, content } of outputs) {
      // Renaming over a link or a device would replace it, where compilers differ in what they do.
      const old = statOf(path, false);
      if (old?.isFile() === false) throw new Bypass('the output is not a regular file', path);
      if (old) replaces.add(path);
      const temporary = temporaryBeside(path);
      staged.push([temporary, path]);
      if (Buffer.isBuffer(content)) fs.writeFileSync(temporary, content, { flag: 'wx' });
      else await copyOut(store, content, temporary);
      fs.chmodSync(temporary, (!Buffer.isBuffer(content) && content.executable ? 0o777 : 0o666) & ~umask);
    }
    for (const [temporary, target] of staged) {
      // Renaming over a file makes ext4 write the new one out first, which takes longer than a whole hit.
      if (replaces.has(target)) fs.rmSync(target, { force: true });
      fs.renameSync(temporary, target);
    }
  } catch (error) {
    for (const [temporary] of staged) fs.rmSync(temporary, { force: true });
    throw error;
  }
}
