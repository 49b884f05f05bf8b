// The server's main process: it listens, serves quick hits, passes all else to workers, looks after the store,
// and exits when idle.
import type net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { homeStore, loadSettings } from '../base/config.ts';
import { attempt, NeedsWorker } from '../base/errors.ts';
import { BUILD } from '../base/install.ts';
import { asBytes } from '../base/roots.ts';
import type { Settings } from '../base/settings.ts';
import { BUILD_TOOL } from '../build/rpc.ts';
import { serveCompile } from '../compile/compile.ts';
import { plainCommand, rewriteCommand } from '../compile/rewrite.ts';
import { PeerFiles } from '../engine/peers.ts';
import { tryStoring } from '../engine/results.ts';
import type { Engine } from '../engine/types.ts';
import { Redactor } from '../record/redactor.ts';
import { cleanIfDue } from '../store/upkeep.ts';
import { admitBypass } from './admit-bypass.ts';
import { Listener } from './listener.ts';
import {
  type Command,
  decodeRequest,
  encodeCommand,
  exitFrames,
  FRAME,
  frame,
  type Message,
  readRequest,
  type ServerStatus,
  WORK,
  type Work,
} from './protocol.ts';
import { forgetLastSandbox, hasNoPossibleCaller, mayEndWithBuild } from './sandbox.ts';
import { sweep } from './sweep.ts';
import { createEngine, type MainServices, mainServices } from './wiring.ts';
import type { Outcome, WorkRequest } from './worker-rpc.ts';
import { Workers } from './workers.ts';

const CLIENT_GONE = new Error('the client has gone');
const TICK_MS = 1000;
const UPLOAD_POLL_MS = 10;

/** The reply to a command that is not work. */
const done = (result?: object): Buffer => exitFrames(0, asBytes(JSON.stringify(result) ?? ''), '');

/** A wrong setting must not keep the server from starting: it is the server that reports it to each compile. */
function settingsOrDefaults(env: Message['env'], cwd: string): ReturnType<typeof loadSettings> {
  return attempt(() => loadSettings(env, cwd)) ?? loadSettings({ KILN_DIR: homeStore(env, cwd) }, '/');
}

export class Server {
  readonly #services: MainServices;
  readonly #engine: Engine;
  readonly #workers: Workers;
  readonly #listener: Listener;
  readonly #active = new Set<Promise<unknown>>();
  /** The latest client's, since the store's limits may be given to any call. */
  #latest: Pick<Message, 'env' | 'cwd'>;
  #settings: Settings;
  #lastRequestAt = Date.now();
  /** Requests for work; `#messages` counts commands too. */
  #requests = 0;
  #messages = 0;
  /** Requests for work that have no outcome yet. */
  #atWork = 0;
  readonly #homeStore: string;
  #upkeep: Promise<void> = Promise.resolve();
  #sweeping = false;
  #ending: Promise<number> | undefined;

  constructor(
    private readonly socket: string,
    env: Message['env'],
    cwd: string,
  ) {
    const settings = settingsOrDefaults(env, cwd);
    this.#listener = new Listener(socket, (client) => void this.#serve(client));
    this.#services = mainServices(settings.dir, new PeerFiles(path.dirname(socket)));
    this.#engine = createEngine(this.#services, 'looks up');
    this.#workers = new Workers(this.#services);
    this.#settings = settings;
    this.#latest = { env, cwd };
    this.#homeStore = homeStore(env, cwd);
  }

