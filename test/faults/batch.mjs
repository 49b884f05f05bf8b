// One batch: checkouts build over and over while faults strike. Then nothing may be left, and the cache must work again.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { pathsUnder } from './rig.mjs';
import { STRIKES } from './strikes.mjs';

const SETTLE_MS = 30_000;
const TRIES = 12;

function isTracedBy(traced, tracer) {
  try {
    return fs.readFileSync(`/proc/${traced}/status`, 'latin1').includes(`\nTracerPid:\t${tracer}\n`);
  } catch {
    return false;
  }
}

export class Batch {
  running = new Set();
  struck = [];
  problems = [];
  compiles = 0;
  /** The temporary folder or the outputs' disk is full, so the plain compiler may fail too. */
  isShort = false;
  shortages = 0;
  serverKilled = false;
  #striking = true;

  constructor(rig, oracles, checkouts) {
    Object.assign(this, { rig, oracles, checkouts });
    this.visitors = new Set(checkouts.map(({ who }) => who).filter(({ env }) => env));
  }

  async run(kinds, random) {
    const { rig, checkouts, visitors } = this;
    const workers = checkouts.map((checkout, at) => this.#work(checkout, random.fork(`worker ${at}`)));
    for (const [at, kind] of kinds.entries()) await this.#strike(kind, random.fork(`strike ${at}`));
    this.#striking = false;
    await Promise.all(workers);
    this.#makeRoom();
    // A plain clang or lld that runs out of room leaves a crash report.
    const reports = pathsUnder(`${rig.base}/tmp`).filter(
      (file) => this.shortages > 0 && !/\/tmp\/\.?kiln-/.test(file.slice(rig.base.length)),
    );
    for (const file of reports) fs.rmSync(file, { recursive: true, force: true });
    // A server that dies after its last client is cleared up after by the next.
    if (this.serverKilled) for (const who of [undefined, ...visitors]) await rig.command('server start', who);
    await this.#expectNothingLeft();
    await this.#expectRecovery();
    for (const who of visitors) await rig.command('server stop', who);
    await this.#expectNothingLeft();
  }

  async #strike(kind, random) {
    await sleep(random.below(random.pick([30, 150, 600])));
    if (random.oneIn(2)) this.#makeRoom();
    for (let tries = 0; tries < TRIES; tries++) {
      if (this.running.size > 0 && (await STRIKES[kind](this, random))) return void this.struck.push(kind);
      await sleep(20);
    }
  }

