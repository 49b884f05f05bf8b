// The processes that a lane has started. A server leaves its parent, so they are known by an inherited variable.
import fs from 'node:fs';

export const MARK = 'FAULT_LANE';

function read(pid, name) {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, 'latin1');
  } catch {
    return '';
  }
}

export function describe(pid) {
  const stat = read(pid, 'stat');
  const [state, parent] = stat.slice(stat.lastIndexOf(') ') + 2).split(' ');
  const command = read(pid, 'cmdline').replaceAll('\0', ' ').trim();
  const [isServer, isWorker] = [/^kiln server|\/server\.js$/, /^kiln worker|\/worker\.js /].map((it) =>
    it.test(command),
  );
  return { pid, parent: Number(parent), state, command, isServer, isWorker };
}

export function below(all, pid) {
  return all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...below(all, child.pid)]);
}

export function processesOf(lane) {
  const all = fs
    .readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((name) => describe(Number(name)))
    .filter(({ state }) => state && state !== 'Z');
  const marked = all.filter(({ pid }) => read(pid, 'environ').includes(`${MARK}=${lane}\0`));
  return [...new Set(marked.flatMap((found) => [found, ...below(all, found.pid)]))];
}

/** False when the process had already ended. */
export function signal(pid, name) {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}
