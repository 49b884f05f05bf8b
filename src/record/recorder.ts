// Follows one call through the engine, and hands its record to the journal. It never throws.

import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { loadSettings } from '../base/config.ts';
import type { Digest } from '../base/digest.ts';
import { errorMessage } from '../base/errors.ts';
import { statOf } from '../base/files.ts';
import { asText } from '../base/roots.ts';
import { SETTINGS } from '../base/settings.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import { type Lookup, newLookup } from '../engine/results.ts';
import type { Request } from '../engine/session.ts';
import type { Facts } from '../inputs/facts.ts';
import { spelledOut } from './changes.ts';
import type { Cause, Origin, RecordedCall, RecordedStep } from './format.ts';
import { type Evidence, gather, judge, type Keyed } from './miss.ts';
import { Redactor } from './redactor.ts';
import { REFUSED, Steps } from './steps.ts';

/** `messages` is text, `stderr` a byte string. A `reason` means that the plain tool is to run. */
export type Ending = { status: number; messages?: string; stderr?: string } | { reason: string };

/** The part of a call's work that the plain tool does too. */
export interface PlainCost {
  /** Its CPU time, when it ran. */
  cpuMs: number;
  /** Some of it was not run again. */
  reused: boolean;
}

const MAX_CAUSES = 20;
const MAX_TEXT = 2000;
/** More than is kept, since hiding secrets can shorten a message. */
const MAX_SCANNED = 4 * MAX_TEXT;
const MAX_OUTPUTS = 20;
const OF_FILES = /^(source|header|input|appeared|link|listing|tool)$/;

const cut = (text: string): string => (text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);

export class Recorder {
  readonly steps = new Steps();
  /** For the look-up of the whole result. */
  readonly lookup = newLookup();
  /** Relative to the request's folder, or absolute. */
  source: string | undefined;
  outputs: readonly string[] = [];
  parts: string[] | undefined;
  /** The arguments with response files expanded, whose secrets messages may repeat. */
  args: readonly string[] = [];
  keyed: Keyed | undefined;
  /** Names what the call makes, from one build to the next. By default, its first output does. */
  slot: string | undefined;
  notStored: string | undefined;
  at = Date.now();
  readonly #origin: Origin;
  #hit: { savedMs: number } | undefined;
  #built: PlainCost | undefined;
  #stored: { facts: Digest | undefined } | undefined;
  #evidence: Promise<Evidence | undefined> | undefined;
  #detail = '';
  #refusal: Cause | undefined;
  #facts: Facts | undefined;

  /** `tool` names a client that is a build tool itself. Any other client becomes the plain compiler if it is declined. */
  constructor(
    private readonly engine: Engine,
    private readonly request: Request,
    private readonly kind: RecordedCall['kind'],
    private readonly tool?: string,
  ) {
    this.#origin = engine.journal.origins.of(request.pid, tool);
  }

  /** Call once the key, the source and the likely outputs are known. */
  identify(keyed: Keyed): void {
    this.keyed = keyed;
    this.slot ??= JSON.stringify([this.request.cwd, this.outputs[0] ?? this.source]);
  }

  hit(savedMs: number, outputs = this.outputs): void {
    this.#hit = { savedMs };
    this.outputs = outputs;
  }

  /** For a call that has steps of Kiln's own. By default every step counts as one of the plain tool's. */
  built({ cpuMs, reused }: PlainCost): void {
    this.#built = { cpuMs, reused };
  }

  made(outputs: readonly string[], notStored: string | undefined): void {
    if (outputs.length > 0) this.outputs = outputs;
    this.notStored = notStored;
  }

  /** `facts` are what the steps depended on. */
  sawSteps(facts: Facts, uncacheableReason: string | undefined): void {
    this.#facts = facts;
    this.notStored ??= uncacheableReason;
  }

  /** Keeps what lay behind the reason for a bypass. */
  declined(error: unknown): void {
    this.#detail = error instanceof Bypass ? error.detail : errorMessage(error);
  }

  /** A result holds, but is not to be used here. */
  refused(detail: string): void {
    this.#refusal = { kind: 'refused', detail };
  }

  stored(facts?: Digest): void {
    this.#stored = { facts };
  }

