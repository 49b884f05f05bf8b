// The life of every cached call: look up, verify, run once, retry, store, count, record.
import { loadSettings } from '../base/config.ts';
import type { Digest } from '../base/digest.ts';
import { errorMessage, InputError, NeedsWorker } from '../base/errors.ts';
import type { Roots } from '../base/roots.ts';
import type { Settings } from '../base/settings.ts';
import { type ConditionalInputs, eachFact, type Fact, type Facts, InputResolver } from '../inputs/facts.ts';
import { Bypass, Restart } from './bypass.ts';
import { reportNestedCall } from './nested-call.ts';
import type { FileStamp } from './placement.ts';
import { tryStoring } from './results.ts';
import { Session } from './session.ts';
import { extraFileContents } from './step-key.ts';
import type {
  Call,
  CallKey,
  CallKind,
  CallNames,
  Context,
  Declined,
  Engine,
  PlainCost,
  Reply,
  Request,
  Whereabouts,
} from './types.ts';
import { failedVerification, isSampled, type Verify } from './verification.ts';

interface Outcome extends Reply {
  /** The files that are now in place. Paths are absolute. */
  outputs: { path: string; digest?: Digest | undefined }[];
  /** The sources whose times and sizes they hold. */
  stamps?: FileStamp[] | undefined;
}

export interface Restored extends Outcome {
  /** What the plain tool spent on it, if that was stored. */
  cpuMs: number | undefined;
  facts: readonly Fact[];
  verify?: Verify;
}

export interface Made extends Outcome, PlainCost {
  /** What it depends on, besides all that its steps do. */
  facts?: Facts;
  /** Why it must not be stored, besides any reason of its steps. */
  uncacheableReason?: string | undefined;
  /** Why a GPU compile ran as one step, which only the very same call can reuse. */
  unsplitReason?: string | undefined;
  verify?: Verify;
  /** Runs behind the reply, so it may read only private copies. Gives the digest of the stored facts. */
  store?: ((facts: Facts) => Promise<Digest | undefined>) | undefined;
}

/** A compile, a link, an embedded file, a MIOpen kernel or the command of `kiln exec`. */
export interface Cacheable extends CallKey {
  /** Puts a stored result's outputs in place. Undefined on a miss. */
  restore(): Promise<Restored | undefined>;
  /** Makes the outputs and puts them in place. It is called again after a `Restart`. */
  run(session: Session): Promise<Made>;
}

export interface CallResult extends Outcome {
  hit: boolean;
  cpuMs: number | undefined;
  /** Undefined when the result is not one that may be stored. */
  facts: readonly Fact[] | undefined;
  /** The facts of a compile that is not stored only because it links. */
  linkFacts?: Facts | undefined;
}

export interface Served<Answer> {
  answer: Answer | Declined;
  /** Resolves when the call's results are stored and it is recorded. */
  done?: Promise<Whereabouts>;
}

/** A feature's typed requests, by topic. Their values are plain data, and may hold bytes. */
export type Rpc<Topics> = Record<keyof Topics, { ask: unknown; answer: unknown }>;

/** The server's end of them. An answer has no field `reason`, which marks `Declined`. */
export type Answerers<Topics extends Rpc<Topics>> = {
  [Topic in keyof Topics]: (
    engine: Engine,
    request: Request,
    question: Topics[Topic]['ask'],
  ) => Promise<Served<Topics[Topic]['answer']>>;
};

export const isDeclined = (answer: unknown): answer is Declined => Object.hasOwn(answer ?? {}, 'reason');

/** Turns the answer into another, unless it is declined. */
export async function mapAnswer<From, To>(
  served: Promise<Served<From>>,
  map: (answer: From) => To,
): Promise<Served<To>> {
  const { answer, ...rest } = await served;
  return { ...rest, answer: isDeclined(answer) ? answer : map(answer) };
}

const MAX_ATTEMPTS = 4;
/** The reason of a compile that ends in a host link. Its steps are stored, and that is no fault to count. */
export const LINKS = 'links';

/** A reason from `kiln exec` may go on to name a file, which the counters leave out. */
const withoutDetail = (reason: string): string => reason.split(': ')[0] ?? reason;

function decline({ engine, request, observer }: Omit<Call, 'settings' | 'behindReply'>, error: unknown): Declined {
  if (request.signal.aborted) return { reason: 'interrupted' };
  const reason =
    error instanceof Bypass ? error.reason : error instanceof InputError ? 'bad settings' : 'an error in Kiln';
  observer.failed(error);
  const { probe } = observer;
  if (probe === 'question') engine.counters.add('bypass: does not compile');
  else if (!probe)
    engine.counters.add(reason === 'the compile failed' ? 'failures' : `bypass: ${withoutDetail(reason)}`);
  return error instanceof InputError
    ? { reason, warning: `kiln: ${errorMessage(error)}. Compiling without the cache.\n` }
    : { reason };
}

/** Reads the request's settings, runs `work` and records the call. Any error but `NeedsWorker` declines it. */
export async function serveCall<Answer extends Reply>(
  engine: Engine,
  request: Request,
  { kind, tool, ...names }: { kind: CallKind; tool?: string } & CallNames,
  work: (call: Call) => Promise<Answer>,
): Promise<Served<Answer>> {
  let settings: Settings;
  try {
    settings = loadSettings(request.env, request.cwd);
  } catch (error) {
    const observer = engine.observe(request, kind, undefined, tool);
    observer.name(names);
    const answer = decline({ engine, request, observer }, error);
    return { answer, done: observer.finish(answer) };
  }
  const pending: Promise<unknown>[] = [];
  const observer = engine.observe(request, kind, settings, tool);
  observer.name(names);
  const call: Call = { engine, request, settings, observer, behindReply: (promise) => void pending.push(promise) };
  let answer: Answer | Declined;
  try {
    if (settings.disable) throw new Bypass('disabled');
    answer = await work(call);
  } catch (error) {
    if (error instanceof NeedsWorker) throw error;
    answer = decline(call, error);
  }
  return { answer, done: observer.finish(answer, Promise.allSettled(pending)) };
}

