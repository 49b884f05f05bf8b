// Watching servers and their steps from outside.
import fs from 'node:fs';
import { onTestFinished } from 'vitest';
import { readProc, runningProcess } from '../../src/base/processes.ts';

function processesOf(p, title) {
  const matches = (pid) =>
    runningProcess(pid)?.name === title && readProc(pid, 'environ').includes(`KILN_DIR=${p.store}\0`);
  return fs.readdirSync('/proc').map(Number).filter(Boolean).filter(matches);
}

/** The pids of the servers on a project's store, and of their workers. */
export const serversOf = (p) => processesOf(p, 'kiln server');
export const workersOf = (p) => processesOf(p, 'kiln worker');

/** Writes `bin/as`, an assembler that records its pid and then waits for `open`. A `busy` one keeps its core meanwhile. */
export function gated(p, { busy = false } = {}) {
  const gate = fs.mkdtempSync('/dev/shm/kiln-gate-');
  p.write({
    'bin/as': `#!/bin/sh\ntouch ${gate}/$$ 2>/dev/null\nwhile [ -d ${gate}/ ]; do ${busy ? ':' : 'sleep 0.1'}; done\nexec /usr/bin/as "$@"\n`,
  });
  const open = () => fs.rmSync(gate, { recursive: true, force: true });
  onTestFinished(open);
  return { waiting: () => fs.readdirSync(gate), open };
}
