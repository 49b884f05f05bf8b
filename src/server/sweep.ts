// Removes what killed processes have left: the files on their lists (base/temporary.ts), and their sockets.
import fs from 'node:fs';
import path from 'node:path';
import { errorCode } from '../base/errors.ts';
import { listIfPresent, statOf } from '../base/files.ts';
import { runningProcess } from '../base/processes.ts';
import { LIST_NAME, ownNamespaces } from '../base/temporary.ts';

const DAY_MS = 86_400_000;
const TEMPORARY = /\/\.?kiln-[^/]+$/;
/** A socket, or the lock of one that is being started. */
const OF_A_SERVER = /^[0-9a-f]{16}([-.]|$)/;

const isOld = (file: string): boolean => Math.abs(Date.now() - (statOf(file, false)?.mtimeMs ?? Date.now())) > DAY_MS;

/** A socket has two names: a temporary one, and the one that clients call, unless a new server has taken that. */
function removeOtherNames(file: string): void {
  const stats = statOf(file, false);
  if (!stats?.isSocket()) return;
  const neighbours = listIfPresent(path.dirname(file)).map((name) => `${path.dirname(file)}/${name}`);
  for (const other of neighbours) if (statOf(other, false)?.ino === stats.ino) fs.rmSync(other, { force: true });
}

async function sweepList(list: string, [, namespaces, pid, startedAt]: RegExpExecArray): Promise<void> {
  // Of a process in another container only the age of its list can tell.
  const ended =
    namespaces === ownNamespaces() ? runningProcess(Number(pid))?.startedAt !== Number(startedAt) : isOld(list);
  if (!ended) return;
  const files = (await fs.promises.readFile(list, 'utf8')).split('\0').slice(0, -1);
  let failed = false;
  for (const file of files.filter((name) => TEMPORARY.test(name))) {
    removeOtherNames(file);
    // Its compilers may take a moment longer to die, and write until then.
    await fs.promises.rm(file, { recursive: true, force: true }).catch((error) => {
      failed ||= errorCode(error) === 'ENOTEMPTY';
    });
  }
  if (!failed) fs.rmSync(list, { force: true });
}

/** `folder` is the user's private one. Never fails. */
export async function sweep(folder: string): Promise<void> {
  for (const name of listIfPresent(folder)) {
    const file = `${folder}/${name}`;
    const owner = LIST_NAME.exec(name);
    try {
      if (owner) await sweepList(file, owner);
      else if (OF_A_SERVER.test(name) && statOf(file, false)?.nlink === 1 && isOld(file)) fs.rmSync(file);
    } catch {
      // Another server got there first.
    }
  }
}
