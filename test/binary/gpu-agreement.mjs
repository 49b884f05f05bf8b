// Compares `kiln check --runs-on sm_90` with a real sm_90 GPU. It needs that GPU, so it is not part of `npm test`.
//
//   node test/binary/gpu-agreement.mjs build DIR     compile the programs
//   sh DIR/run.sh > DIR/results.txt                  on the machine with the GPU
//   node test/binary/gpu-agreement.mjs compare DIR   print both verdicts; exit 1 if any differ
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

const code = (virtual, real) => `-gencode=arch=compute_${virtual},code=${real}`;
const cubin = (arch) => code(arch, `sm_${arch}`);
const ptx = (arch) => code(arch, `compute_${arch}`);
const RDC = '-rdc=true';

/** The flags of each unit, and of the link. Every unit's device code is used when the program runs. */
const PROGRAMS = {
  'cubin-90': { units: [[cubin('90')]] },
  'cubin-90a': { units: [[cubin('90a')]] },
  'cubin-80': { units: [[cubin('80')]] },
  'cubin-89': { units: [[cubin('89')]] },
  'cubin-100f': { units: [[cubin('100f')]] },
  'ptx-75': { units: [[ptx('75')]] },
  'ptx-90': { units: [[ptx('90')]] },
  'ptx-90a': { units: [[ptx('90a')]] },
  'ptx-100': { units: [[ptx('100')]] },
  'cubin-80-ptx-80-lz4': { units: [['-arch=sm_80', '-Xfatbin=-compress-all', '--compress-mode=speed']] },
  'cubin-80-100-ptx-100': { units: [[cubin('80'), cubin('100'), ptx('100')]] },
  'two-units-good': { units: [[cubin('90')], [ptx('80')]] },
  'two-units-one-bad': { units: [[cubin('90')], [cubin('80')]] },
  'variable-only-bad': { units: [[cubin('90')], [cubin('80'), '-DVARIABLE']] },
  'host-only-unit': { units: [[cubin('90')], [cubin('80'), '-DHOST']] },
  'rdc-90': { units: [[RDC, cubin('90')]], link: [cubin('90')] },
  'rdc-cubin-80': { units: [[RDC, cubin('80')]], link: [cubin('80')] },
  'rdc-ptx-80': { units: [[RDC, '-arch=sm_80']], link: ['-arch=sm_80'] },
  'rdc-90-linked-for-80': { units: [[RDC, cubin('80'), cubin('90')]], link: [cubin('80')] },
  'rdc-one-without-ptx': {
    units: [
      [RDC, '-arch=sm_80'],
      [RDC, cubin('80')],
    ],
    link: ['-arch=sm_80'],
  },
  'rdc-good-plain-bad': { units: [[RDC, '-arch=sm_80'], [cubin('80')]], link: ['-arch=sm_80'] },
};

const UNIT = `
#if defined(HOST)
int RUN() { return 0; }
#else
static __device__ int value;
#ifndef VARIABLE
static __global__ void set() { value = 7; }
#endif
int RUN() {
  int seen = 7;
#ifdef VARIABLE
  if (int error = cudaMemcpyToSymbol(value, &seen, sizeof seen)) return error;
#else
  set<<<1, 1>>>();
  if (int error = cudaGetLastError()) return error;
#endif
  seen = 0;
  if (int error = cudaMemcpyFromSymbol(&seen, value, sizeof seen)) return error;
  return seen != 7;
}
#endif
`;

function build(folder) {
  fs.mkdirSync(folder, { recursive: true });
  const nvcc = (...args) => execFileSync('nvcc', args, { cwd: folder, stdio: 'inherit' });
  const write = (name, text) => fs.writeFileSync(path.join(folder, name), text);
  for (const [name, { units, link = [] }] of Object.entries(PROGRAMS)) {
    for (const [index, flags] of units.entries()) {
      write(`unit${index}.cu`, UNIT);
      nvcc(...flags, `-DRUN=run${index}`, '-c', `unit${index}.cu`);
    }
    const calls = units.map((_, index) => `extern int run${index}(); if (int error = run${index}()) return error;`);
    write('main.cpp', `int main() { ${calls.join(' ')} }`);
    nvcc(...link, 'main.cpp', ...units.map((_, index) => `unit${index}.o`), '-o', name);
  }
  const names = Object.keys(PROGRAMS).join(' ');
  // The second run forbids compiling PTX at load time, which shows whether the first one did so.
  const runs = './$p; a=$?; CUDA_CACHE_DISABLE=1 CUDA_DISABLE_PTX_JIT=1 ./$p; echo $p $a $?';
  write('run.sh', `cd "$(dirname "$0")"\nfor p in ${names}; do ${runs}; done\n`);
}

function compare(folder) {
  const kiln = path.resolve(import.meta.dirname, '../../dist/kiln');
  console.log('| Program | GPU | kiln |\n|---|---|---|');
  for (const line of fs.readFileSync(path.join(folder, 'results.txt'), 'utf8').trim().split('\n')) {
    const [name, status, withoutJit] = line.split(' ');
    const gpu = status !== '0' ? 'fails' : withoutJit !== '0' ? 'compiles at load' : 'loads';
    const { stdout } = spawnSync(kiln, ['check', '--json', '--runs-on', 'sm_90', path.join(folder, name)]);
    const { ok, notes } = JSON.parse(stdout);
    const ours = !ok ? 'fails' : notes.some((note) => /compile/.test(note.message)) ? 'compiles at load' : 'loads';
    console.log(`| ${name} | ${gpu} | ${ours} |`);
    if (gpu !== ours) process.exitCode = 1;
  }
}

const [action, folder] = process.argv.slice(2);
if (action === 'build' && folder) build(folder);
else if (action === 'compare' && folder) compare(folder);
else throw new Error('usage: gpu-agreement.mjs build|compare DIR');
