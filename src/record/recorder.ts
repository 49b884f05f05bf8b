// Follows one call through the engine, and hands its record to the journal.
import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { errorMessage } from '../base/errors.ts';
import { statOf } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { readProc } from '../base/processes.ts';
import { asText } from '../base/roots.ts';
import { RUN_ID, SETTINGS, type Settings } from '../base/settings.ts';
import { Bypass } from '../engine/bypass.ts';
import { type Lookup, newLookup } from '../engine/results.ts';
import type {
  CallKey,
  CallKind,
  CallNames,
  CallObserver,
  Context,
  Declined,
  Engine,
  Outline,
  PlainCost,
  Probe,
  Reply,
  Request,
  Whereabouts,
} from '../engine/types.ts';
import { eachFact, type Facts } from '../inputs/facts.ts';
import { spelledOut } from './changes.ts';
import { CallOutline } from './declarations.ts';
import type { Cause, ChangedDeclaration, OptimisationOff, Origin, RecordedStep } from './format.ts';
import type { KeyUse } from './key-history.ts';
import { type Evidence, gather, judge, type Keyed } from './miss.ts';
import type { Overhead } from './overhead.ts';
import { PathsInOutputs } from './paths.ts';
import type { FinishedCall, Records } from './records.ts';
import { Redactor } from './redactor.ts';
import { REFUSED, Steps } from './steps.ts';

export interface RecorderServices extends Pick<Engine, 'store' | 'results' | 'coordinator' | 'log'> {
  records: Records;
  overhead: Overhead;
}

type Described = Omit<FinishedCall['call'], 'savedMs'>;

const MAX_CAUSES = 20;
const MAX_TEXT = 2000;
/** More than is kept, since hiding secrets can shorten a message. */
const MAX_SCANNED = 4 * MAX_TEXT;
const MAX_OUTPUTS = 20;
const OF_FILES = /^(source|header|input|appeared|link|listing|tool)$/;
/** A call is said to be at the first of these where any of its steps was. */
const PLACES = ['farm', 'local', 'shared', 'store'] as const;

const cut = (text: string): string => (text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);

/** Without valid settings, the two that concern records are taken from the environment: the mistake is worth recording. */
function limitOf({ env }: Request, settings: Settings | undefined): number {
  const { readonly, records_size } = SETTINGS;
  if (settings?.readonly ?? readonly.kind.parse(env.KILN_READONLY ?? '', String)) return 0;
  return (
    settings?.records_size ?? records_size.kind.parse(env.KILN_RECORDS_SIZE ?? '', String) ?? records_size.fallback
  );
}

export class Recorder implements CallObserver {
  readonly steps: Steps;
  readonly lookup = newLookup();
  readonly #at = Date.now();
  readonly #outline = new CallOutline();
  readonly #paths = new PathsInOutputs();
  readonly #origin: Promise<Origin>;
  readonly #limit: number;
  /** The pid of a client that exists only for this call, and becomes the plain compiler if it is declined. */
  readonly #launcher: number | undefined;
  readonly #launcherMs: number;
  #names: CallNames = {};
  #slot = '';
  #keyed: Keyed | undefined;
  #hit: { savedMs: number | undefined } | undefined;
  #ran: { cost: PlainCost; facts: Facts; notStored: string | undefined; notSplit: string | undefined } | undefined;
  #stored: { facts: Digest | undefined } | undefined;
  #evidence: Promise<Evidence | undefined> | undefined;
  readonly #off = new Map<string, OptimisationOff>();
  #detail = '';
  #refusal: Cause | undefined;

