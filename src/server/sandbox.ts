// A server must not outlive the sandbox or container that it was started in. native/client/sandbox.c has the client's half.
import fs from 'node:fs';
import { listIfPresent, statOf } from '../base/files.ts';
import { firstMountId, namespacesOf, readProc, runningProcess, statFields } from '../base/processes.ts';

export const SERVER_TITLE = 'kiln server';
export const WORKER_TITLE = 'kiln worker';

/** PROC_PID_INIT_INO in the kernel. */
const INITIAL_PID_NAMESPACE = 0xeffffffc;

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

/**
 * Whether the kernel may kill this server as soon as the build of process `client` ends. It does so in a container, when
 * the first process exits. A container lasts if it has been booted, or if a user has opened a terminal in it.
 */
export function mayEndWithBuild(client: number): boolean {
  if (statOf('/proc/self/ns/pid')?.ino === INITIAL_PID_NAMESPACE) return false;
  const [session = 0, terminal = 0] = statFields(client).slice(3, 5).map(Number);
  return runningProcess(1)?.name !== 'systemd' && !(terminal !== 0 && session > 1);
}

/** A server got a second request, so the sandbox that the C client last noted was not for one call. */
export function forgetLastSandbox(store: string): void {
  fs.rm(`${store}/last-sandbox`, () => {});
}
