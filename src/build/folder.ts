// The folder of intermediate files.
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { digestOf } from '../base/digest.ts';
import { readIfPresent, writeAtomically } from '../base/files.ts';
import { discardIfMoved } from './cmake.ts';
import { PARTS, type Plan } from './model.ts';

export const DEFAULT_FOLDER = '.kiln-build';

/** Leaves the file, and so its date, alone when it already holds the text. */
export function writeIfChanged(file: string, text: string): void {
  if (readIfPresent(file)?.toString() !== text) writeAtomically(file, text);
}

export function prepareFolder({ root, folder, generated, products }: Plan): void {
  fs.mkdirSync(`${folder}/${PARTS}`, { recursive: true });
  // A folder that the user named may hold files of theirs.
  if (path.basename(folder) === DEFAULT_FOLDER) writeIfChanged(`${folder}/.gitignore`, '*\n');
  for (const [file, text] of generated) writeIfChanged(path.resolve(root, file), text);
  for (const { action } of products.flatMap(({ units }) => units)) {
    if (action.kind === 'cmake') discardIfMoved(path.resolve(root, action.output));
  }
}

/**
 * Two builds in one folder take turns. The lock is a name in Linux's abstract socket space,
 * which the kernel frees however its holder ends. Returns the function that releases it.
 */
export async function lockFolder(folder: string, signal: AbortSignal, onWait: () => void): Promise<() => void> {
  for (let attempt = 0; ; attempt++) {
    const lock = net.createServer((socket) => socket.destroy()).unref();
    const error = await new Promise<NodeJS.ErrnoException | undefined>((resolve) =>
      lock.once('error', resolve).listen(`\0kiln-build-${digestOf(folder)}`, () => resolve(undefined)),
    );
    // Where sockets are forbidden, the build goes ahead unguarded.
    if (error?.code !== 'EADDRINUSE') return () => void lock.close();
    if (attempt === 0) onWait();
    await sleep(50);
    signal.throwIfAborted();
  }
}
