// Measures shared caches beside ccache and sccache, and prints a Markdown table.
//
//   node bench/remote.mjs [hit] [first] [paths] [dead] [memory]
//
// Installs the cache servers of scripts/tools.mjs on first use. Exits 1 if a target is missed.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { installConda, root } from '../scripts/setup.mjs';
import { CACHE_SERVERS } from '../scripts/tools.mjs';
import { Relay } from '../test/remote/relay.mjs';
import { AWS_KEYS, freePorts, Servers } from '../test/remote/servers.mjs';
import { copyGcc } from '../test/remote/toolchains.mjs';

const KILN = `${root}/dist/kiln`;
const DELAY_MS = 30;
const servers = new Servers();
const cleanUps = [];
let missed = false;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const ms = (value) => `${value.toFixed(1)} ms`;

function row(what, result, target, met) {
  console.log(`| ${what} | ${result} | ${target} | ${met ? 'yes' : 'no'} |`);
  missed ||= !met;
}

function peer(name) {
  const folders = [`${root}/.tools/peers/bin`, ...process.env.PATH.split(':')];
  const found = folders.map((folder) => `${folder}/${name}`).find(fs.existsSync);
  return found ?? `${installConda('peers', ['ccache', 'sccache'])}/bin/${name}`;
}

/** A checkout with a store of its own. */
function machine(files, variables = {}) {
  const base = servers.fresh();
  const cwd = `${base}/checkout`;
  fs.mkdirSync(cwd);
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(`${cwd}/${name}`, content);
  const own = { HOME: base, KILN_DIR: `${base}/store`, AWS_EC2_METADATA_DISABLED: 'true', ...variables };
  const run = async (program, ...args) => {
    const startedAt = performance.now();
    const env = { PATH: process.env.PATH, ...own };
    const child = spawn(program, args, { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
    const output = child.stdout.toArray();
    const [status] = await once(child, 'exit');
    const elapsed = performance.now() - startedAt;
    if (status !== 0) throw new Error(`${program} ${args.join(' ')} failed`);
    return { elapsed, text: async () => (await output).join('') };
  };
  const kiln = async (...args) => JSON.parse(await (await run(KILN, ...args, '--json')).text());
  const empty = (...folders) => {
    for (const folder of folders) for (const file of filesIn(`${base}/${folder}`)) fs.rmSync(file, { force: true });
  };
  cleanUps.push(() => kiln('server', 'stop'));
  return { base, cwd, env: own, run, kiln, empty };
}

function filesIn(folder) {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder, { recursive: true }) : [];
  return names
    .map((name) => path.join(folder, name))
    .filter((file) => fs.statSync(file, { throwIfNoEntry: false })?.isFile());
}

function expectCount(what, count, wanted) {
  if (count !== wanted) throw new Error(`${what}: ${count} where ${wanted} were expected`);
}

/** The median time of a hit with nothing in the local cache, the tools taking turns. */
async function hit() {
  const redis = await servers.redis();
  const relay = await Relay.to(redis.port);
  cleanUps.push(() => relay.stop());
  const [ccache, sccache] = ['ccache', 'sccache'].map(peer);
  const files = {
    'k.cu': '#include <cuda_fp16.h>\n__global__ void k(__half *p) { p[threadIdx.x] = __hadd(p[0], p[1]); }\n',
    'k.cpp': '#include <map>\n#include <string>\nint f(std::map<std::string, int> &m) { return m["k"]; }\n',
  };
  const [port] = await freePorts(1);
  const { url } = redis;
  const box = machine(files, { KILN_REMOTE: url, CCACHE_REMOTE_STORAGE: url, SCCACHE_REDIS_ENDPOINT: url });
  Object.assign(box.env, { CCACHE_DIR: `${box.base}/ccache`, SCCACHE_SERVER_PORT: String(port) });
  await box.run(sccache, '--start-server');
  cleanUps.push(() => box.run(sccache, '--stop-server'));
  await box.kiln('server', 'start');
  // A tool that missed would upload.
  const writes = () => Number(/rdb_changes_since_last_save:(\d+)/.exec(redis.ask('info', 'persistence'))[1]);
  const time = async (tools, command, runs) => {
    const times = tools.map(() => []);
    const writesBefore = writes();
    for (let run = -3; run < runs; run++) {
      for (const [at, tool] of tools.entries()) {
        box.empty('store/v1/entries', 'store/v1/blobs', 'ccache');
        const { elapsed } = await box.run(tool, ...command);
        if (run >= 0) times[at].push(elapsed);
      }
    }
    expectCount('writes by any tool', writes() - writesBefore, 0);
    expectCount('remote hits', (await box.kiln('stats')).hits, runs + 3);
    await box.kiln('stats', '--zero');
    return times.map(median);
  };
  // ccache and sccache must see the real nvcc, not a script that starts it.
  const { text } = await box.run('sh', '-c', 'nvcc --dryrun -c k.cu 2>&1');
  const nvcc = `${/_HERE_=(.*)/.exec(await text())[1]}/nvcc`;
  const commands = {
    nvcc: [nvcc, '-arch=sm_80', '-c', 'k.cu', '-o', 'k.o'],
    'g++': ['g++', '-c', 'k.cpp', '-o', 'k.o'],
  };
  for (const [name, command] of Object.entries(commands)) {
    box.env.KILN_REMOTE = url;
    for (const tool of [KILN, ccache, sccache]) await box.run(tool, ...command);
    while ((await box.kiln('server', 'status')).pendingUploads > 0);
    await box.kiln('stats', '--zero');
    const [own, ...peers] = await time([KILN, ccache, sccache], command, name === 'nvcc' ? 11 : 31);
    const result = `${ms(own)}; ccache ${ms(peers[0])}, sccache ${ms(peers[1])}`;
    row(`Hit from Redis, ${name}`, result, 'at most the faster', own <= Math.min(...peers));

    box.env.KILN_REMOTE = relay.reroute(url);
    relay.delayMs = 0;
    const [near] = await time([KILN], command, 7);
    relay.delayMs = DELAY_MS;
    const [far] = await time([KILN], command, 7);
    const trips = (far - near) / DELAY_MS;
    row(`The same, ${DELAY_MS} ms away`, `${ms(far)}, ${trips.toFixed(1)} round trips more`, 'at most 3', trips <= 3);
  }
}

/** A fresh CI machine's first compile: the store is new and no server runs. A cold compile starts alike, and misses. */
async function first() {
  const { url } = await servers.redis();
  const files = { 'k.cu': '#include <cuda_fp16.h>\n__global__ void k(__half *p) { p[0] = __hadd(p[0], p[1]); }\n' };
  const command = ['nvcc', '-arch=sm_80', '-c', 'k.cu', '-o', 'k.o'];
  const inNewStore = async (variables, outcome) => {
    const box = machine(files, variables);
    const { elapsed } = await box.run(KILN, ...command);
    await box.kiln('server', 'stop');
    expectCount(outcome, (await box.kiln('stats'))[outcome], 1);
    return elapsed;
  };
  await inNewStore({ KILN_REMOTE: url }, 'misses');
  const times = [[], [], []];
  for (let run = 0; run < 5; run++) {
    times[0].push(await inNewStore({ KILN_REMOTE: url }, 'hits'));
    times[1].push(await inNewStore({}, 'misses'));
    times[2].push((await machine(files).run(...command)).elapsed);
  }
  const [own, cold, plain] = times.map(median);
  const result = `${(own / cold).toFixed(2)}: ${ms(own)} of ${ms(cold)}; plain nvcc ${ms(plain)}`;
  row("A new store's first hit from Redis, against a small cold compile", result, 'under 0.40', own / cold < 0.4);
}

const units = (count) => Array.from({ length: count }, (_, at) => `u${at}.c`);
const sourcesOf = (names) =>
  Object.fromEntries(names.map((name, at) => [name, `#include <stddef.h>\nsize_t f${at};\n`]));

async function paths() {
  const { url } = await servers.redis();
  const names = units(20);
  let stats;
  for (const box of [0, 1].map(() => machine(sourcesOf(names), { KILN_REMOTE: url }))) {
    const gcc = copyGcc(`${box.base}/toolchain`);
    for (const name of names) await box.run(KILN, gcc, `-I${box.cwd}`, '-c', `${box.cwd}/${name}`, '-o', `${name}.o`);
    await box.kiln('server', 'stop');
    stats = await box.kiln('stats');
  }
  const result = `${stats.hits} hits of ${names.length}`;
  row('Empty store, other checkout and toolchain paths', result, 'all hits', stats.hits === names.length);
}

/** Three builds take turns file by file, so that a busy machine slows them alike. */
async function dead() {
  const [port] = await freePorts(1);
  const relay = await Relay.to((await servers.redis()).port);
  relay.hangs = true;
  cleanUps.push(() => relay.stop());
  const names = units(200);
  const remotes = { none: 'none', refuses: `redis://127.0.0.1:${port}`, hangs: `redis://127.0.0.1:${relay.port}` };
  const builds = Object.entries(remotes).map(([name, url]) => ({
    name,
    box: machine(sourcesOf(names), { KILN_REMOTE: url, KILN_REMOTE_DRAIN_TIMEOUT: '0s' }),
    total: 0,
  }));
  for (const { box } of builds) await box.kiln('server', 'start');
  for (const name of names)
    for (const build of builds) build.total += (await build.box.run(KILN, 'gcc', '-c', name)).elapsed;
  const [alone, ...others] = builds;
  for (const { name, total } of others) {
    const added = (total - alone.total) / 1000;
    const result = `${added.toFixed(2)} s added to ${(alone.total / 1000).toFixed(1)} s`;
    row(`200 files, a cache that ${name}`, result, 'under 2 s', added < 2);
  }
}

/** The server's peak while it uploads to every kind of cache at once, then while it downloads from each. */
async function memory() {
  const remotes = {
    Redis: (await servers.redis()).url,
    S3: (await servers.s3()).url,
    WebDAV: (await servers.webdav()).url,
    folder: servers.fresh(),
  };
  const data = `${servers.fresh()}/data`;
  const peaks = {};
  for (const megabytes of [100, 500]) {
    fs.writeFileSync(data, '');
    for (let done = 0; done < megabytes; done++) fs.appendFileSync(data, randomBytes(1e6));
    const files = { 'k.c': `__asm__(".data\\n.incbin \\"${data}\\"");\n` };
    const upload = ['upload', Object.values(remotes).join(' ')];
    for (const [name, url] of [upload, ...Object.entries(remotes)]) {
      const box = machine(files, { ...AWS_KEYS, KILN_REMOTE: url, KILN_REMOTE_TIMEOUT: '10s' });
      await box.run(KILN, 'gcc', '-c', 'k.c');
      while ((await box.kiln('server', 'status')).pendingUploads > 0) await new Promise((go) => setTimeout(go, 1000));
      peaks[name] = [...(peaks[name] ?? []), Math.round((await box.kiln('server', 'status')).peakMemoryBytes / 1e6)];
      const { remote } = await box.kiln('stats');
      expectCount(name, name === 'upload' ? remote.uploads : remote.hits, name === 'upload' ? 4 : 1);
      await box.kiln('server', 'stop');
      box.empty('checkout', 'store/v1/blobs');
    }
  }
  for (const [name, [small, large]] of Object.entries(peaks)) {
    const what = `Peak memory, ${name === 'upload' ? 'upload to all four' : `download from ${name}`}`;
    row(what, `${large} MB for 500 MB, ${small} MB for 100 MB`, 'flat: within 40 MB', large - small <= 40);
  }
}

const parts = { hit, first, paths, dead, memory };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
if (!chosen.every((name) => name in parts)) throw new Error(`Choose from ${Object.keys(parts).join(', ')}.`);
console.log(`${os.availableParallelism()} cores of ${os.cpus()[0].model}, Node ${process.versions.node}\n`);
console.log('| Measure | Result | Target | Met |\n|---|---|---|---|');
try {
  for (const [name, specs] of Object.entries(CACHE_SERVERS.conda)) installConda(name, specs);
  for (const name of chosen) {
    await parts[name]();
    for (const cleanUp of cleanUps.splice(0)) await cleanUp();
  }
} finally {
  await Promise.allSettled(cleanUps.map((cleanUp) => cleanUp()));
  await servers.stop();
}
process.exitCode = missed ? 1 : 0;