  /** For a result that does not hold its own cost. */
  lastCostMs(): number {
    const last = this.engine.journal.keyHistory.latest(this.slot ?? '');
    return last && last.key === this.keyed?.key ? last.costMs : 0;
  }

  /** Call before anything runs: afterwards the files may have changed again. */
  missed(): Promise<Evidence | undefined> {
    const { engine, keyed, lookup } = this;
    if (!keyed || this.#hit || !this.#limit()) return Promise.resolve(undefined);
    const origin = this.#origin.tool && this.#origin.id;
    this.#evidence ??= gather(engine, keyed, this.slot ?? '', origin, lookup).catch(() => undefined);
    return this.#evidence;
  }

  /** Gives the steps, whether or not they were recorded. */
  async finish(ending: Ending): Promise<RecordedStep[]> {
    try {
      const limit = this.request.signal.aborted ? 0 : this.#limit();
      const call = { ...(await this.#describe(ending)), savedMs: this.#netSaving(ending) };
      this.engine.counters.add('saved ms', call.savedMs);
      if (limit > 0) {
        this.#remember(call);
        this.engine.journal.add(call, limit);
        if ('reason' in ending && this.kind === 'compile' && !this.tool) this.#timePlainRun(call, limit);
      }
      return call.steps;
    } catch (error) {
      this.engine.log(`a call was not recorded\n  ${(error as Error).stack}`);
      return [];
    }
  }

  /** After a bypass the plain tool spends its time all the same, so whatever Kiln spent is lost. */
  #netSaving(ending: Ending): number {
    const { engine, request, steps } = this;
    const ofSteps = (): number =>
      steps.entries.reduce((sum, { record }) => sum + (record.savedMs ?? record.cpuMs ?? 0), 0);
    const plainMs = 'reason' in ending ? 0 : (this.#hit?.savedMs ?? this.#built?.cpuMs ?? ofSteps());
    const client = this.kind === 'compile' && !this.tool ? request.pid : undefined;
    return Math.round(plainMs - steps.spentMs - engine.journal.overhead.take(client));
  }

  #limit(): number {
    const { env, cwd } = this.request;
    try {
      const { readonly, records_size } = this.keyed?.context.settings ?? loadSettings(env, cwd);
      return readonly ? 0 : records_size;
    } catch {
      // The wrong setting is itself worth recording.
      const off = SETTINGS.readonly.kind.parse(env.KILN_READONLY ?? '', String);
      return off
        ? 0
        : (SETTINGS.records_size.kind.parse(env.KILN_RECORDS_SIZE ?? '', String) ?? SETTINGS.records_size.fallback);
    }
  }

  async #describe(ending: Ending): Promise<RecordedCall> {
    const { engine, request, kind, at, source, parts } = this;
    const { cwd } = request;
    const ms = Math.max(0, Date.now() - at);
    const outputs = this.outputs.slice(0, MAX_OUTPUTS).map((file) => path.resolve(cwd, file));
    const names = { source: source && path.resolve(cwd, source), outputs, parts };
    const call = { id: engine.journal.nextId(), kind, origin: this.#origin, at, ms, cwd, ...names };
    const succeeded = 'status' in ending && ending.status === 0;
    if (this.#hit && succeeded) {
      const where = this.lookup.fetched ? 'shared' : 'store';
      const step = { name: 'whole', where, at, ms, ...this.#hit, receivedBytes: this.#received(this.lookup) } as const;
      return { ...call, outcome: 'hit', causes: [], steps: [step, ...this.steps.entries.map(({ record }) => record)] };
    }
    const evidence = await this.missed();
    const forced = this.#forcedBy();
    const comparable = evidence?.earlierCall?.steps ?? (evidence?.comparison || kind === 'kernel' ? [] : undefined);
    this.steps.explain(comparable, forced);
    const steps = this.steps.entries.map(({ record, search }) => {
      return record.where === 'shared' ? { ...record, receivedBytes: this.#received(search?.lookup) } : record;
    });
    const redactor = new Redactor(request.env, this.args);
    const safe = (text = ''): string | undefined =>
      cut(redactor.text(stripVTControlCharacters(text).slice(0, MAX_SCANNED))) || undefined;
    const command = cut(redactor.words(request.argv.slice(0, MAX_TEXT)).join(' '));
    const detail = safe(this.#detail);
    if ('reason' in ending && ending.reason !== 'the compile failed')
      return {
        ...call,
        outcome: 'bypass',
        command,
        causes: [{ kind: 'bypass', subject: ending.reason, detail }],
        steps,
      };
    const messages = 'status' in ending ? safe(ending.messages ?? asText(ending.stderr ?? '')) : detail;
    if (!succeeded) return { ...call, outcome: 'failed', command, messages, causes: [{ kind: 'failed' }], steps };
    const reused = this.#built?.reused ?? steps.some(({ where }) => where === 'store' || where === 'shared');
    const outcome = !reused ? 'miss' : kind === 'kernel' ? 'hit' : 'partial';
    if (outcome === 'hit') return { ...call, outcome, causes: [], steps };
    const causes = [forced ?? this.#refusal ?? this.#causes(evidence, steps)].flat();
    return {
      ...call,
      ...{ outcome, command, messages, causes: causes.slice(0, MAX_CAUSES) },
      moreCauses: causes.length > MAX_CAUSES ? causes.length - MAX_CAUSES : undefined,
      comparedWith: evidence?.borrowed ? evidence.earlierCall?.output : undefined,
      notStored: this.#whyNotStored(),
      steps,
    };
  }

  /** The setting that keeps every stored result from being used, if one does. */
  #forcedBy(): Cause | undefined {
    const { recache, verify } = this.keyed?.context.settings ?? {};
    const links = this.kind === 'link' || this.kind === 'archive';
    const subject = recache ? 'KILN_RECACHE' : verify && links ? 'KILN_VERIFY' : undefined;
    return subject && { kind: 'setting', subject, detail: 'is on' };
  }

  #causes(evidence: Evidence | undefined, steps: RecordedStep[]): Cause[] {
    const { keyed } = this;
    if (!keyed) return [{ kind: 'always' }];
    if (!evidence) return [{ kind: 'key' }];
    // A kernel's one step is its whole result, so all that stopped the step stopped the call.
    const counts = ({ kind }: Cause): boolean => OF_FILES.test(kind) || (this.kind === 'kernel' && kind === 'path');
    const ofSteps = evidence.earlierCall || this.kind === 'kernel' ? steps.flatMap(({ causes }) => causes ?? []) : [];
    return spelledOut(keyed.context.resolver, judge(keyed, evidence, this.#facts, ofSteps.filter(counts)));
  }

  #whyNotStored(): string | undefined {
    const [first] = this.steps.entries;
    if (!this.keyed || this.#stored) return undefined;
    const reason =
      this.notStored && cut(new Redactor(this.request.env, [...this.request.argv, ...this.args]).text(this.notStored));
    return reason ?? (this.kind === 'kernel' ? first?.notStored : REFUSED);
  }

  /** Blobs are fetched only when something reads them, so they are counted at the end. */
  #received(lookup: Lookup | undefined): number | undefined {
    const { store } = this.engine;
    return lookup?.fetched?.reduce((sum, digest) => sum + (statOf(store.fileOf('blobs', digest))?.size ?? 0), 0);
  }

  #remember({ outcome, outputs, source, origin, notStored, steps }: RecordedCall): void {
    const { keyed } = this;
    if (!keyed || outcome === 'failed' || outcome === 'bypass') return;
    const { key } = keyed;
    const hit = outcome === 'hit';
    const facts = hit ? this.lookup.facts : this.#stored?.facts;
    const costMs = steps.reduce((sum, step) => sum + (step.savedMs ?? (step.cpuMs || step.ms)), 0);
    const known = { key, facts, notStored, output: outputs[0] ?? source ?? '', origin: origin.id, costMs };
    const made = this.steps.keyHistory();
    this.engine.journal.keyHistory.note({
      slot: this.slot ?? '',
      identity: `${key} ${facts}`,
      hit,
      describe: () => ({ earlierCall: { ...known, outline: keyed.outline(), steps: made }, family: keyed.family() }),
    });
  }

  #timePlainRun(call: RecordedCall, limit: number): void {
    const { journal } = this.engine;
    journal.exits.watch(this.request.pid, (at) => {
      const ms = Math.max(0, Date.now() - at);
      const plain = { name: 'plain', where: 'local', at, ms, causes: call.causes } as const;
      journal.add({ ...call, ms: Math.max(call.ms, at + ms - call.at), steps: [...call.steps, plain] }, limit);
    });
  }
}
