// `node bench/farm.mjs [CASE…] [--files N] [--local-cores N]`: the build farm, through Bazel's worker on this machine.
// Run `npm test` once first, which installs the worker. Prints Markdown tables.
import { execFile, execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import { parseArgs, promisify } from 'node:util';
import { root } from '../scripts/setup.mjs';
import { Servers } from '../test/remote/servers.mjs';
import { KILN, median, printTable } from './launcher/rig.mjs';
import { subjects } from './launcher/subjects.mjs';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { files: { type: 'string', default: '4' }, 'local-cores': { type: 'string', default: '16' } },
});
const [FILES, LOCAL_CORES] = [Number(values.files), Number(values['local-cores'])];
const SUBJECTS = subjects(`${root}/.tools/cutlass/include`);
const REMOTE_CORES = [16, 64, 512];
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;

const servers = new Servers();
const worker = await servers.farm({ jobs: os.availableParallelism() });
const FARM = { KILN_EXECUTOR: worker.url, KILN_EXECUTOR_MODE: 'remote-first' };

/** A folder with an empty store and a running server. */
async function inFolder(settings, work, pin = []) {
  const cwd = servers.fresh();
  const env = { ...process.env, KILN_DIR: `${cwd}/store`, PWD: cwd, ...settings };
  const run = async (...argv) => {
    const [program, ...args] = [...pin, ...argv];
    const start = performance.now();
    const { stdout } = await promisify(execFile)(program, args, { cwd, env, maxBuffer: 1 << 28 });
    return { ms: performance.now() - start, stdout };
  };
  const json = async (...args) => JSON.parse((await run(KILN, ...args, '--json')).stdout);
  let made = 0;
  /** No two files are alike, so every compile is a miss. */
  const source = ({ file, text, command, architectures }, count = 2) => {
    const name = `${++made}${file}`;
    fs.writeFileSync(
      `${cwd}/${name}`,
      text.replace(/KERNEL_VALUE|HOST_VALUE/g, made).replace('first_launch', `f${made}`),
    );
    return [...command, ...architectures.slice(0, count), '-c', name];
  };
  fs.writeFileSync(`${cwd}/shared.h`, 'constexpr float kFactor = 2;\n');
  await run(KILN, 'server', 'start');
  try {
    const measured = await work({ run, json, source });
    const [bypass] = Object.keys((await json('stats')).bypasses);
    if (bypass) throw new Error(`a compile was not cached: ${bypass}`);
    return measured;
  } finally {
    await run(KILN, 'server', 'stop');
  }
}

const workerMs = () =>
  10 * sum(fs.readFileSync(`/proc/${worker.child.pid}/stat`, 'latin1').split(' ').slice(13, 15).map(Number));

/** A step's time from Kiln's packing it to Kiln's holding its outputs, less the tool's own processor time. */
async function overhead(name) {
  const rows = [];
  for (const tools of ['send', 'worker']) {
    const settings = { ...FARM, KILN_EXECUTOR_TOOLS: tools, KILN_EXECUTOR_MIN_TIME: '0s' };
    let spent = 0;
    const steps = await inFolder(settings, async ({ run, json, source }) => {
      for (let warming = 0; warming < 2; warming++) await run(KILN, ...source(SUBJECTS[name], 1));
      const before = workerMs();
      for (let round = 0; round < 7; round++) await run(KILN, ...source(SUBJECTS[name], 1));
      spent = workerMs() - before;
      const { steps: all } = await json('report', '--since', '1h');
      return all.filter(({ where, call }) => where === 'farm' && call >= 2);
    });
    const roleOf = (step) => step.name.split(' ')[0];
    for (const role of new Set(steps.map(roleOf))) {
      const own = steps.filter((step) => roleOf(step) === role);
      rows.push([role, tools, own.length, seconds(median(own.map(({ ms, cpuMs }) => ms - cpuMs)))]);
    }
    rows.push(["the worker's own processor time, on average", tools, steps.length, seconds(spent / steps.length)]);
  }
  printTable(`Overhead of a step, ${name}`, ['Step', 'Tools', 'Steps', 'Median'], rows);
}

async function repeats() {
  const front = await (await import('../test/farm/front.mjs')).Front.before(await servers.farm());
  await inFolder({ ...FARM, KILN_EXECUTOR: front.url }, ({ run, source }) =>
    Promise.all(
      ['nvcc-small', 'hip-small'].flatMap((name) => [1, 2, 3, 4].map(() => run(KILN, ...source(SUBJECTS[name])))),
    ),
  );
  front.stop();
  const { uploads } = front;
  printTable(
    'Eight files at once, to an empty farm',
    ['Blobs sent', 'Sent twice'],
    [[uploads.length, uploads.length - new Set(uploads).size]],
  );
}

