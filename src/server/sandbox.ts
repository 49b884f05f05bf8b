// A server must not outlive the sandbox or container that it was started in. native/sandbox.h has the client's half.
import fs from 'node:fs';
import { listIfPresent } from '../base/files.ts';
import { firstMountId, namespacesOf, readProc, runningProcess } from '../base/processes.ts';

export const SERVER_TITLE = 'kiln server';
export const WORKER_TITLE = 'kiln worker';

/** A sandbox's first process, such as bubblewrap's, may adopt the server and then wait for it to exit. */
function waitsOnlyForServers(pid: number): boolean {
  if (pid !== process.ppid || readProc(pid, 'wchan') !== 'do_wait') return false;
  const children = readProc(pid, `task/${pid}/children`).match(/\d+/g);
  return children?.every((child) => runningProcess(Number(child))?.name === SERVER_TITLE) ?? false;
}

function couldCall(pid: number): boolean {
  const name = runningProcess(pid)?.name;
  if (name === undefined || name === SERVER_TITLE || name === WORKER_TITLE) return false;
  // A worker's own children start its steps.
  if (runningProcess(runningProcess(pid)?.parent ?? 0)?.name === WORKER_TITLE) return false;
  // Another user's namespaces cannot be read, but anyone may read the files below.
  const theirs = namespacesOf(pid);
  return (
    (!theirs || theirs === namespacesOf('self')) &&
    ['cgroup', 'uid_map'].every((file) => readProc(pid, file) === readProc('self', file)) &&
    firstMountId(pid) === firstMountId('self') &&
    !waitsOnlyForServers(pid)
  );
}

let lastFound: number | undefined;

/** Whether no process is left in this server's namespaces, root folder and cgroup that could start a compile. */
export function hasNoPossibleCaller(): boolean {
  if (lastFound === undefined || !couldCall(lastFound))
    lastFound = listIfPresent('/proc').map(Number).filter(Boolean).find(couldCall);
  return lastFound === undefined;
}

/** A server got a second request, so the sandbox that the C client last noted was not for one call. */
export function forgetLastSandbox(store: string): void {
  fs.rm(`${store}/last-sandbox`, () => {});
}
