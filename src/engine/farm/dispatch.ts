// Decides where a portable step runs. Whatever goes wrong on the farm, it runs on this machine.
import { settledOrAborted } from '../../base/aborts.ts';
import { digestOfRecord } from '../../base/digest.ts';
import { errorMessage } from '../../base/errors.ts';
import { rarely } from '../../base/rarely.ts';
import { Fault } from '../../store/remote/backend.ts';
import { publish } from '../artifact.ts';
import type { Engine } from '../engine.ts';
import { keyedVariables } from '../environment.ts';
import { type Executed, runLocally, type Task } from '../local.ts';
import { executorOf } from './executor.ts';
import { type Errand, Farm } from './farm.ts';
import { type Kit, Kits } from './kit.ts';
import type { Mirror } from './mirror.ts';
import { mirrorFor } from './parcel.ts';
import { race } from './race.ts';
import { CANNOT_MOVE, LACKED_A_FILE, StaysHere } from './verdict.ts';
import { OtherTools, type Visited, visit } from './visit.ts';

/** A step that a worker has taken gets this many timeouts, and this many times its expected time. */
const PATIENCE = { timeouts: 6, estimates: 4 };

interface Trip extends Task {
  farm: Farm;
  kit: Kit;
}

export class Dispatcher {
  readonly #farms = new Map<string, Farm>();
  readonly #kits = new Kits();
  readonly #log = rarely((text) => this.engine.log(text.replaceAll('\0', '')));

  constructor(private readonly engine: Engine) {}

  async run(task: Task): Promise<Executed> {
    const { session, step } = task;
    const executor = executorOf(session.settings, session.request.env);
    if (!executor) return runLocally(task);
    const name = digestOfRecord(executor);
    const farm = this.#farms.get(name) ?? new Farm(executor);
    this.#farms.set(name, farm);
    const trip = { ...task, farm, kit: this.#kits.for(task) };
    // Nothing is awaited between finding a core free and taking it.
    const reason = this.#reasonToStay(trip);
    if (reason) return this.#stay(trip, new StaysHere(reason));
    await trip.kit.rehearse(task);
    if (trip.kit.runsScript) return this.#stay(trip, new StaysHere('its tool is a script', step.argv[0]));
    return this.#send(trip, true);
  }

  #reasonToStay({ session, step, farm, kit }: Trip): string | undefined {
    const { settings, unit } = session;
    if (this.engine.history.estimate(unit, step.name).ms < settings.executor_min_time) return 'too short to gain';
    const words = [...step.argv, ...keyedVariables(step.env, session.world.roots, true)];
    const native = session.facts.has('processor:') || words.some((word) => word.includes('=native'));
    if (session.unstable || native) return 'it depends on this machine';
    if (kit.hopeless) return 'steps of its kind keep needing this machine';
    if (farm.breaker.open) return 'the farm is set aside after faults';
    return this.engine.prefersFarm(settings) ? undefined : 'a core was free';
  }

  #stay(task: Task, { reason, message }: StaysHere): Promise<Executed> {
    this.engine.counters.add(`kept local: ${reason}`);
    if (message !== reason) this.#log(reason, `${task.step.name} of ${task.session.unit} was kept local: ${message}`);
    return runLocally(task);
  }

  async #send(trip: Trip, mayGoAgain: boolean): Promise<Executed> {
    const { session, kit } = trip;
    const { version } = kit;
    let mirror: Mirror | undefined;
    let outcome: { far: Visited } | { near: Promise<Executed> };
    try {
      mirror = mirrorFor(trip, kit);
      outcome = await this.#race(trip, mirror);
    } catch (error) {
      session.signal.throwIfAborted();
      if (error instanceof Fault) return this.#afterFault(trip, error);
      const why = error instanceof StaysHere ? error : new StaysHere('it could not be sent', errorMessage(error));
      if (why.reason === CANNOT_MOVE) kit.failed();
      if (why.reason !== LACKED_A_FILE) return this.#stay(trip, why);
      // One step runs here to show what its kind needs. The others wait for that, and go again.
      if (!mayGoAgain || !(kit.lesson || kit.version !== version))
        return kit.teach(trip, this.#stay(trip, why), mirror);
      await settledOrAborted(kit.lesson ?? Promise.resolve(), session.signal);
      return this.#send(trip, false);
    }
    if ('near' in outcome) return outcome.near;
    const { unwritten, ...executed } = outcome.far;
    await publish(this.engine.store, unwritten, session.request.umask);
    trip.farm.breaker.succeeded();
    kit.succeeded();
    this.engine.counters.add('farm steps');
    this.engine.counters.add('farm cpu ms', executed.run.cpuMs);
    return executed;
  }

  #afterFault(trip: Trip, fault: Fault): Promise<Executed> {
    this.#report(trip, fault);
    return this.#stay(trip, new StaysHere('the farm failed'));
  }

  #report({ farm }: Trip, fault: Fault): void {
    const { executor } = farm;
    const kind = fault instanceof OtherTools ? 'other tools' : fault.kind;
    this.engine.counters.add(`farm error: ${kind}`);
    this.#log(kind, `build farm ${executor.location.label}: ${kind}: ${fault.message}`);
    farm.breaker.failed(kind === 'timeout' ? executor.timeoutMs : 0);
  }

  async #race(trip: Trip, mirror: Mirror): Promise<{ far: Visited } | { near: Promise<Executed> }> {
    const { session, step, farm } = trip;
    const { executor } = farm;
    const { counters, history, scheduler } = this.engine;
    const about = { mnemonic: step.name, target: session.unit.replace(/\0.\/?/, '') };
    const errand: Errand = { about, queued: false, sentBytes: 0, receivedBytes: 0 };
    const startedAt = Date.now();
    const expectedMs = history.estimate(session.unit, step.name).ms;
    const overdue = (): boolean =>
      Date.now() - startedAt > PATIENCE.timeouts * executor.timeoutMs + PATIENCE.estimates * expectedMs;
    const waitedEnough = (): boolean =>
      errand.queued && (session.settings.executor_mode === 'balanced' || Date.now() - startedAt > executor.timeoutMs);
    const outcome = await race({
      far: (signal) => visit({ ...trip, signal }, farm, mirror, errand),
      near: (signal) => runLocally({ ...trip, signal }),
      startsNear: () =>
        scheduler.hasCoreToSpare(session.settings.jobs) && (farm.breaker.open || waitedEnough() || overdue()),
      onFarFailure: (error) => error instanceof Fault && this.#report(trip, error),
      signal: session.signal,
    }).finally(() => {
      counters.add('farm bytes up', errand.sentBytes);
      counters.add('farm bytes down', errand.receivedBytes);
    });
    if ('near' in outcome && !session.signal.aborted) {
      counters.add('kept local: this machine was done first');
      if (overdue() && !errand.queued) this.#report(trip, new Fault('timeout', `${step.name} took far too long`));
    }
    return outcome;
  }
}
