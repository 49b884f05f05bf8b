// The server starts from the bytecode that the build made, and only if that fits its code.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Project } from '../support/project.ts';

const QUIET = { status: 0, stdout: '', stderr: '' };

/** Compiles twice with a changed installation. Gives, for the server and then its worker, whether V8 took the bytecode. */
async function tookBytecode(change) {
  const p = new Project({ 'a.c': 'int x = 1;\n' });
  const kiln = p.installCopy();
  const [dist, log] = [kiln.replace(/\/kiln$/, ''), `${p.base}/log`];
  p.write({
    'spy/node': `#!/bin/sh\nexec ${process.execPath} --require ${p.path('spy/hook.cjs')} "$@"\n`,
    'spy/hook.cjs': `const vm = require('node:vm');
vm.Script = class extends vm.Script {
  constructor(...args) {
    super(...args);
    require('node:fs').appendFileSync('${log}', (this.cachedDataRejected === false) + ' ');
  }
};`,
  });
  change(dist);
  const env = { PATH: `${p.path('spy')}:${p.env.PATH}` };
  for (const _ of [1, 2]) expect(await p.run([kiln, 'gcc', '-c', 'a.c'], { env })).toEqual(QUIET);
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 1 });
  return fs.readFileSync(log, 'utf8').trim();
}

function changeByte(file, at) {
  const bytes = fs.readFileSync(file);
  bytes[at(bytes)] ^= 1;
  fs.writeFileSync(file, bytes);
}

test('the server and its worker start from bytecode', async () => {
  const write = (dist) => execFileSync(process.execPath, [`${dist}/write-code-cache.js`]);
  expect(await tookBytecode(write)).toBe('true true');
});

test.each([
  ['missing', (dist) => fs.rmSync(`${dist}/server-bundle.cache`)],
  ['damaged', (dist) => changeByte(`${dist}/server-bundle.cache`, ({ length }) => length >> 1)],
  ['of other code', (dist) => changeByte(`${dist}/server-bundle.js`, (bytes) => bytes.indexOf('// src/') + 3)],
])('they do without bytecode that is %s', async (_, change) => {
  expect(await tookBytecode(change)).toBe('false false');
});
