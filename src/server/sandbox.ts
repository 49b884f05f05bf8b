// A server must not outlive the sandbox or container that it was started in. native/sandbox.h has the client's half.
import fs from 'node:fs';
import { listIfPresent } from '../base/files.ts';
import { namespacesOf, readProc, runningProcess } from '../base/processes.ts';

export const SERVER_TITLE = 'kiln server';

function isNeighbour(pid: number): boolean {
  const name = pid === process.pid ? undefined : runningProcess(pid)?.name;
  if (name === undefined || name === SERVER_TITLE) return false;
  const theirs = namespacesOf(pid);
  if (theirs) return theirs === namespacesOf('self');
  // Anyone may read these. A mount's id, which comes first, belongs to one namespace.
  return ['mountinfo', 'uid_map'].every(
    (file) => readProc(pid, file).slice(0, 31) === readProc('self', file).slice(0, 31),
  );
}

let neighbour: number | undefined;

/** Whether these namespaces hold no other process that could call Kiln. */
export function isAloneInNamespaces(): boolean {
  if (neighbour === undefined || !isNeighbour(neighbour))
    neighbour = listIfPresent('/proc').map(Number).filter(Boolean).find(isNeighbour);
  return neighbour === undefined;
}

/** A server got a second request, so the sandbox that the C client last noted was not for one call. */
export function forgetLastSandbox(store: string): void {
  fs.rm(`${store}/last-sandbox`, () => {});
}