  /** Exits if another server has the address. */
  async listen(): Promise<void> {
    if (!(await this.#listener.listen())) process.exit(0);
    void this.#sweep();
    setInterval(() => this.#tick(), TICK_MS);
    this.#workers.connect(this.#settings, this.#latest.env);
  }

  /** Takes no more requests, finishes those it has and their uploads, and exits. Gives the number of uploads lost. */
  end(): Promise<number> {
    this.#ending ??= (async (): Promise<number> => {
      this.#listener.close();
      while (this.#active.size > 0) await Promise.allSettled(this.#active);
      const lost = await this.#finishUploads();
      await this.#services.coordinator.parked.budget.endAll();
      await this.#workers.stop();
      // The connection that asked for this closes with the process, which is what its client waits for.
      setImmediate(() => process.exit(0));
      return lost;
    })();
    return this.#ending;
  }

  async #finishUploads(): Promise<number> {
    await this.#flush();
    const lost = await this.#workers.total((worker) => worker.finishUploads(this.#settings.remote_drain_timeout));
    await this.#lookAfterStore();
    return lost;
  }

  async #sweep(): Promise<void> {
    if (this.#sweeping) return;
    this.#sweeping = true;
    await sweep(path.dirname(this.socket));
    this.#sweeping = false;
  }

  #isIdle(): boolean {
    const quietMs = Date.now() - this.#lastRequestAt;
    return this.#active.size === 0 && (quietMs > this.#settings.idle_timeout || hasNoPossibleCaller());
  }

  #tick(): void {
    void this.#sweep();
    this.#services.coordinator.parked.expire();
    this.#services.coordinator.scheduler.reconsider();
    if (!this.#listener.ownsAddress) void this.end();
    // It keeps listening while it uploads, so that `kiln server stop` can still wait for that.
    else if (this.#isIdle()) void this.#finishUploads().then(() => void (this.#isIdle() && this.end()));
    else if (Date.now() - this.#lastRequestAt < 3 * TICK_MS || this.#services.store.added > 0)
      void this.#lookAfterStore();
  }

  /** Puts on disk the results, records and counts of every call that has had its reply. */
  async #flush(): Promise<void> {
    await this.#workers.stored();
    await this.#lookAfterStore();
  }

  async #saveRecords(): Promise<void> {
    await this.#services.journal.flush();
    await tryStoring(this.#services, () => this.#services.counters.flush());
  }

  #lookAfterStore(): Promise<void> {
    const { store } = this.#services;
    this.#upkeep = this.#upkeep.then(() =>
      tryStoring(this.#services, async () => {
        await this.#saveRecords();
        this.#settings = loadSettings(this.#latest.env, this.#latest.cwd);
        // The user's config.toml now names another store. The next compile starts a server for it.
        if (!this.#ending && path.resolve(this.#settings.dir ?? '') !== path.resolve(store.dir)) void this.end();
        await cleanIfDue(store, this.#settings);
      }),
    );
    return this.#upkeep;
  }

