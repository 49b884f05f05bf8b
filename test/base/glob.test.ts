import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { globFiles } from '../../src/base/glob.ts';
import { listInputs } from '../../src/exec/inputs.ts';

const top = fs.realpathSync(fs.mkdtempSync(`${os.tmpdir()}/kiln-glob-`));
const root = `${top}/p [1]`;
afterAll(() => fs.rmSync(top, { recursive: true }));
for (const file of ['a.cu', 'b.c++', '.h.cu', '.d/c.cu', 'src/k.cu', '../lib/l.cu', '../lib2/m.cu']) {
  fs.mkdirSync(path.dirname(path.join(root, file)), { recursive: true });
  fs.writeFileSync(path.join(root, file), '');
}
for (const [link, target] of Object.entries({ 'src/up': '..', 'src/lib': '../../lib', '../lib/more': '../lib2' }))
  fs.symlinkSync(target, path.join(root, link));

const LINKED = 'src/k.cu src/lib/l.cu src/lib/more/m.cu';

test.each([
  ['**/*.cu', `a.cu ${LINKED}`],
  ['./*.{cu,c++}', 'a.cu b.c++'],
  ['.d/*', '.d/c.cu'],
  ['../lib/*.cu', '../lib/l.cu'],
  [`${top}/lib2/*`, '../lib2/m.cu'],
  ['gone/../*.cu', 'a.cu'],
  ['src/*/a.cu', 'src/up/a.cu'],
  ['src/up/**/a.cu', 'src/up/a.cu'],
])('sources = [%j]', async (pattern, files) => {
  expect((await globFiles([pattern], root)).map((file) => path.relative(root, file)).join(' ')).toBe(files);
});

test.each([
  ['**/*.cu', `.d/c.cu .h.cu a.cu ${LINKED}`],
  [`${top}/lib2/*`, `${top}/lib2/m.cu`],
])('exec --in %s', async (pattern, files) => {
  expect((await listInputs([pattern], [root])).join(' ')).toBe(files);
});
