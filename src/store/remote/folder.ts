// A shared cache in a folder that many machines mount. It needs only what NFS guarantees: a file is written under a
// unique name, flushed, then renamed within its folder. There are no locks, and nothing is changed in place.
import { constants } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import pLimit from 'p-limit';
import { errorCode } from '../../base/errors.ts';
import { temporaryName } from '../../base/temporary.ts';
import { type Backend, Fault, type Payload, piecesIn, type Sink, type Watch } from './backend.ts';
import { type Location, prefixOf } from './location.ts';

const PIECE_BYTES = 1 << 20;
const TOUCH_AFTER_MS = 3_600_000;

/**
 * Serial queues of file system calls. A call on a hung mount never returns, and holds one of the four threads in
 * libuv's pool. With one queue for reads and one for writes, two threads are always left for the build itself.
 */
const reading = pLimit(1);
const writing = pLimit(1);

/** On NFS, a file that another machine has just replaced or removed is "stale". */
function absent(error: unknown): undefined {
  if (!/^(ENOENT|ESTALE)$/.test(errorCode(error) ?? '')) throw error;
  return undefined;
}

export class FolderBackend implements Backend {
  readonly #root: string;

  constructor(private readonly location: Location) {
    this.#root = path.resolve(location.path);
  }

  async get(name: string, sink: Sink, watch: Watch): Promise<boolean> {
    const file = this.#fileOf(name);
    const handle = await reading(() => fs.open(file, constants.O_RDONLY | constants.O_NONBLOCK)).catch(absent);
    if (!handle) {
      // The folder itself is made on the first upload. Without its parent, the share is not mounted.
      await reading(() => fs.stat(path.dirname(this.#root)));
      return false;
    }
    try {
      const stats = await reading(() => handle.stat());
      if (!stats.isFile()) throw new Fault('damaged', `${file} is not a regular file`);
      for (let at = 0; at < stats.size; ) {
        watch.signal.throwIfAborted();
        const piece = Buffer.allocUnsafe(Math.min(PIECE_BYTES, stats.size - at));
        const { bytesRead = 0 } = (await reading(() => handle.read(piece, 0, piece.length, at)).catch(absent)) ?? {};
        if (bytesRead === 0) return false;
        watch.moved(bytesRead);
        sink(piece.subarray(0, bytesRead));
        at += bytesRead;
      }
      this.#touch(file, stats.mtimeMs);
      return true;
    } finally {
      reading(() => handle.close()).catch(() => {});
    }
  }

  async has(name: string): Promise<boolean> {
    const file = this.#fileOf(name);
    const stats = await writing(() => fs.stat(file)).catch(absent);
    if (stats) this.#touch(file, stats.mtimeMs);
    return stats?.isFile() ?? false;
  }

  async put(name: string, payload: Payload, watch: Watch): Promise<void> {
    const file = this.#fileOf(name);
    const mode = await this.#makeFolder(path.dirname(file));
    const temporary = `${path.dirname(file)}/${temporaryName()}`;
    const handle = await writing(() => fs.open(temporary, 'wx'));
    try {
      try {
        await writing(() => handle.chmod(mode & 0o666)).catch(() => {});
        for (const piece of piecesIn(payload, PIECE_BYTES)) {
          await writing(() => handle.writeFile(piece));
          watch.signal.throwIfAborted();
          watch.moved(piece.length);
        }
        // NFS reports a full disk only here.
        await writing(() => handle.datasync());
      } finally {
        await writing(() => handle.close());
      }
      await writing(() => fs.rename(temporary, file));
    } catch (error) {
      await writing(() => fs.rm(temporary, { force: true }));
      throw error;
    }
  }

  close(): void {
    // Node joins its pool threads before it exits, which never ends if one is blocked on a hung mount.
    process.once('exit', () => {
      if (reading.activeCount + writing.activeCount > 0) process.kill(process.pid, 'SIGKILL');
    });
  }

  #fileOf(name: string): string {
    return `${this.#root}/${prefixOf(this.location)}${name}`;
  }

  /**
   * Returns the folder's mode. New folders copy their parent's, so that one user's umask does not shut out the team.
   */
  async #makeFolder(folder: string): Promise<number> {
    const stats = await writing(() => fs.stat(folder)).catch(absent);
    if (stats) return stats.mode;
    const mode = folder === this.#root ? undefined : await this.#makeFolder(path.dirname(folder));
    try {
      await writing(() => fs.mkdir(folder));
      // Not the sticky bit: users must be able to replace each other's entries.
      if (mode) await writing(() => fs.chmod(folder, mode & 0o2777)).catch(() => {});
    } catch (error) {
      if (errorCode(error) !== 'EEXIST') throw error;
    }
    return mode ?? (await writing(() => fs.stat(folder))).mode;
  }

  /** Refreshes the modification time, so that the folder's administrator can evict by age. */
  #touch(file: string, modifiedAt: number): void {
    if (this.location.options.readonly || Date.now() - modifiedAt < TOUCH_AFTER_MS) return;
    writing(() => fs.utimes(file, new Date(), new Date())).catch(() => {});
  }
}
