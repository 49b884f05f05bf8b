// A worker process. It serves every request that is more than a quick hit: it runs steps, asks shared caches, and stores.
import { decode, encode } from '@msgpack/msgpack';
import { stopperAfter, WORK_ENDED } from '../base/aborts.ts';
import { BUILD_ANSWERERS } from '../build/in-server/answer.ts';
import { serveCompile } from '../compile/compile.ts';
import { mapAnswer, type Served } from '../engine/call.ts';
import type { JobWork } from '../engine/scheduler.ts';
import { spawnersMs } from '../engine/spawner.ts';
import type { Coordinator, Engine, Request, StepJob } from '../engine/types.ts';
import { EXEC_ANSWERERS } from '../exec/serve.ts';
import { KERNEL_ANSWERERS } from '../miopen/kernel-step.ts';
import { earlierCallOf } from '../record/key-history.ts';
import { Overhead } from '../record/overhead.ts';
import type { Records } from '../record/records.ts';
import { Store } from '../store/store.ts';
import type { Question, Work } from './protocol.ts';
import { WORKER_TITLE } from './sandbox.ts';
import { tuneForShortWork } from './tune.ts';
import { createEngine } from './wiring.ts';
import { connectTo, type Outcome, type ToMain, type ToWorker } from './worker-rpc.ts';

type Answerer = (engine: Engine, request: Request, question: never) => Promise<Served<unknown>>;
const ANSWERERS: Record<Exclude<Work, 'compile'>, Record<string, Answerer>> = {
  build: BUILD_ANSWERERS,
  exec: EXEC_ANSWERERS,
  kernel: KERNEL_ANSWERERS,
};
/** Most steps end sooner than this, and the main process need not be woken to watch their memory. */
const UNWATCHED_MS = 150;
const CLIENT_GONE = new Error('the client has gone');
const MADE_ROOM = new Error('stopped to make room');

const [dir = ''] = process.argv.slice(2);
process.title = WORKER_TITLE;
tuneForShortWork();
const store = new Store(dir);
const requests = new Map<number, AbortController>();
const steps = new Map<number, { run(): Promise<void>; stop(): void }>();
let lastId = 0;

function answer(work: Work, request: Request, question: Question | undefined): Promise<Served<Outcome>> {
  const engine = engineFor(request.pid);
  if (work === 'compile')
    return mapAnswer(serveCompile(engine, request), ({ status, stdout, stderr }) => ({ status, stdout, stderr }));
  const [, answerer] = Object.entries(ANSWERERS[work]).find(([topic]) => topic === question?.topic) ?? [];
  if (!question || !answerer) throw new Error(`${work} has no topic ${question?.topic}`);
  const answered = answerer(engine, request, decode(question.bytes) as never);
  return mapAnswer(answered, (value) => ({ bytes: encode(value, { ignoreUndefined: true }) }));
}

const served: ToWorker = {
  async serve(id, work, { question, ...message }, markedAt) {
    const stopper = new AbortController();
    requests.set(id, stopper);
    store.markedAt = markedAt;
    let done: Promise<unknown> | undefined;
    try {
      const outcome = await answer(work, { ...message, signal: stopper.signal }, question);
      ({ done } = outcome);
      return outcome.answer;
    } finally {
      requests.delete(id);
      void Promise.resolve(done).then(() => {
        main.done(id, store.added);
        store.added = 0;
      });
    }
  },
  abort: (id) => requests.get(id)?.abort(CLIENT_GONE),
  runStep: async (id) => steps.get(id)?.run(),
  stopStep: (id) => steps.get(id)?.stop(),
  connect: (settings, env) => void engine.results.connect(settings, env),
  spawnersMs,
  ping: () => {},
  pendingUploads: () => engine.results.pendingUploads,
  uploadsUnderWay: () => engine.results.uploadsUnderWay,
  finishUploads: (withinMs) => engine.results.finishUploads(withinMs),
};
const main = connectTo<ToMain, ToWorker>(process, served, [
  ...(['stepStarted', 'release', 'recordCost', 'saveCosts', 'giveBack'] as const),
  ...(['count', 'add', 'done'] as const),
]);

/** Gives `wait` a fresh number, and withdraws it from the main process if `signal` fires meanwhile. */
async function waiting<T>(signal: AbortSignal, wait: (id: number) => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  const id = ++lastId;
  const withdraw = (): void => void main.release(id);
  signal.addEventListener('abort', withdraw);
  try {
    const value = await wait(id);
    signal.throwIfAborted();
    return value;
  } finally {
    signal.removeEventListener('abort', withdraw);
  }
}

function schedule<T>(job: StepJob, signal: AbortSignal, work: JobWork<T>): Promise<T | undefined> {
  return waiting(signal, (id) =>
    new Promise<T | undefined>((resolve, reject) => {
      let stopper: AbortController | undefined;
      const run = async (): Promise<void> => {
        stopper = stopperAfter(signal);
        let watch: NodeJS.Timeout | undefined;
        const attempt = work(stopper.signal, (group) => {
          clearTimeout(watch);
          watch = setTimeout(() => void main.stepStarted(id, group), UNWATCHED_MS);
        });
        await attempt.then(resolve, (error) => error === MADE_ROOM || reject(error));
        clearTimeout(watch);
        stopper.abort(WORK_ENDED);
      };
      steps.set(id, { run, stop: () => stopper?.abort(MADE_ROOM) });
      void main.schedule(id, job).then(() => resolve(undefined));
    }).finally(() => steps.delete(id)),
  );
}

/** Its locks are held for process `client`, whose steps show whether they are worth waiting for. */
function coordinatorFor(client: number): Coordinator {
  const lock: Coordinator['lock'] = (key, signal) =>
    waiting(signal, (id) => main.lock(id, key, client).then(() => () => void main.release(id)));
  return {
    lock,
    released: async (key, signal) => (await lock(key, signal))(),
    schedule,
    hasCoreToSpare: main.hasCoreToSpare,
    expectedCost: main.expectedCost,
    recordCost: main.recordCost,
    saveCosts: main.saveCosts,
    parked: main,
  };
}

const engineFor = (client: number): Engine => ({ ...engine, coordinator: coordinatorFor(client) });

const records: Records = {
  originOf: main.originOf,
  latest: main.latest,
  relatives: main.relatives,
  // A function cannot be sent.
  add: ({ keyUse, ...finished }) =>
    main.add({ ...finished, keyUse: keyUse && { ...keyUse, earlierCall: earlierCallOf(keyUse) } }),
};

const engine = createEngine(
  {
    store,
    coordinator: coordinatorFor(process.pid),
    records,
    counters: { add: main.count },
    overhead: new Overhead(true),
  },
  'runs steps',
);

// The main process has stopped this worker, or has died. The tracers, and so the compilers, die with this process.
process.on('disconnect', () => {
  if (requests.size > 0) process.exit(0);
  void engine.results.disconnect().finally(() => process.exit(0));
});