  constructor(
    private readonly services: RecorderServices,
    private readonly request: Request,
    private readonly kind: CallKind,
    settings: Settings | undefined,
    tool: string | undefined,
  ) {
    this.steps = new Steps(services.overhead, this.#paths);
    this.#origin = services.records.originOf(request.pid, tool);
    this.#limit = limitOf(request, settings);
    this.#launcher = kind === 'compile' && !tool ? request.pid : undefined;
    this.#launcherMs = (this.#launcher && Number.parseInt(readProc(this.#launcher, 'schedstat'), 10) / 1e6) || 0;
  }

  get probe(): Probe | undefined {
    return this.#names.probe?.();
  }

  /** Held from a call's reply until it is recorded, so that the output's next miss is compared with this call. */
  get #slotLock(): Digest {
    return digestOfRecord(['record', this.#slot]);
  }

  name(names: CallNames): void {
    this.#names = { ...this.#names, ...names, ...(names.outputs?.length === 0 && { outputs: this.#names.outputs }) };
  }

  keyed(context: Context, { key, breakdown, family }: CallKey): void {
    const { slot, outputs, source } = this.#names;
    this.#keyed = { context, key, breakdown, family };
    const { cwd } = this.request;
    // An output that is made from another source than before is new.
    const from = this.kind === 'compile' && source ? [path.resolve(cwd, source)] : [];
    this.#slot = slot ?? JSON.stringify([cwd, outputs?.[0] ?? source, ...from]);
  }

  declared(outline: Outline): void {
    if (this.#limit) this.#outline.add(outline);
  }

  optimisationOff(optimisation: string, step: string, reason: string): void {
    const fresh = (): OptimisationOff => ({ optimisation, reason, steps: [] });
    const off = memoized(this.#off, `${optimisation}\0${reason}`, fresh);
    if (!off.steps.includes(step)) off.steps.push(step);
  }

  hit(savedMs: number | undefined): void {
    this.#hit = { savedMs };
  }

  refused(detail: string): void {
    this.#refusal = { kind: 'refused', detail };
  }

  async missed(): Promise<Evidence | undefined> {
    if (!this.#keyed || this.#hit || !this.#limit) return undefined;
    const { id, tool } = await this.#origin;
    const keyed = this.#keyed;
    this.#evidence ??= this.services.coordinator
      .released(this.#slotLock, this.request.signal)
      .then(() => gather(this.services, keyed, this.#slot, tool && id, this.lookup))
      .catch(() => undefined);
    const evidence = await this.#evidence;
    this.#paths.expect(evidence?.comparison);
    return evidence;
  }

  ran({ cpuMs, reused }: PlainCost, facts: Facts, notStored: string | undefined, notSplit?: string): void {
    this.#ran = { cost: { cpuMs, reused }, facts, notStored, notSplit };
  }

  stored(facts: Digest | undefined): void {
    this.#stored = { facts };
  }

  failed(error: unknown): void {
    const { argv, env } = this.request;
    this.#detail = error instanceof Bypass ? error.detail : errorMessage(error);
    const logged = error instanceof Bypass ? error.message : String((error as Error).stack);
    this.services.log(new Redactor(env, this.#names.args).call(argv, logged));
  }

  async finish(ending: Reply | Declined, stored?: Promise<unknown>): Promise<Whereabouts> {
    const { records, overhead, coordinator, log } = this.services;
    const ms = Math.max(0, Date.now() - this.#at);
    const limit = this.request.signal.aborted ? 0 : this.#limit;
    let steps: RecordedStep[] = [];
    const lock =
      this.#evidence && coordinator.lock(this.#slotLock, new AbortController().signal).catch(() => undefined);
    try {
      // A declined call is recorded at once, so that its plain compiler is timed from the start.
      if ('status' in ending) await stored;
      const call = await this.#describe(ending, ms);
      ({ steps } = call);
      const facts = call.outcome === 'hit' ? this.lookup.facts : await this.#savedFacts(call, limit);
      if (this.#keyed && call.outcome !== 'hit' && facts)
        this.#outline.save(this.services.store, { ...this.#keyed, facts });
      // After a bypass the plain tool spends its time all the same, so whatever Kiln spent is lost.
      const plainMs = 'reason' in ending ? 0 : (this.#ran?.cost.cpuMs ?? steps[0]?.savedMs ?? 0);
      const savedMs = Math.round(plainMs - this.steps.spentMs - this.#launcherMs - overhead.take());
      const plainRunBy = 'reason' in ending ? this.#launcher : undefined;
      records.add({ call: { ...call, savedMs }, limit, keyUse: this.#keyUse(call, facts), plainRunBy });
    } catch (error) {
      log(`a call was not recorded\n  ${(error as Error).stack}`);
    }
    void lock?.then((release) => release?.());
    return {
      where: PLACES.find((place) => steps.some(({ where }) => where === place)),
      sentBytes: steps.reduce((sum, { sentBytes = 0 }) => sum + sentBytes, 0),
      receivedBytes: steps.reduce((sum, { receivedBytes = 0 }) => sum + receivedBytes, 0),
    };
  }

  async #describe(ending: Reply | Declined, ms: number): Promise<Described> {
    const { request, kind } = this;
    const { cwd } = request;
    const { source, parts, args } = this.#names;
    const outputs = (this.#names.outputs ?? []).slice(0, MAX_OUTPUTS).map((file) => path.resolve(cwd, file));
    const [origin, at] = [{ ...(await this.#origin), run: request.env[RUN_ID]?.slice(0, 64) }, this.#at];
    const call = { kind, origin, at, ms, cwd, source: source && path.resolve(cwd, source), outputs, parts };
    const succeeded = 'status' in ending && ending.status === 0;
    if (this.#hit && succeeded) {
      const where = this.lookup.fetched ? 'shared' : 'store';
      const savedMs = this.#hit.savedMs ?? (await this.#lastCostMs());
      const step = { name: 'whole', where, at, ms, savedMs, receivedBytes: this.#received(this.lookup) } as const;
      return { ...call, outcome: 'hit', causes: [], steps: [step, ...this.steps.entries.map(({ record }) => record)] };
    }
    const evidence = await this.missed();
    const forced = this.#forcedBy();
    this.steps.explain(evidence?.earlierCall?.steps ?? (evidence?.comparison ? [] : undefined), forced);
    const steps = this.steps.entries.map(({ record, search }) =>
      record.where === 'shared' ? { ...record, receivedBytes: this.#received(search?.lookup) } : record,
    );
    const redactor = new Redactor(request.env, args);
    const safe = (text = ''): string | undefined =>
      cut(redactor.text(stripVTControlCharacters(text).slice(0, MAX_SCANNED))) || undefined;
    const command = cut(redactor.words(request.argv.slice(0, MAX_TEXT)).join(' '));
    const detail = safe(this.#detail);
    const probe = (!succeeded && this.probe !== undefined) || undefined;
    if ('reason' in ending && ending.reason !== 'the compile failed') {
      const cause: Cause = { kind: 'bypass', subject: safe(ending.reason), detail };
      return { ...call, outcome: 'bypass', probe, command, causes: [cause], steps };
    }
    const messages = 'status' in ending ? safe(asText(ending.stderr)) : detail;
    if (!succeeded)
      return { ...call, outcome: 'failed', probe, command, messages, causes: [{ kind: 'failed' }], steps };
    const causes = [forced ?? this.#refusal ?? this.#causes(evidence, steps)].flat();
    this.#paths.mark([...causes, ...steps.flatMap((step) => step.causes ?? [])], cwd, outputs, args);
    return {
      ...call,
      ...{ outcome: this.#ran?.cost.reused ? 'partial' : 'miss', command, messages, steps },
      causes: causes.slice(0, MAX_CAUSES),
      moreCauses: causes.length > MAX_CAUSES ? causes.length - MAX_CAUSES : undefined,
      declarations: this.#changedDeclarations(evidence, causes, steps),
      comparedWith: evidence?.borrowed ? evidence.earlierCall?.output : undefined,
      notStored: this.#keyed && !this.#stored ? (safe(this.#ran?.notStored) ?? REFUSED) : undefined,
      notSplit: safe(this.#ran?.notSplit),
      optimisationsOff: [...this.#off.values()]
        .slice(0, MAX_CAUSES)
        .map((off) => ({ ...off, reason: safe(off.reason) ?? '' })),
    };
  }

  /** The blob of the run's facts. A compile whose result is not stored leaves one too, to explain its next miss. */
  async #savedFacts({ outcome }: Described, limit: number): Promise<Digest | undefined> {
    if (this.#stored) return this.#stored.facts;
    if (!this.#ran?.notStored || this.kind !== 'compile' || outcome === 'failed' || !limit) return undefined;
    const facts = Buffer.from(JSON.stringify([...eachFact(this.#ran.facts)]));
    return this.services.store.putBytes(facts).catch(() => undefined);
  }

  #changedDeclarations(
    evidence: Evidence | undefined,
    causes: Cause[],
    steps: RecordedStep[],
  ): ChangedDeclaration[] | undefined {
    const files = causes.flatMap(({ kind, subject = '' }) => (/^(source|header|appeared)$/.test(kind) ? subject : []));
    const ofSteps = steps.flatMap((step) => step.causes ?? []).filter(({ kind }) => kind !== 'always');
    if (!this.#keyed || !evidence?.earlierCall || files.length === 0 || ofSteps.length === 0) return undefined;
    const checked = ofSteps.some(({ kind }) => kind === 'unchecked');
    const { resolver } = this.#keyed.context;
    const changes = this.#outline.changesSince(this.services.store, evidence.earlierCall, resolver, files, checked);
    return changes.length > 0 ? changes : undefined;
  }

  /** For a result that does not hold its own cost. */
  async #lastCostMs(): Promise<number> {
    const last = await this.services.records.latest(this.#slot);
    return last && last.key === this.#keyed?.key ? last.costMs : 0;
  }

  /** The setting that keeps every stored result from being used, if one does. */
  #forcedBy(): Cause | undefined {
    const { recache, verify } = this.#keyed?.context.settings ?? {};
    const links = this.kind === 'link' || this.kind === 'archive';
    const subject = recache ? 'KILN_RECACHE' : verify && links ? 'KILN_VERIFY' : undefined;
    return subject && { kind: 'setting', subject, detail: 'is on' };
  }

  #causes(evidence: Evidence | undefined, steps: RecordedStep[]): Cause[] {
    const keyed = this.#keyed;
    if (!keyed) return [{ kind: 'always' }];
    if (!evidence) return [{ kind: 'key' }];
    const ofSteps = evidence.earlierCall ? steps.flatMap(({ causes }) => causes ?? []) : [];
    const changedFiles = ofSteps.filter(({ kind }) => OF_FILES.test(kind));
    const causes = judge(keyed, evidence, this.#ran?.facts, changedFiles);
    return spelledOut(keyed.context.resolver, causes, evidence.earlierCall?.roots);
  }

  /** Blobs are fetched only when something reads them, so they are counted at the end. */
  #received(lookup: Lookup | undefined): number | undefined {
    const { store } = this.services;
    return lookup?.fetched?.reduce((sum, digest) => sum + (statOf(store.fileOf('blobs', digest))?.size ?? 0), 0);
  }

  #keyUse(
    { outcome, outputs, source, origin, notStored, steps }: Described,
    facts: Digest | undefined,
  ): KeyUse | undefined {
    const keyed = this.#keyed;
    if (!keyed || outcome === 'failed' || outcome === 'bypass') return undefined;
    const { key } = keyed;
    const hit = outcome === 'hit';
    const costMs = steps.reduce((sum, step) => sum + (step.savedMs ?? (step.cpuMs || step.ms)), 0);
    const roots = Object.fromEntries(keyed.context.resolver.roots.list);
    const known = { key, facts, roots, notStored, output: outputs[0] ?? source ?? '', origin: origin.id, costMs };
    const made = this.steps.forKeyHistory();
    return {
      slot: this.#slot,
      identity: `${key} ${facts}`,
      hit,
      earlierCall: () => ({ ...known, outline: keyed.breakdown(), steps: made, family: keyed.family() }),
    };
  }
}
