// The server's life: listen, answer, look after the store, and exit when idle or replaced.
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { homeStore, loadSettings } from '../base/config.ts';
import { statOf, temporaryBeside } from '../base/files.ts';
import { BUILD, nativeFinder } from '../base/install.ts';
import { statFields } from '../base/processes.ts';
import { asBytes } from '../base/roots.ts';
import type { Settings } from '../base/settings.ts';
import { temporaryIn } from '../base/temporary.ts';
import { answerBuild } from '../build/in-server/answer.ts';
import { type Compiled, compile, type Declined } from '../drivers/compile.ts';
import { Engine } from '../engine/engine.ts';
import type { Request } from '../engine/session.ts';
import { serveRecordedExec } from '../exec/record.ts';
import { compileKernel } from '../miopen/kernel-step.ts';
import { cleanIfDue } from '../store/upkeep.ts';
import { admitBypass } from './admit-bypass.ts';
import { type Command, decodeRequest, FRAME, frame, type Message, readRequest, type Work } from './protocol.ts';
import { forgetLastSandbox, hasNoPossibleCaller } from './sandbox.ts';
import { sweep } from './sweep.ts';

export interface Status {
  pid: number;
  version: string;
  store: string;
  uptimeMs: number;
  requests: number;
  active: number;
  cpuMs: number;
  /** Of the compilers that it has run. */
  childCpuMs: number;
  memoryBytes: number;
  peakMemoryBytes: number;
  /** This and the next are the budget of a build started where the status was asked for. */
  jobs: number;
  memoryBudgetBytes: number;
  pendingUploads: number;
}

const WORK: Record<Work, (engine: Engine, request: Request) => Promise<Compiled | Declined>> = {
  compile,
  build: answerBuild,
  exec: serveRecordedExec,
  kernel: compileKernel,
};

const CLIENT_GONE = new Error('the client has gone');
const TICK_MS = 1000;

/** A wrong setting must not keep the server from starting: it is the server that reports it to each compile. */
function settingsOrDefaults(env: Message['env'], cwd: string): ReturnType<typeof loadSettings> {
  try {
    return loadSettings(env, cwd);
  } catch {
    return loadSettings({ KILN_DIR: homeStore(env, cwd) }, '/');
  }
}