export interface Scope {
  roots: Roots;
  /** The path that names the work in the history of times and memory. */
  unit: string;
  /** Added to every key. */
  salt?: unknown[];
  conditionalInputs?: ConditionalInputs;
}

export function openContext(call: Call, { roots, unit, salt = [], conditionalInputs = {} }: Scope): Context {
  const resolver = new InputResolver(call.engine.files, call.request.cwd, call.request.env, roots);
  return {
    ...call,
    resolver,
    unit: resolver.mask(unit),
    conditionalInputs,
    salt: [extraFileContents(resolver, call.settings), ...salt],
  };
}

/** The first half of a call. */
export async function lookUp(context: Context, call: Omit<Cacheable, 'run'>): Promise<CallResult | undefined> {
  const { engine, settings, observer } = context;
  observer.keyed(context, call);
  const restored = settings.recache ? undefined : await call.restore();
  if (!restored) return undefined;
  const { verify, ...result } = restored;
  observer.name({ outputs: result.outputs.map(({ path }) => path) });
  observer.hit(result.cpuMs);
  const difference = isSampled(context, call.key) ? await verify?.() : undefined;
  engine.counters.add(difference ? 'hits that failed verification' : 'hits');
  if (!difference) return { ...result, hit: true };
  return { ...result, hit: true, ...failedVerification(difference), facts: undefined };
}

/** The second half: counts a fresh result, and gives the function that stores it if it may be stored. */
export function complete(context: Context, made: Made): { result: CallResult; store(): Promise<void> } {
  const { engine, settings, observer } = context;
  const { store, facts = new Map(), uncacheableReason, unsplitReason, reused, verify: _, ...outcome } = made;
  const succeeded = made.status === 0;
  observer.name({ outputs: made.outputs.map(({ path }) => path) });
  observer.ran(made, facts, uncacheableReason, unsplitReason);
  if (succeeded || !observer.probe) engine.counters.add(!succeeded ? 'failures' : reused ? 'partial hits' : 'misses');
  if (succeeded && uncacheableReason && uncacheableReason !== LINKS)
    engine.counters.add(`not stored: ${withoutDetail(uncacheableReason)}`);
  if (succeeded && unsplitReason) engine.counters.add(`not split: ${unsplitReason}`);
  const cacheable = succeeded && !uncacheableReason;
  return {
    result: { ...outcome, hit: false, facts: cacheable ? [...eachFact(facts)] : undefined },
    async store(): Promise<void> {
      if (cacheable && store && !settings.readonly)
        await tryStoring(engine, async () => observer.stored(await store(facts)));
    },
  };
}

/** A partial hit that differs from the plain tool's result becomes a failure. */
async function verified(context: Context, key: Digest, made: Made): Promise<Made> {
  const difference = made.status === 0 && made.reused && isSampled(context, key) ? await made.verify?.() : undefined;
  if (!difference) return made;
  context.engine.counters.add('hits that failed verification');
  return { ...made, ...failedVerification(difference) };
}

/** Gives the session too, since its temporary files must last until the result is stored. */
async function runWithRestarts(context: Context, call: Cacheable): Promise<[Made, Session]> {
  const ranKeys = new Set<Digest>();
  for (let attempt = 1, requireSameLines = false; ; attempt++) {
    const session = new Session(context, { ranKeys, requireSameLines });
    try {
      const made = await verified(context, call.key, await call.run(session));
      const facts = new Map([...session.facts, ...(made.facts ?? [])]);
      return [{ ...made, facts, uncacheableReason: made.uncacheableReason ?? session.uncacheableReason }, session];
    } catch (error) {
      await session.close();
      if (!(error instanceof Restart) || attempt === MAX_ATTEMPTS) throw error;
      requireSameLines ||= error.requireSameLines;
    }
  }
}

/** Of identical calls the first runs, and the others wait until its result is stored. */
async function findOrRun(context: Context, call: Cacheable): Promise<CallResult> {
  const { engine, request, settings, observer, unit } = context;
  const { coordinator, counters } = engine;
  if (!engine.executor) {
    await coordinator.released(call.key, request.signal);
    const hit = !isSampled(context, call.key) && (await lookUp(context, call));
    if (hit) return hit;
    throw new NeedsWorker();
  }
  const release = await coordinator.lock(call.key, request.signal);
  let storing = Promise.resolve();
  try {
    const hit = await lookUp(context, call);
    if (hit) return hit;
    await observer.missed();
    const [made, session] = await runWithRestarts(context, call);
    const { result, store } = complete(context, made);
    if (made.status === 0) {
      counters.add('steps run', session.stepsRun);
      counters.add('steps reused', session.stepsReused);
      if (!settings.readonly) coordinator.saveCosts(unit);
    }
    storing = session.close(store);
    if (!session.scratch.outlastsCall) await storing.catch(() => {});
    const onlyLinks = made.status === 0 && made.uncacheableReason === LINKS && !session.uncacheableReason;
    return onlyLinks ? { ...result, linkFacts: made.facts } : result;
  } finally {
    context.behindReply(storing.finally(release));
  }
}

export async function runCached(context: Context, call: Cacheable): Promise<CallResult> {
  const result = await findOrRun(context, call);
  const { facts, linkFacts, outputs } = result;
  reportNestedCall(context, call, linkFacts ? eachFact(linkFacts) : facts, outputs);
  return result;
}