const mainThreadMs = (pid) => Number(fs.readFileSync(`/proc/${pid}/schedstat`, 'latin1').split(' ')[0]) / 1e6;

/** Per file, after one that warms the server and sends the tools. */
function costsOf(name) {
  // The number of jobs bounds the number of workers.
  return inFolder({ ...FARM, KILN_JOBS: String(LOCAL_CORES) }, async ({ run, json, source }) => {
    const timed = 'TIMEFORMAT="%U %S"; { time "$@" >/dev/null 2>&1; } 2>&1';
    const [plain] = await Promise.all([
      run('bash', '-c', timed, 'bash', ...source(SUBJECTS[name])),
      run(KILN, ...source(SUBJECTS[name])),
    ]);
    await json('stats', '--zero');
    const before = await json('server', 'status');
    const mainBefore = mainThreadMs(before.pid);
    await Promise.all(Array.from({ length: FILES }, () => run(KILN, ...source(SUBJECTS[name]))));
    const [main, after] = [mainThreadMs(before.pid) - mainBefore, await json('server', 'status')];
    const { farm } = await json('stats');
    return {
      plain: sum(plain.stdout.split(' ').map(Number)) * 1000,
      local: (after.cpuMs + after.childCpuMs - before.cpuMs - before.childCpuMs) / FILES,
      main: main / FILES,
      workers: (after.cpuMs - before.cpuMs - main) / FILES,
      remote: farm.cpuMs / FILES,
      steps: farm.steps / FILES,
      megabytes: [farm.bytesUploaded, farm.bytesDownloaded]
        .map((bytes) => (bytes / FILES / 1e6).toFixed(1))
        .join(' / '),
    };
  });
}

/** A long build goes at the pace of what is scarcest: the server's main thread, its workers, the local cores, or all cores. */
function projected({ plain, local, main, workers, remote, steps }, remoteCores) {
  const everywhere = (local + remote + steps * 300) / (LOCAL_CORES + remoteCores);
  const perFile = Math.max(main, workers / (LOCAL_CORES / 2), local / LOCAL_CORES, everywhere);
  return (plain / LOCAL_CORES / perFile).toFixed(1);
}

async function share(name) {
  const costs = await costsOf(name);
  const { plain, local, main, remote, megabytes } = costs;
  const cells = {
    Plain: seconds(plain),
    'On the farm': seconds(remote),
    Local: seconds(local),
    'Of that, main thread': seconds(main),
    'Local share': `${Math.round((100 * local) / (local + remote))}%`,
    'MB up / down': megabytes,
    ...Object.fromEntries(REMOTE_CORES.map((cores) => [`+${cores}`, projected(costs, cores)])),
  };
  const title = `Processor time per file of ${name}, and projected speed-up over ${LOCAL_CORES} local cores`;
  printTable(title, Object.keys(cells), [Object.values(cells)]);
}

/** Needs a machine with many cores: two are Kiln's, and the rest the worker's. */
async function spread(name) {
  const last = os.availableParallelism() - 1;
  execFileSync('taskset', ['-a', '-p', '-c', `2-${last}`, String(worker.child.pid)]);
  const count = 2 * (last + 1);
  const build = (settings, launcher, files, atOnce) =>
    inFolder(
      settings,
      async ({ run, source }) => {
        const queue = Array.from({ length: files }, () => source(SUBJECTS[name]));
        const start = performance.now();
        const lane = async () => {
          while (queue.length > 0) await run(...launcher, ...queue.pop());
        };
        await Promise.all(Array.from({ length: atOnce }, lane));
        return (performance.now() - start) / files;
      },
      ['taskset', '-c', '0,1'],
    );
  const [plain, farmed] = [await build({}, [], 2, 2), await build({ KILN_EXECUTOR: worker.url }, [KILN], count, count)];
  const row = [seconds(plain), seconds(farmed), (plain / farmed).toFixed(1)];
  printTable(
    `${count} files of ${name}, 2 local and ${last - 1} remote cores`,
    ['Plain, per file', 'With the farm', 'Speed-up'],
    [row],
  );
}

const CASES = {
  'overhead-nvcc': () => overhead('nvcc-small'),
  'overhead-hip': () => overhead('hip-small'),
  repeats,
  ...Object.fromEntries(['nvcc-unrolled', 'cub', 'cub-heavy', 'hip-unrolled'].map((name) => [name, () => share(name)])),
};
try {
  for (const name of positionals.length > 0 ? positionals : Object.keys(CASES)) {
    await { ...CASES, spread: () => spread('nvcc-unrolled') }[name]();
  }
} finally {
  await servers.stop();
}
