// Edits below, inside and above a file's headers. Each says whether cudafe++ and cicc must resume from where they were parked.
import { NVCC } from './drivers.mjs';

const INITIAL = {
  above: '',
  header: 'inline int quiet() { return 1; }',
  before: '',
  parameter: 'int',
  kernel: '1',
  host: '1',
  after: '',
  options: '',
  env: {},
};
const WARNS = 'inline int loud() { int unused; return 1; }';
/** cicc names these after the module id, and so reads it. */
const INTERNAL = 'static __device__ int twice(int x) { return 2 * x; }\nnamespace { __device__ int count; }';

/** Each is a title, the changes, and whether the front ends resume. Undefined allows either. */
const EDITS = [
  ['first', {}, false],
  ['kernel', { kernel: '2' }, true],
  ['host', { host: '2' }, true],
  ['lines below the headers', { before: '\n\n// A comment.\nstruct Added { int a; };', kernel: 'sizeof(Added)' }, true],
  ['another module id', { parameter: 'long', before: INTERNAL, kernel: 'twice(count)' }, true],
  ['the same id again', { kernel: 'twice(count) + 1' }, true],
  ['warning below the headers', { after: 'int warns() { int idle; return 0; }' }, true],
  ['error', { after: '', kernel: 'undeclared' }, true],
  ['error mended', { kernel: '3' }, true],
  ['error in the device pass only', { kernel: 'quiet()' }, true],
  ['error in a template of the headers', { kernel: '4', after: 'std::vector<void> none;' }, true],
  ['unclosed brace', { after: 'namespace open {' }, true],
  [
    'no external symbol before an internal one',
    { after: '', before: `${INTERNAL}\nstatic int own;`, kernel: '5' },
    true,
  ],
  ['inside the last header', { header: WARNS }, false],
  ['inside it again', { header: `${WARNS}\nconstexpr int kMore = 1;`, kernel: 'kMore' }, true],
  ['warning in the headers and below', { kernel: '6', after: 'int warns() { int idle; return 0; }' }, true],
  ['above the headers', { above: 'struct First { int a; };\nFirst first;', after: '' }, false],
  // After a new variable or option they are parked at the very end of the headers.
  ['a variable', { env: { LC_ALL: 'C' }, kernel: '7' }, false],
  ['warning before the parked place', { kernel: '8' }, true],
  [
    'an option, and headers that use the module id',
    { options: '--expt-relaxed-constexpr', header: INTERNAL, before: '', kernel: 'twice(count)' },
    false,
  ],
  ['kernel after those', { kernel: 'twice(count) + 2' }, true],
  ['another id after those', { parameter: 'short' }, undefined],
  ['many more headers', { before: '#include <regex>' }, false],
  ['kernel after them', { kernel: '9' }, true],
  ...['-lineinfo', '-G', '-rdc=true --extended-lambda'].flatMap((options, at) => [
    [options, { options, before: '', kernel: `${20 + at}` }, undefined],
    [`kernel with ${options}`, { kernel: `${30 + at}`, before: '\n'.repeat(at + 1) }, true],
  ]),
];

/** Edits for harness.mjs. */
export function resumedEdits() {
  let state = INITIAL;
  return EDITS.map(([label, changes, resumes]) => {
    state = { ...state, ...changes };
    const { above, header, before, parameter, kernel, host, after, options, env } = state;
    const source = `${above}\n#include <vector>\n#include "k.h"\n${before}
__global__ void k(int *x, ${parameter} n) { x[n] = ${kernel}; }
int launch(int *x) { k<<<1, 1>>>(x, 0); return ${host}; }\n${after}\n`;
    return {
      label,
      files: { 'k.cu': source, 'k.h': `#pragma once\n${header}\n` },
      argv: [NVCC, '-arch=sm_80', ...options.split(' ').filter(Boolean), '-MD', '-c', 'k.cu', '-o', 'k.o'],
      env,
      pipeline: 'nvcc',
      resumes,
    };
  });
}
