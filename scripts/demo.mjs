// `npm run demo`: builds examples/demo for two architectures, edits it, and shows what each build costs.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { root, run, setUp } from './setup.mjs';

setUp({ apt: ['build-essential'] });
const kiln = path.join(root, 'dist/kiln');
const base = fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-demo-'));
const env = { ...process.env, KILN_DIR: `${base}/store` };
const architectures = [80, 90];

function build(label, launcher, checkout = 'first') {
  const targets = architectures.map((number) => `-gencode=arch=compute_${number},code=sm_${number}`);
  const [program, ...args] = [
    ...launcher,
    'nvcc',
    '-std=c++17',
    '-O2',
    ...targets,
    '-c',
    'smooth.cu',
    '-o',
    'smooth.o',
  ];
  const start = performance.now();
  run(program, args, { cwd: `${base}/${checkout}`, env });
  console.log(`${label.padEnd(28)}${((performance.now() - start) / 1000).toFixed(3).padStart(8)} s`);
}

function edit(file, before, after) {
  const copy = `${base}/first/${file}`;
  fs.writeFileSync(copy, fs.readFileSync(copy, 'utf8').replace(before, after));
}

try {
  for (const checkout of ['first', 'second'])
    fs.cpSync(`${root}/examples/demo`, `${base}/${checkout}`, { recursive: true });
  run(kiln, ['server', 'start'], { env, stdio: 'ignore' });
  console.log('examples/demo/smooth.cu for sm_80 and sm_90, with a store that is removed afterwards\n');
  build('Plain nvcc', []);
  build('Kiln, cold', [kiln]);
  build('Unchanged', [kiln]);
  build('Another checkout', [kiln], 'second');
  edit('stencil.cuh', '#pragma once', '#pragma once\n// A new comment.');
  build('Comment added to the header', [kiln]);
  edit('stencil.cuh', 'sum += weight * value', 'sum = fmaf(weight, value, sum)');
  build('Kernel edited', [kiln]);
  edit('smooth.cu', 'signal(10000)', 'signal(20000)');
  build('Host code edited', [kiln]);
  architectures.unshift(75);
  build('sm_75 added', [kiln]);
  console.log();
  run(kiln, ['stats'], { env, stdio: 'inherit' });
} finally {
  run(kiln, ['server', 'stop'], { env });
  fs.rmSync(base, { recursive: true, force: true });
}