  #makeRoom() {
    this.rig.emptyDisks();
    this.isShort = false;
  }

  /** A crowd builds once, all together. */
  async #work(checkout, random) {
    const inCrowd = this.checkouts.length > 8;
    do {
      if (!random.oneIn(4)) checkout.removeOutputs();
      await this.#build(checkout, random.oneIn(inCrowd ? 16 : 2) ? { KILN_RECACHE: '1' } : {});
      await sleep(random.below(120));
    } while (this.#striking && !inCrowd);
  }

  async #build(checkout, env) {
    const { edits, version } = checkout;
    const { isShort, shortages } = this;
    const started = checkout.start(env);
    const job = { pid: started.pid, checkout, killed: false };
    this.running.add(job);
    const ended = await started;
    this.running.delete(job);
    this.compiles += 1;
    const oracle = this.oracles[checkout.name];
    const wasShort = isShort || shortages !== this.shortages;
    if (job.killed && ended.status !== 'hung') return this.#expectNoHalfOutput(checkout, edits);
    const outcome = checkout.outcome(ended);
    // Short of room, plain nvcc may even exit with 0 and leave half a file. What counts is that none is stored.
    if (wasShort && ended.status !== 'hung' && (ended.status !== 0 || checkout.unit.plain[0] === 'nvcc'))
      return checkout.removeOutputs();
    // An edit between two passes gives a mixture, from the plain compiler too.
    const expected = { ...oracle[version], ...(edits === checkout.edits ? {} : { files: outcome.files }) };
    if (checkout.name === 'exec') outcome.stderr = outcome.stderr.replace(/^kiln: the result was not stored: .*\n/, '');
    if (edits !== checkout.edits) checkout.mixed = true;
    if (isDeepStrictEqual(outcome, expected)) return;
    const wrong = Object.keys(expected).filter((part) => !isDeepStrictEqual(outcome[part], expected[part]));
    const shown = JSON.stringify(Object.fromEntries(wrong.map((part) => [part, outcome[part]])));
    this.problems.push(`${checkout.name} differs from the plain result: ${shown.slice(0, 700)}`);
  }

  /** Each output is whole or absent, unless nothing of Kiln was alive to see to that. */
  async #expectNoHalfOutput(checkout, edits) {
    const whole = ([name, content]) =>
      this.oracles[checkout.name].some(({ files }) => isDeepStrictEqual(files[name], content));
    const excused = () => this.serverKilled || this.shortages > 0 || checkout.mixed || edits !== checkout.edits;
    const halves = () => (excused() ? [] : Object.entries(checkout.outputs()).filter((output) => !whole(output)));
    await this.#expectNone(() => halves().map(([name]) => `${checkout.name} left half of ${name}`));
  }

  async #expectNone(find) {
    for (const deadline = Date.now() + SETTLE_MS; find().length > 0 && Date.now() < deadline; ) await sleep(50);
    this.problems.push(...find().slice(0, 8));
  }

  /** A parked front end and its tracer may stay only if a server knows of them. */
  async #listedAsParked() {
    const pids = [];
    for (const who of [undefined, ...this.visitors]) {
      const { stdout } = await this.rig.command('server status --json', who);
      pids.push(...(JSON.parse(stdout).parked ?? []).map(({ pid }) => pid));
    }
    return pids;
  }

  async #expectNothingLeft() {
    if (this.problems.length > 0) return;
    const { rig } = this;
    const listed = await this.#listedAsParked();
    await this.#expectNone(() => {
      const processes = rig.processes();
      const parked = processes.filter(({ pid }) => listed.includes(pid));
      const servers = processes.filter(({ isServer }) => isServer);
      const childrenOf = (parents) => processes.filter((one) => parents.some(({ pid }) => pid === one.parent));
      const workers = childrenOf(servers).filter(({ isWorker }) => isWorker);
      const lasting = [
        ...servers,
        ...workers,
        ...childrenOf(workers).filter(({ command }) => command.endsWith('/trace serve')),
        ...parked,
        ...processes.filter(({ pid }) => parked.some((one) => isTracedBy(one.pid, pid))),
      ];
      const isTemporary = (file) => /\/\.kiln-(?!build\/)|\/v1\/tmp\/.|\.taken$/.test(file);
      const isLiveSocket = (file) =>
        /-[0-9a-f]{16}$/.test(file) && fs.statSync(file, { throwIfNoEntry: false })?.nlink === 2;
      const ofServer = (file) => isLiveSocket(file) || lasting.some(({ pid }) => file.includes(`-${pid}-`));
      const files = [
        ...pathsUnder(`${rig.base}/tmp`),
        ...['store', 'out', 'src'].flatMap((disk) => pathsUnder(`${rig.base}/${disk}`)).filter(isTemporary),
        ...rig.socketFolders.flatMap(pathsUnder).filter((file) => !ofServer(file)),
      ];
      return [
        ...processes
          .filter((one) => !lasting.includes(one))
          .map(({ command }) => `still runs: ${command.slice(0, 200)}`),
        ...(servers.length > 2 ? [`${servers.length} servers run`] : []),
        ...files.map((file) => `left behind: ${file}`),
      ];
    });
  }

  /** Every version that the faults saw must be right now, and must then be a hit. */
  async #expectRecovery() {
    const some = this.checkouts.slice(0, 4);
    const again = (checkout) => {
      checkout.removeOutputs();
      return this.#build(checkout, {});
    };
    await this.rig.command('stats --zero');
    for (const checkout of some) {
      await again(checkout);
      for (const version of [...checkout.seen].filter((other) => other !== checkout.version)) {
        checkout.edit(version);
        await again(checkout);
      }
    }
    const cached = some.filter(({ who, name }) => !who.env && name !== 'build');
    if (cached.length === 0 || this.problems.length > 0) return;
    // Another user's server writes its counts only once a second, unless that user asks for them.
    for (const { who } of some) if (who.env) await this.rig.command('stats', who);
    const { notStored } = JSON.parse((await this.rig.command('stats --json')).stdout);
    // It keeps those that it may not write, and would write them once their folder has been removed.
    for (const { who } of some) if (who.env) await this.rig.command('stats --zero', who);
    await this.rig.command('stats --zero');
    for (const reason of Object.keys(notStored)) this.problems.push(`not stored, with no fault at work: ${reason}`);
    for (const checkout of cached) await again(checkout);
    const stats = await this.rig.command('stats --json');
    if (stats.status !== 0 || JSON.parse(stats.stdout).hits !== cached.length)
      this.problems.push(`${cached.map(({ name }) => name)} no longer all hit: ${stats.stdout.replace(/\s+/g, '')}`);
  }
}