  async #serve(socket: net.Socket): Promise<void> {
    const gone = new AbortController();
    socket
      .on('error', () => {})
      .on('end', () => gone.abort(CLIENT_GONE))
      .on('close', () => gone.abort(CLIENT_GONE));
    const body = await readRequest(socket);
    if (!body) return;
    if (body === 'too large') return void socket.end(this.#decline('a request past 16 MiB'));
    const message = decodeRequest(body);
    if (!message) return void socket.end(this.#decline('a request that is malformed or not UTF-8'));
    if (!(await this.#listener.accept(socket))) return;
    if (++this.#messages === 2) forgetLastSandbox(this.#homeStore);
    if (message.command === 'stop') return void socket.write(done({ uploadsDropped: await this.end() }));
    const answering = this.#answer(message, message.command, gone.signal)
      .catch((error: Error) => {
        if (gone.signal.aborted) return frame(FRAME.plain);
        this.#engine.log(new Redactor(message.env).call([message.command, ...message.argv], String(error.stack)));
        return this.#decline('an error in Kiln');
      })
      .then(
        (reply) =>
          new Promise<void>((resolve) => socket.once('close', resolve).end(reply, resolve).destroyed && resolve()),
      );
    this.#active.add(answering);
    await answering;
    this.#active.delete(answering);
    this.#lastRequestAt = Date.now();
  }

  #decline(reason: string): Buffer {
    this.#engine.counters.add(`bypass: ${reason}`);
    return frame(FRAME.plain);
  }

  async #answer(message: Message, command: Exclude<Command, 'stop'>, signal: AbortSignal): Promise<Buffer> {
    const { counters, coordinator } = this.#services;
    switch (command) {
      case 'status':
        await this.#workers.stored();
        return done(await this.#status(message));
      case 'flush':
        await this.#flush();
        return done();
      case 'drain':
        await this.#leaveNothingPending(signal);
        return done({ uploadsPending: await this.#workers.total((worker) => worker.pendingUploads()) });
      case 'zero':
        await this.#workers.stored();
        counters.zero();
        return done();
    }
    if (!WORK.includes(command)) return this.#decline('an unknown request');
    this.#requests += 1;
    this.#latest = message;
    this.#lastRequestAt = Date.now();
    const rewritten = command === 'compile' ? rewriteCommand(this.#engine.files, message, message.cwd) : undefined;
    const request = { ...message, ...rewritten, isRewritten: Boolean(rewritten?.own), signal };
    this.#atWork += 1;
    const outcome = await this.#work(command, request).finally(() => this.#atWork--);
    if (this.#atWork === 0 && mayEndWithBuild(message.pid)) await this.#leaveNothingPending(signal);
    // A sandbox that was made for one compile may be killed as soon as its client has the reply.
    else if (this.#requests === 1) await this.#workers.stored().then(() => this.#saveRecords());
    if ('reason' in outcome && command === 'compile') await admitBypass(coordinator, request, outcome.reason);
    if ('reason' in outcome) {
      const plain = frame(FRAME.plain, rewritten && asBytes(encodeCommand(plainCommand(rewritten, outcome.reason))));
      return Buffer.concat([frame(FRAME.stderr, asBytes(outcome.warning ?? '')), plain]);
    }
    return 'bytes' in outcome
      ? frame(FRAME.answer, outcome.bytes)
      : exitFrames(outcome.status, outcome.stdout, outcome.stderr);
  }

  /** Stores, uploads and counts all that has been done. A request that arrives meanwhile takes over the wait for uploads. */
  async #leaveNothingPending(signal: AbortSignal): Promise<void> {
    await this.#workers.stored();
    const deadline = Date.now() + this.#settings.remote_drain_timeout;
    const mustWait = (): boolean => this.#atWork === 0 && !signal.aborted && Date.now() < deadline;
    const underWay = (): Promise<number> => this.#workers.total((worker) => worker.uploadsUnderWay());
    while (mustWait() && (await underWay()) > 0) await sleep(UPLOAD_POLL_MS);
    await this.#saveRecords();
  }

  async #work(work: Work, request: WorkRequest): Promise<Outcome> {
    const { coordinator, journal } = this.#services;
    try {
      if (work === 'compile') return (await serveCompile(this.#engine, request)).answer;
    } catch (error) {
      if (!(error instanceof NeedsWorker)) throw error;
    }
    // One process may build many times, as with `--watch`, and each build starts with this question.
    if (request.question?.topic === 'checkUpToDate') journal.origins.restart(request.pid, BUILD_TOOL);
    return this.#workers.serve(work, request, this.#settings.jobs ?? coordinator.scheduler.budget.jobs);
  }

  async #status({ env, cwd, pid }: Message): Promise<ServerStatus> {
    const { coordinator, store } = this.#services;
    const { cores, memory } = coordinator.quotasOf(pid, settingsOrDefaults(env, cwd));
    const sharedBytes = Math.min(...coordinator.scheduler.budget.memory.map(({ size }) => size));
    return {
      pid: process.pid,
      version: BUILD.version,
      store: store.dir,
      uptimeMs: Math.round(process.uptime() * 1000),
      requests: this.#requests,
      // This request is one of them.
      active: this.#active.size - 1,
      ...(await this.#workers.usage()),
      jobs: cores.size,
      memoryBudgetBytes: Math.round(memory?.size ?? sharedBytes),
      parked: coordinator.parked.budget.list(),
      pendingUploads: await this.#workers.total((worker) => worker.pendingUploads()),
    };
  }
}
