// Files that pass between steps, and out to the user.
import fs from 'node:fs';
import { type Digest, isDigest } from '../base/digest.ts';
import { statOf } from '../base/files.ts';
import { replaceTogether } from '../base/replace.ts';
import { digestOfFile } from '../inputs/content-id.ts';
import type { FileCache } from '../inputs/file-cache.ts';
import type { Store } from '../store/store.ts';
import { Bypass, Restart } from './bypass.ts';

export interface Artifact {
  digest: Digest;
  executable?: boolean;
  /** Where the content is, while it is not only in the store. */
  file?: string;
}

export function artifactOf(file: string): Artifact {
  return { digest: digestOfFile(file), file, ...(fs.statSync(file).mode & 0o100 ? { executable: true } : {}) };
}

/** The artifact without its temporary path, as it is stored. */
export function stored({ file: _, ...artifact }: Artifact): Artifact {
  return artifact;
}

/** An artifact from elsewhere must not point at a file on this machine. */
export function isStored(artifact: Artifact): boolean {
  return isDigest(artifact.digest) && !('file' in artifact);
}

/** Whether the file has the artifact's content. It costs one `stat` for as long as the file stays as it is. */
export function isOnDisk(files: FileCache, file: string, { digest, executable }: Artifact): boolean {
  return files.content(file) === digest + (executable ? 'x' : '');
}

/** Writes the content to a new file. */
export async function copyOut(store: Store, artifact: Artifact, target: string): Promise<void> {
  if (artifact.file) return fs.promises.copyFile(artifact.file, target, fs.constants.COPYFILE_FICLONE);
  const descriptor = fs.openSync(target, 'wx');
  try {
    if (!(await store.read(artifact.digest, (piece) => fs.writeFileSync(descriptor, piece)))) throw new Restart(false);
  } finally {
    fs.closeSync(descriptor);
  }
}

export interface Output {
  /** Absolute. */
  path: string;
  content: Artifact | Buffer;
  /** For bytes. An artifact says so itself. */
  isExecutable?: boolean | undefined;
}

/** Makes all the outputs appear, each whole and dated now, or on an error leaves the old ones as they were. */
export function publish(store: Store, outputs: readonly Output[], umask: number): Promise<void> {
  return replaceTogether(async ({ stage }) => {
    for (const { path, content, isExecutable } of outputs) {
      // Renaming over a link or a device would replace it, where compilers differ in what they do.
      if (statOf(path, false)?.isFile() === false) throw new Bypass('the output is not a regular file', path);
      const staged = stage(path);
      if (Buffer.isBuffer(content)) fs.writeFileSync(staged, content, { flag: 'wx' });
      else await copyOut(store, content, staged);
      fs.chmodSync(staged, ((Buffer.isBuffer(content) ? isExecutable : content.executable) ? 0o777 : 0o666) & ~umask);
    }
  });
}
