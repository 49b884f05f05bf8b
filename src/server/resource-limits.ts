// This process's resource limits, as far as they bear on a server. native/address.h has the same figures.
import fs from 'node:fs';

/** Rows of /proc/self/limits, which are the RLIMIT_ numbers. */
const [CPU, FSIZE, DATA, STACK, NPROC, NOFILE, AS] = [0, 1, 2, 3, 6, 7, 9];

/** The soft limits that bind the server's own work, and the least that it needs of each. */
const SERVER_NEEDS = new Map([
  [CPU, 60],
  [FSIZE, 256 << 20],
  [DATA, 2 ** 31],
  [NPROC, 512],
  [AS, 3 * 2 ** 30],
]);
const MIN_STACK_BYTES = 2 << 20;
/** Of the hard limit, to which Node raises the soft one. */
const MIN_OPEN_FILES = 256;

function readLimits(): { soft: string; hard: string }[] {
  const rows = fs.readFileSync('/proc/self/limits', 'latin1').matchAll(/ (\d+|unlimited) +(\d+|unlimited) /g);
  return [...rows].map(([, soft = '', hard = '']) => ({ soft, hard }));
}

const isBelow = (limit: string | undefined, least: number): boolean => limit !== 'unlimited' && Number(limit) < least;

export function limitsAllowServer(): boolean {
  const limits = readLimits();
  return !(
    [...SERVER_NEEDS].some(([resource, least]) => isBelow(limits[resource]?.soft, least)) ||
    isBelow(limits[STACK]?.soft, MIN_STACK_BYTES) ||
    isBelow(limits[NOFILE]?.hard, MIN_OPEN_FILES)
  );
}

/** What callers of one server agree on. make and Node change other soft limits, so the tracer sets those for each step. */
export function sharedLimits(): string {
  return readLimits()
    .map(({ soft, hard }, resource) => (SERVER_NEEDS.has(resource) ? `${soft} ${hard} ` : `${hard} `))
    .join('');
}
