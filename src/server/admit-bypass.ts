// A compile that the client runs itself needs a core and memory too, so it waits for the scheduler like a step.
import { setTimeout as sleep } from 'node:timers/promises';
import { loadSettings } from '../base/config.ts';
import { runningProcess } from '../base/processes.ts';
import { likelySources } from '../command/options.ts';
import type { MainCoordinator } from '../engine/coordinator.ts';
import type { Request } from '../engine/types.ts';

/** These are no compiles, or none that the user wants Kiln to have a say in. */
const AT_ONCE = new Set([
  'links',
  'does not compile',
  'called by nvcc',
  'disabled',
  'unknown compiler',
  'bad settings',
  'interrupted',
]);
const NAME = 'plain';
const LOOK_MS = 25;

async function untilExit(pid: number): Promise<void> {
  const { startedAt } = runningProcess(pid) ?? {};
  while (startedAt !== undefined && runningProcess(pid)?.startedAt === startedAt) await sleep(LOOK_MS);
}

/** Resolves when the client may start. Its share of the budget is held until it ends, and it is never stopped. */
export function admitBypass(
  coordinator: MainCoordinator,
  { argv, env, cwd, pid, signal }: Request,
  reason: string,
): Promise<void> {
  const [source] = likelySources(argv.slice(1));
  if (source === undefined || AT_ONCE.has(reason)) return Promise.resolve();
  const unit = `${cwd}/${source}`;
  const settings = loadSettings(env, cwd);
  const memory = coordinator.memoryOf(unit, NAME);
  const job = {
    // It goes first, since it often has an error to show.
    path: Number.MAX_SAFE_INTEGER,
    ...memory,
    alone: false,
    unstoppable: true,
    quotas: coordinator.quotasOf(pid, settings),
    // The client has its own place in make's jobserver.
    slots: { tryTake: (): boolean => true, release: (): void => {} },
    signal,
  };
  return new Promise((start) => {
    const hold = async (_: AbortSignal, watch: (group: number) => void): Promise<void> => {
      const startedAt = Date.now();
      watch(pid);
      start();
      await untilExit(pid);
      if (memory.peakBytes() === 0) return;
      coordinator.recordCost(unit, NAME, { ms: Date.now() - startedAt, bytes: memory.peakBytes() });
      if (!settings.readonly) coordinator.saveCosts(unit);
    };
    coordinator.scheduler.run(job, hold).catch(() => start());
  });
}
