// Tells a program that waits, as for a licence, a lock or a file server, from one that works or is short of a core.
import { processTree } from './machine.ts';
import { statFields, threadStates } from './processes.ts';

/** Call `SleepWatch.look` this often. */
export const LOOK_MS = 200;
/** Work that waits for an identical job's result goes on alone once that job has slept this long. */
export const LONG_SLEEP_MS = 5000;

const LOOKS_KEPT = 6;
/** A program that polls uses some CPU time too. */
const POLLING_SHARE = 0.5;

interface Look {
  at: number;
  cpuMs: number;
  wantsCore: boolean;
}

function lookAt(leader: number): Look {
  const tree = processTree(leader);
  const ticks = tree.flatMap((pid) => statFields(pid).slice(11, 15)).reduce((sum, field) => sum + Number(field), 0);
  return { at: performance.now(), cpuMs: ticks * 10, wantsCore: tree.some((pid) => threadStates(pid).includes('R')) };
}

/** Watches a process and its descendants. */
export class SleepWatch {
  /** They have made little use of a core for the last second. */
  isAsleep = false;
  #sleptMs = 0;
  readonly #looks: Look[] = [];

  constructor(private readonly leader: number) {}

  get sleepsLong(): boolean {
    return this.isAsleep && this.#sleptMs >= LONG_SLEEP_MS;
  }

  look(): void {
    const looks = this.#looks;
    const latest = lookAt(this.leader);
    if (looks.push(latest) > LOOKS_KEPT) looks.shift();
    const [first = latest] = looks;
    this.isAsleep =
      looks.length === LOOKS_KEPT &&
      latest.cpuMs - first.cpuMs < POLLING_SHARE * (latest.at - first.at) &&
      looks.filter(({ wantsCore }) => wantsCore).length < LOOKS_KEPT / 2;
    if (this.isAsleep) this.#sleptMs += LOOK_MS;
  }
}
