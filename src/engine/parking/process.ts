// A tool under a parking library, as the worker that traces it sees it. native/parking.h has the protocol.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { stoppedBy } from '../../base/aborts.ts';
import { listIfPresent, statOf } from '../../base/files.ts';
import { readProc, signalIfRunning } from '../../base/processes.ts';
import type { ByteString } from '../../base/roots.ts';
import { type Finished, HERE } from '../../inputs/trace.ts';
import { type Launch, TracedProcess } from '../run-traced.ts';
import type { Parking } from '../step.ts';
import type { Parent } from './lender.ts';

const AT_INPUT = 1;

/** Whether a process stopped before its offset, for an input that it had not been given. */
export const awaitsInput = (history: Finished): boolean => history.status === AT_INPUT;

/** What a plain run would have reported for both parts. */
export function joined(first: Finished, second: Finished): Finished {
  const startsPrograms = second.programs.length > 0 ? ['a parked front end started a program'] : [];
  return {
    ...second,
    accesses: [...first.accesses, ...second.accesses],
    programs: first.programs,
    unknowns: [...first.unknowns, ...second.unknowns, ...startsPrograms],
    privatePaths: [...(first.privatePaths ?? []), ...(second.privatePaths ?? [])],
    stdout: (first.stdout + second.stdout) as ByteString,
    stderr: (first.stderr + second.stderr) as ByteString,
    cpuMs: first.cpuMs + second.cpuMs,
    tracerMs: (first.tracerMs ?? 0) + (second.tracerMs ?? 0),
    startedAt: first.startedAt,
  };
}

function setOutOfMemoryScore(pid: number, score: string): void {
  try {
    fs.writeFileSync(`/proc/${pid}/oom_score_adj`, score);
  } catch {
    // The process has ended, or its sandbox has no such file.
  }
}

/** A new process that is to stop at an offset, or a parent's child that may stop again. */
export type Origin = { offset: number } | { parent: Pick<Parent, 'pid' | 'token'>; mayStop: boolean };

export class ParkableProcess {
  readonly token = randomBytes(32).toString('hex');
  readonly #traced: TracedProcess;
  #pid = 0;

  /** Call `advance` next. */
  constructor(
    launch: Launch,
    private readonly parking: Parking,
    origin: Origin,
  ) {
    const { template = launch.argv, substitutions, text, output } = parking;
    launch.signal.throwIfAborted();
    if (substitutions) fs.writeFileSync(`${launch.folder}/kiln-substitutions`, `${substitutions.flat().join('\0')}\0`);
    if ('offset' in origin) {
      const place = `${origin.offset} ${this.token} ${HERE}/${text}${output ? `\n${HERE}/${output}` : ''}`;
      // The folder's real path changes with each child.
      const env = { ...launch.env, TMPDIR: path.dirname(HERE), KILN_PARK_AT: place };
      this.#traced = new TracedProcess({ ...launch, argv: template, env });
      return;
    }
    const onStart = (child: number): void => {
      setOutOfMemoryScore(child, readProc('self', 'oom_score_adj'));
      launch.onStart(child);
    };
    const parent = `${origin.parent.pid} ${origin.parent.token} ${origin.mayStop ? this.token : ''}`;
    this.#traced = new TracedProcess({ ...launch, parent, onStart });
  }

  get hasEnded(): boolean {
    return this.#traced.hasEnded;
  }

  get pid(): number {
    return this.#traced.adopted ?? this.#pid;
  }

  /** A child shares open files, but for the one that it replaces, and shared memory with its parent. It has no other thread. */
  get canFork(): boolean {
    const { pid } = this;
    const files = listIfPresent(`/proc/${pid}/fd`).filter((fd) => statOf(`/proc/${pid}/fd/${fd}`)?.isFile());
    const isWritten = (fd: string): boolean => /^flags:.*[12]$/m.test(readProc(pid, `fdinfo/${fd}`));
    return (
      (this.parking.readsAtOffsets ? files.filter(isWritten) : files).length === 1 &&
      listIfPresent(`/proc/${pid}/task`).length === 1 &&
      !/^\S+ .w.s /m.test(readProc(pid, 'maps'))
    );
  }

  /** Gives what it does up to its stop, or to its end. */
  async advance(signal: AbortSignal): Promise<Finished> {
    const part = await stoppedBy(signal, () => this.end(), this.#traced.take(this.token));
    this.#pid ||= part.programs.at(-1)?.pid ?? 0;
    return part;
  }

  /** Lets it go on from its stop, and gives what it does from there to its end. */
  goOn(signal: AbortSignal): Promise<Finished> {
    this.#signal('SIGUSR1');
    return this.advance(signal);
  }

  /** Leaves it at its stop as a parent, which is the kernel's first choice when memory runs out. */
  stay(): void {
    setOutOfMemoryScore(this.pid, '1000');
    this.#signal('SIGUSR2');
  }

  end(): void {
    this.#traced.kill();
  }

  #signal(signal: NodeJS.Signals): void {
    if (this.pid && !this.hasEnded) signalIfRunning(this.pid, signal);
    else this.end();
  }
}
