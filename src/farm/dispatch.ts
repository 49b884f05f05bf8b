// Decides where a step with `remoteInputs` runs. Whatever goes wrong on the farm, it runs on this machine.

import { LRUCache } from 'lru-cache';
import { settledOrAborted } from '../base/aborts.ts';
import { digestOfRecord } from '../base/digest.ts';
import { errorMessage } from '../base/errors.ts';
import { memoized } from '../base/memoize.ts';
import { throttledLog } from '../base/throttled-log.ts';
import { publish } from '../engine/artifact.ts';
import { runLocally, runOnSpareCore } from '../engine/local.ts';
import type { Engine, Executed, Task } from '../engine/types.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { factName } from '../inputs/facts.ts';
import { Fault } from '../store/remote/backend.ts';
import { executeRemotely, OtherTools, type RemotelyExecuted } from './execute.ts';
import { Farm, type RemoteRun } from './farm.ts';
import type { InputRoot } from './input-root.ts';
import { race } from './race.ts';
import { inputRootFor } from './remote-action.ts';
import { farmSettingsOf } from './settings.ts';
import { closureKeyOf, ToolClosure } from './tool-closure.ts';
import { CANNOT_MOVE, LACKED_A_FILE, MustRunLocally } from './validate-trace.ts';

/** A step that a worker has taken gets this many timeouts, and this many times its expected time. */
const PATIENCE = { timeouts: 6, estimates: 4 };

type Outcome = { remote: RemotelyExecuted } | { local: Promise<Executed> };

interface RemoteTask extends Task {
  farm: Farm;
  closure: ToolClosure;
  expectedMs: number;
}

export class Dispatcher {
  readonly #farms = new Map<string, Farm>();
  readonly #closures = new LRUCache<string, ToolClosure>({ max: 1024 });
  readonly #log = throttledLog((text) => this.engine.log(text.replaceAll('\0', '')));

  constructor(private readonly engine: Pick<Engine, 'store' | 'counters' | 'coordinator' | 'log'>) {}

  async run(plain: Task): Promise<Executed> {
    const { session, step } = plain;
    const executor = farmSettingsOf(session.settings, session.request.env);
    if (!executor) return runLocally(plain);
    const farm = memoized(this.#farms, digestOfRecord(executor), () => new Farm(executor));
    const { ms: expectedMs } = await this.engine.coordinator.expectedCost(session.unit, step.name);
    const closure = memoized(this.#closures, closureKeyOf(plain), () => new ToolClosure());
    const task = { ...plain, farm, closure, expectedMs };
    const reason = this.#reasonToRunHere(task);
    if (reason) return this.#runHere(task, new MustRunLocally(reason));
    const local = session.settings.executor_mode === 'remote-first' ? undefined : await runOnSpareCore(task);
    if (local) {
      this.engine.counters.add('kept local: a core was free');
      return local;
    }
    await task.closure.discoverToolInputs(task);
    if (task.closure.runsScript) return this.#runHere(task, new MustRunLocally('its tool is a script', step.argv[0]));
    return this.#send(task, true);
  }

  #reasonToRunHere({ session, step, farm, closure, expectedMs }: RemoteTask): string | undefined {
    if (expectedMs < session.settings.executor_min_time) return 'too short to gain';
    const words = [...step.argv, ...keyedVariables(step.env, session.resolver.roots, true)];
    const native = session.facts.has(factName('processor', '')) || words.some((word) => word.includes('=native'));
    if (session.uncacheableReason || native || session.facts.has(factName('today', '')))
      return 'it depends on this machine';
    if (closure.keepsFailing) return 'steps of its kind keep needing this machine';
    return farm.breaker.open ? 'the farm is set aside after faults' : undefined;
  }

  #runHere(task: Task, { reason, message }: MustRunLocally): Promise<Executed> {
    this.engine.counters.add(`kept local: ${reason}`);
    if (message !== reason) this.#log(reason, `${task.step.name} of ${task.session.unit} was kept local: ${message}`);
    return runLocally(task);
  }

  async #send(task: RemoteTask, mayGoAgain: boolean): Promise<Executed> {
    const { session, closure } = task;
    const { version } = closure;
    let inputRoot: InputRoot | undefined;
    let outcome: Outcome;
    try {
      inputRoot = inputRootFor(task, closure);
      outcome = await this.#race(task, inputRoot);
    } catch (error) {
      session.signal.throwIfAborted();
      if (error instanceof Fault) {
        this.#report(task, error);
        return this.#runHere(task, new MustRunLocally('the farm failed'));
      }
      const why =
        error instanceof MustRunLocally ? error : new MustRunLocally('it could not be sent', errorMessage(error));
      if (why.reason === CANNOT_MOVE) closure.failed();
      if (why.reason !== LACKED_A_FILE) return this.#runHere(task, why);
      // One step runs here, so that its trace shows the missing files. The others of its kind wait, and are sent again.
      if (!mayGoAgain || !(closure.learning || closure.version !== version))
        return closure.learnFromLocalRun(task, this.#runHere(task, why), inputRoot);
      await settledOrAborted(closure.learning ?? Promise.resolve(), session.signal);
      return this.#send(task, false);
    }
    if ('local' in outcome) return outcome.local;
    const { unwritten, ...executed } = outcome.remote;
    await publish(this.engine.store, unwritten, session.request.umask);
    task.farm.breaker.succeeded();
    closure.succeeded();
    this.engine.counters.add('farm steps');
    this.engine.counters.add('farm cpu ms', executed.run.cpuMs);
    return executed;
  }

  #report({ farm }: RemoteTask, fault: Fault): void {
    const { executor } = farm;
    const kind = fault instanceof OtherTools ? 'other tools' : fault.kind;
    this.engine.counters.add(`farm error: ${kind}`);
    this.#log(kind, `build farm ${executor.location.label}: ${kind}: ${fault.message}`);
    farm.breaker.failed(kind === 'timeout' ? executor.timeoutMs : 0);
  }

  async #race(task: RemoteTask, inputRoot: InputRoot): Promise<Outcome> {
    const { session, step, farm, expectedMs } = task;
    const { executor } = farm;
    const { counters, coordinator } = this.engine;
    const about = { mnemonic: step.name, target: session.unit.replace(/\0.\/?/, '') };
    const remoteRun: RemoteRun = { about, queued: false, sentBytes: 0, receivedBytes: 0 };
    const startedAt = Date.now();
    const overdue = (): boolean =>
      Date.now() - startedAt > PATIENCE.timeouts * executor.timeoutMs + PATIENCE.estimates * expectedMs;
    const waitedEnough = (): boolean =>
      remoteRun.queued &&
      (session.settings.executor_mode === 'balanced' || Date.now() - startedAt > executor.timeoutMs);
    const outcome = await race({
      remote: (signal) => executeRemotely({ ...task, signal }, farm, inputRoot, remoteRun),
      local: (signal) => runLocally({ ...task, signal }),
      startsLocal: async () =>
        (farm.breaker.open || waitedEnough() || overdue()) && coordinator.hasCoreToSpare(session.settings.jobs),
      onRemoteFailure: (error) => error instanceof Fault && this.#report(task, error),
      signal: session.signal,
    }).finally(() => {
      counters.add('farm bytes up', remoteRun.sentBytes);
      counters.add('farm bytes down', remoteRun.receivedBytes);
    });
    if ('local' in outcome && !session.signal.aborted) {
      counters.add('kept local: this machine was done first');
      if (overdue() && !remoteRun.queued) this.#report(task, new Fault('timeout', `${step.name} took far too long`));
    }
    return outcome;
  }
}
