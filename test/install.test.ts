// Kiln works once installed, away from the checkout.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { REPOSITORY } from './support/paths.ts';
import { Project } from './support/project.ts';

test.each(['a packed tarball', 'a git URL'])('installed from %s', async (from) => {
  const p = new Project({ 'k.cu': '__global__ void k(int *o) { *o = 1; }\n' });
  const must = async (command, options) => {
    const result = await p.run(command, options);
    expect(result.status, result.stderr).toBe(0);
    return result.stdout;
  };
  const copy = `${p.base}/copy`;
  const tracked = (await must('git ls-files -z --cached --others --exclude-standard', { cwd: REPOSITORY })).split('\0');
  for (const file of tracked.filter((name) => name && fs.existsSync(`${REPOSITORY}/${name}`)))
    fs.cpSync(`${REPOSITORY}/${file}`, `${copy}/${file}`);
  let source = `git+file://${copy}`;
  if (from === 'a git URL') {
    for (const command of ['init -q', 'add .', '-c user.name=test -c user.email=test@example.invalid commit -qm test'])
      await must(`git ${command}`, { cwd: copy });
  } else {
    fs.symlinkSync(`${REPOSITORY}/node_modules`, `${copy}/node_modules`);
    source = `${p.base}/${(await must(`npm pack --silent --pack-destination ${p.base}`, { cwd: copy })).trim()}`;
  }
  await must(`npm install -g --install-links --prefer-offline --no-audit --prefix ${p.base}/prefix ${source}`);
  fs.rmSync(copy, { recursive: true });
  const kiln = `${p.base}/prefix/bin/kiln`;
  for (const _ of [1, 2]) await must(`${kiln} nvcc -arch=sm_80 -c k.cu`);
  expect(JSON.parse(await must(`${kiln} stats --json`))).toMatchObject({ misses: 1, hits: 1 });
  await must(`${kiln} check k.o --arch sm_80`);
});