export class Server {
  readonly #engine: Engine;
  readonly #listener = net.createServer((socket) => void this.#serve(socket));
  readonly #active = new Set<Promise<unknown>>();
  /** The latest client's, since the store's limits may be given to any call. */
  #latest: Pick<Message, 'env' | 'cwd'>;
  #settings: Settings;
  #socketInode: number | undefined;
  #lastRequestAt = Date.now();
  /** Requests for work; `#messages` counts commands too. */
  #requests = 0;
  #messages = 0;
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
    // A store that is read-only or mounted without execution cannot hold the compiled programs.
    this.#engine = new Engine(settings.dir, nativeFinder(env, cwd, path.dirname(socket)));
    this.#settings = settings;
    this.#latest = { env, cwd };
    this.#homeStore = homeStore(env, cwd);
  }

  /** The socket appears under its name only once it answers, and replaces any dead one. */
  async listen(): Promise<void> {
    const temporary = temporaryIn(path.dirname(this.socket), `kiln-socket-${process.pid}-${Date.now()}`);
    await new Promise<void>((resolve, reject) =>
      this.#listener.once('error', reject).listen({ path: temporary, backlog: 4096 }, resolve),
    );
    fs.chmodSync(temporary, 0o600);
    this.#socketInode = statOf(temporary)?.ino;
    // The first name stays, to tell whose the socket was if this server is killed.
    const second = temporaryBeside(this.socket);
    fs.linkSync(temporary, second);
    fs.renameSync(second, this.socket);
    void this.#sweep();
    setInterval(() => this.#tick(), TICK_MS);
    void this.#engine.results.connect(this.#latest);
  }

  /** Takes no more requests, finishes those it has and their uploads, and exits. Gives the number of uploads lost. */
  end(): Promise<number> {
    this.#ending ??= (async (): Promise<number> => {
      if (this.#ownsSocket()) fs.rmSync(this.socket, { force: true });
      this.#listener.close();
      while (this.#active.size > 0) await Promise.allSettled(this.#active);
      await this.#lookAfterStore();
      const lost = await this.#finishUploads();
      await this.#engine.results.disconnect();
      // The connection that asked for this closes with the process, which is what its client waits for.
      setImmediate(() => process.exit(0));
      return lost;
    })();
    return this.#ending;
  }

  async #finishUploads(): Promise<number> {
    const lost = await this.#engine.results.finishUploads(this.#settings.remote_drain_timeout);
    await this.#lookAfterStore();
    return lost;
  }

  #ownsSocket(): boolean {
    return statOf(this.socket)?.ino === this.#socketInode;
  }

  async #sweep(): Promise<void> {
    if (this.#sweeping) return;
    this.#sweeping = true;
    await sweep(path.dirname(this.socket));
    this.#sweeping = false;
  }

  #tick(): void {
    void this.#sweep();
    const idle =
      this.#active.size === 0 &&
      (Date.now() - this.#lastRequestAt > this.#settings.idle_timeout || hasNoPossibleCaller());
    // It keeps listening while it uploads, so that `kiln server stop` can still wait for that.
    if (idle && this.#engine.results.pendingUploads > 0) void this.#finishUploads();
    else if (idle || !this.#ownsSocket()) void this.end();
    else if (Date.now() - this.#lastRequestAt < 3 * TICK_MS) void this.#lookAfterStore();
  }

  async #saveRecords(): Promise<void> {
    await this.#engine.journal.flush();
    this.#engine.counters.flush();
  }

  #lookAfterStore(): Promise<void> {
    const engine = this.#engine;
    this.#upkeep = this.#upkeep.then(() =>
      engine.tryStoring(async () => {
        await this.#saveRecords();
        this.#settings = loadSettings(this.#latest.env, this.#latest.cwd);
        // The user's config.toml now names another store. The next compile starts a server for it.
        if (!this.#ending && path.resolve(this.#settings.dir ?? '') !== path.resolve(engine.store.dir)) void this.end();
        await cleanIfDue(engine.store, this.#settings);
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
    const clientError = await new Promise((resolve) => socket.write(frame(FRAME.accepted), resolve));
    if (clientError) return;
    if (++this.#messages === 2) forgetLastSandbox(this.#homeStore);
    if (message.command === 'stop') {
      const stopped = JSON.stringify({ uploadsDropped: await this.end() });
      return void socket.write(Buffer.concat([frame(FRAME.stdout, stopped), frame(FRAME.exit, '\0')]));
    }
    const answering = this.#answer(message, message.command, gone.signal)
      .catch(() => this.#decline('an error in Kiln'))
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
    const { counters } = this.#engine;
    const done = (stdout = ''): Buffer =>
      Buffer.concat([frame(FRAME.stdout, asBytes(stdout)), frame(FRAME.exit, '\0')]);
    switch (command) {
      case 'status':
        return done(JSON.stringify(this.#status(message)));
      case 'flush':
        await this.#lookAfterStore();
        return done();
      case 'zero':
        counters.zero();
        return done();
    }
    if (message.build !== BUILD.id) {
      queueMicrotask(() => void this.end());
      return frame(FRAME.retry);
    }
    if (!Object.hasOwn(WORK, command)) return this.#decline('an unknown request');
    this.#requests += 1;
    this.#latest = message;
    this.#lastRequestAt = Date.now();
    const request = { ...message, signal };
    const outcome = await WORK[command](this.#engine, request);
    // A server in a PID namespace made for one compile is killed before its first tick.
    if (this.#requests === 1) await this.#engine.tryStoring(() => this.#saveRecords());
    if ('reason' in outcome && command === 'compile') await admitBypass(this.#engine, request, outcome.reason);
    if ('reason' in outcome)
      return Buffer.concat([frame(FRAME.stderr, asBytes(outcome.warning ?? '')), frame(FRAME.plain)]);
    const { stdout, stderr, status } = outcome;
    return Buffer.concat([
      frame(FRAME.stdout, stdout),
      frame(FRAME.stderr, stderr),
      frame(FRAME.exit, String.fromCharCode(status)),
    ]);
  }

  #status({ env, cwd, pid }: Message): Status {
    const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
    const childTicks = statFields('self').slice(13, 15);
    const { cores, memory } = this.#engine.quotasOf(pid, settingsOrDefaults(env, cwd));
    return {
      pid: process.pid,
      version: BUILD.version,
      store: this.#engine.store.dir,
      uptimeMs: Math.round(process.uptime() * 1000),
      requests: this.#requests,
      active: this.#active.size,
      cpuMs: Math.round((userCPUTime + systemCPUTime) / 1000),
      childCpuMs: childTicks.reduce((sum, ticks) => sum + Number(ticks) * 10, 0),
      memoryBytes: process.memoryUsage.rss(),
      peakMemoryBytes: maxRSS * 1024,
      jobs: cores.size,
      memoryBudgetBytes: Math.round(memory?.size ?? this.#engine.scheduler.budget.memory),
      pendingUploads: this.#engine.results.pendingUploads,
    };
  }
}
