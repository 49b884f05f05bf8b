// Puts the engine together with the farm and the records. No other file knows all three.
import { processSpace } from '../base/lock.ts';
import { usesFarm } from '../base/settings.ts';
import { MainCoordinator } from '../engine/coordinator.ts';
import { runLocally } from '../engine/local.ts';
import type { Peers } from '../engine/peers.ts';
import { Results } from '../engine/results.ts';
import type { Coordinator, Engine, Executor } from '../engine/types.ts';
import type { Dispatcher } from '../farm/dispatch.ts';
import { FileCache } from '../inputs/file-cache.ts';
import { Journal } from '../record/journal.ts';
import { Overhead } from '../record/overhead.ts';
import { Recorder } from '../record/recorder.ts';
import { type Records, recordsIn } from '../record/records.ts';
import { Redactor } from '../record/redactor.ts';
import { type Counter, Counters } from '../store/counters.ts';
import { appendToLog } from '../store/log.ts';
import { Store } from '../store/store.ts';

/** What a process has of its own, and its way to what the whole server shares. */
export interface ProcessServices {
  store: Store;
  overhead: Overhead;
  counters: Counter;
  coordinator: Coordinator;
  records: Records;
}

export interface MainServices extends ProcessServices {
  counters: Counters;
  coordinator: MainCoordinator;
  journal: Journal;
}

/** Hashing this much takes the main process about 10 ms, during which it answers nobody. */
const MAIN_READS_BYTES = 8 << 20;

export function mainServices(dir: string, peers?: Peers): MainServices {
  const store = new Store(dir);
  const counters = new Counters(store);
  const journal = new Journal(dir);
  const buildOf = (pid: number): string => `${processSpace()} ${journal.origins.of(pid).id}`;
  const coordinator = new MainCoordinator({ store, counters }, buildOf, peers);
  const records = recordsIn(journal, counters);
  return { store, counters, journal, coordinator, records, overhead: new Overhead(false) };
}

/** An engine that only looks up runs no step, asks no shared cache, and reads little: it throws `NeedsWorker` instead. */
export function createEngine(services: ProcessServices, role: 'looks up' | 'runs steps'): Engine {
  const { store, counters, coordinator } = services;
  const runsSteps = role === 'runs steps';
  // Text from a request has already passed that request's redactor.
  const log = (text: string): void => appendToLog(store.dir, new Redactor(process.env).text(text));
  const results = new Results({ store, counters, log }, runsSteps);
  let dispatcher: Promise<Dispatcher> | undefined;
  const executor: Executor = async (task) => {
    if (!task.step.remoteInputs || !usesFarm(task.session.settings)) return runLocally(task);
    // The farm's libraries are large, so they are loaded only when a request names one.
    dispatcher ??= import('../farm/dispatch.ts').then(({ Dispatcher }) => new Dispatcher({ ...services, log }));
    return (await dispatcher).run(task);
  };
  return {
    ...{ store, counters, coordinator, results, log },
    files: new FileCache(store, runsSteps ? undefined : MAIN_READS_BYTES),
    executor: runsSteps ? executor : undefined,
    observe: (request, kind, settings, tool) =>
      new Recorder({ ...services, results, log }, request, kind, settings, tool),
  };
}

/** For a command that runs steps in its own process. */
export function standaloneEngine(dir: string): Engine {
  return createEngine(mainServices(dir), 'runs steps');
}
