// Measures `kiln miopen build` against compiling the rows one after another, and its memory with 10,000 rows.
// Usage: node bench/miopen.mjs    (after `npm run build`; needs clang-15, rocm-device-libs, taskset and GNU time)
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const KILN = path.resolve(import.meta.dirname, '../dist/kiln');
const CLANG = 'clang-15';
const ROUNDS = 3;
const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-bench-')));
const inherited = Object.entries(process.env).filter(([name]) => !/^(KILN_|MIOPEN_|ROCM_)/.test(name));
const env = { ...Object.fromEntries(inherited), KILN_DIR: `${folder}/store`, XDG_CONFIG_HOME: folder };

const allowed = /^Cpus_allowed_list:\s*(.*)/m.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1];
const cores = allowed
  .split(',')
  .flatMap((range) => {
    const [first, last = first] = range.split('-').map(Number);
    return last > first ? [first, first + 1] : [first];
  })
  .slice(0, 2);

const run = (...argv) => execFileSync('taskset', ['-c', cores.join(), ...argv], { cwd: folder, env, encoding: 'utf8' });

function seconds(work) {
  const start = performance.now();
  work();
  return (performance.now() - start) / 1000;
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const KERNEL = `__kernel void normalise(__global float* x, __global const float* w) {
  size_t id = get_global_id(0);
  float sum = ROW;
#pragma unroll
  for (int i = 0; i < STEPS; i++) sum += exp(x[id + i] * w[i]) / (1.0f + log(w[i + STEPS] + sum));
  x[id] = sum;
}
`;
/** Chosen so that the rows' times are spread like those of gem5's list: one long compile and eleven short ones. */
const STEPS = [288, 72, 2, 2, 2, 2, 2, 2, 48, 2, 24, 48];
const ROWS = STEPS.map((steps, row) => [`-DSTEPS=${steps}`, `-DROW=${row}`]);
const FLAGS = [
  ...'-mcpu=gfx801:xnack+ -target amdgcn-amd-amdhsa -x cl -O3 -cl-kernel-arg-info -cl-denorms-are-zero'.split(' '),
  ...'-cl-std=CL1.2 -mllvm -amdgpu-early-inline-all -mllvm -amdgpu-internalize-symbols'.split(' '),
  ...['-mcode-object-version=3', '--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode'],
];

function build(list, rows, ...wrapper) {
  fs.rmSync(`${folder}/db`, { force: true });
  const flags = `--kernels kernels --arch gfx801 --db db --miopen-version 2.9 --compiler ${CLANG} --json`.split(' ');
  const { stored } = JSON.parse(run(...wrapper, KILN, 'miopen', 'build', list, ...flags)).databases[0];
  if (stored !== rows) throw new Error(`${list}: ${stored} rows were stored, not ${rows}`);
}

function measureSpeed() {
  fs.writeFileSync(`${folder}/list`, ROWS.map((options) => `Norm.cl,${options.join(' ')}\n`).join(''));
  const times = { serial: [], first: [], cold: [], cached: [] };
  for (let round = 0; round < ROUNDS; round++) {
    // A new text is a miss for every row.
    fs.writeFileSync(`${folder}/kernels/Norm.cl`, `${KERNEL}// ${round}\n`);
    const serial = () => ROWS.map((options) => run(CLANG, ...options, ...FLAGS, 'kernels/Norm.cl', '-o', 'plain'));
    times.serial.push(seconds(serial));
    if (round === 0) {
      times.first.push(seconds(() => build('list', ROWS.length)));
      fs.appendFileSync(`${folder}/kernels/Norm.cl`, '\n');
    }
    times.cold.push(seconds(() => build('list', ROWS.length)));
    times.cached.push(seconds(() => build('list', ROWS.length)));
  }
  return Object.fromEntries(Object.entries(times).map(([name, values]) => [name, median(values)]));
}

/** 10,000 keys that differ only in their spaces: each is looked up, checked and stored, but ten are compiled. */
function measureMemory() {
  const lines = Array.from({ length: 10_000 }, (_, row) => {
    const [a, b, c] = [10, 100, 1000].map((place) => ' '.repeat(1 + (Math.floor(row / place) % 10)));
    return `Norm.cl,-DSTEPS=2${a}-DROW=${row % 10}${b}-DPADDING=${'x'.repeat(300)}${c}-DLAST\n`;
  });
  fs.writeFileSync(`${folder}/long`, lines.join(''));
  const time = seconds(() => build('long', lines.length, '/usr/bin/time', '-f', '%M', '-o', 'peak'));
  const client = Number(fs.readFileSync(`${folder}/peak`, 'utf8')) * 1024;
  const server = JSON.parse(run(KILN, 'server', 'status', '--json')).peakMemoryBytes;
  return { time, client: client / 1e6, server: server / 1e6 };
}

try {
  fs.mkdirSync(`${folder}/kernels`);
  const { serial, first, cold, cached } = measureSpeed();
  const { time, client, server } = measureMemory();
  const against = (value) => `${value.toFixed(2)} s, ${(value / serial).toFixed(2)} of serial`;
  const memory = `${Math.round(client + server)} MB (command ${Math.round(client)}, server ${Math.round(server)})`;
  const rows = [
    [`\`kiln miopen build\` on ${cores.length} cores`, 'Measured', 'Target'],
    ['---', '---', '---'],
    ['12 rows, clang one after another', `${serial.toFixed(2)} s`, ''],
    ['12 rows, first use of a store', against(first), ''],
    ['12 rows, cold', against(cold), '0.6'],
    ['12 rows, cached', against(cached), '0.1'],
    ['10,000 rows, peak memory', `${memory} in ${Math.round(time)} s`, '300 MB'],
  ];
  console.log(rows.map((cells) => `| ${cells.join(' | ')} |`).join('\n'));
} finally {
  run(KILN, 'server', 'stop');
  fs.rmSync(folder, { recursive: true, force: true });
}
