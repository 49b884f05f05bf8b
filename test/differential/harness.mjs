// Applies edits one after another, and after each compares Kiln with the plain compiler.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { meaning, wording } from '../support/objects.mjs';
import { MUTATIONS, mutant } from './mutations.mjs';
import { KNOBS, render } from './program.mjs';

const TINY = { head: '#include <tiny_hip.h>\n', args: ['-nogpuinc', '-Iinclude'] };
const REAL = { head: '#include <hip/hip_runtime.h>\n#include <vector>\n', args: [] };
const hip = (command, { head, args }) => ({
  knobs: KNOBS.hip,
  file: 'k.hip',
  head,
  command: [...command, ...args, '-std=c++17', '-cuid=k'],
});

export const DRIVERS = {
  nvcc: { knobs: KNOBS.nvcc, file: 'k.cu', head: '', command: ['nvcc', '-std=c++17'] },
  hipcc: hip(['hipcc'], TINY),
  clang15: hip(clangHip(15), TINY),
  clang19: hip(clangHip(19), TINY),
  clang22: hip(clangHip(22), TINY),
  'clang19-headers': hip(clangHip(19), REAL),
  'clang22-headers': hip(clangHip(22), REAL),
  'clang22-new-driver': hip([...clangHip(22), '--offload-new-driver'], TINY),
};

/** mulberry32. */
function randomBelow(seed) {
  let state = seed;
  return (limit) => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) % limit;
  };
}

export function* randomEdits(driver, seed, count) {
  const { knobs, file, head, command } = DRIVERS[driver];
  const below = randomBelow(seed);
  const names = Object.keys(knobs);
  const state = Object.fromEntries(names.map((name) => [name, knobs[name][0]]));
  const inert = ['position', 'hostWarning', 'deviceWarning', 'directive', 'flags'];
  for (let edit = 0; edit <= count; edit++) {
    let name = 'start';
    if (edit > 0) {
      // Errors and positional knobs switch the levers off, so they do not stay on for long.
      state.broken = '';
      for (const knob of inert) if (below(5) === 0) state[knob] = knobs[knob][0];
      name = names[below(names.length)];
      const others = knobs[name].filter((value) => value !== state[name]);
      state[name] = others[below(others.length)];
    }
    const { header, source, args } = render(state, head);
    const files = { [file]: source, 'common.h': header, 'include/tiny_hip.h': TINY_HIP };
    yield {
      label: `${name} = ${JSON.stringify(state[name])}`,
      files,
      argv: [...command, ...args, '-c', file, '-o', 'k.o'],
    };
  }
}

/** Each mutation, from the unmutated program. `part` of `parts` shares them out between processes. */
export function* everyMutation(part = 0, parts = 1) {
  const all = Object.entries(MUTATIONS).flatMap(([slot, values]) => values.map((value) => ({ [slot]: value })));
  const argv = ['nvcc', '-std=c++20', '-arch=sm_90', '-w', '-c', 'k.cu', '-o', 'k.o'];
  for (const [at, slots] of all.entries()) {
    if (at % parts !== part) continue;
    // The unmutated program is compiled in full first, so that it is what the mutant is measured against.
    yield { label: 'unmutated', files: { 'k.cu': mutant({}, 0) }, argv, baseline: true };
    yield { label: JSON.stringify(slots), files: { 'k.cu': mutant(slots, at + 1) }, argv };
  }
}

/** Returns the edits after which Kiln differed, and Kiln's statistics. */
export function compareAfterEach(kiln, edits, extraEnv = {}) {
  const base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-differential-')));
  const cwd = `${base}/project`;
  const env = { ...process.env, HIP_PLATFORM: 'amd', KILN_DIR: `${base}/store`, PWD: cwd, ...extraEnv };
  const run = ([program, ...args]) => spawnSync(program, args, { cwd, env, encoding: 'utf8' });
  const outcome = (argv) => {
    const { status, stdout, stderr } = run(argv);
    const result = { status, stdout: wording(stdout), stderr: wording(stderr) };
    for (const output of ['k.o', 'k.d'].map((name) => `${cwd}/${name}`).filter(fs.existsSync)) {
      result[path.basename(output)] = meaning(output);
      fs.rmSync(output);
    }
    return result;
  };
  const report = { compared: 0, rejected: [], differences: [] };
  try {
    for (const { label, files, argv, baseline } of edits) {
      for (const [name, text] of Object.entries(files)) {
        fs.mkdirSync(path.dirname(`${cwd}/${name}`), { recursive: true });
        fs.writeFileSync(`${cwd}/${name}`, text);
      }
      const cached = outcome([...(baseline ? ['env', 'KILN_RECACHE=1'] : []), kiln, ...argv]);
      if (baseline) continue;
      const plain = outcome(argv);
      report.compared += 1;
      if (plain.status !== 0) report.rejected.push(label);
      if (!isDeepStrictEqual(cached, plain))
        report.differences.push({ edit: report.compared, label, argv, files, plain, cached });
    }
    return { ...report, stats: JSON.parse(run([kiln, 'stats', '--json']).stdout) };
  } finally {
    run([kiln, 'server', 'stop']);
    fs.rmSync(base, { recursive: true, force: true });
  }
}
