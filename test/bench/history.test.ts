import { expect, test } from 'vitest';
import { KILN, REPOSITORY } from '../support/paths.ts';
import { Project } from '../support/project.ts';

const GIT = 'git -c user.name=test -c user.email=test@example.com';

test('the scorecard runs each scenario, finds a wrong object, and leaves the checkout alone', async () => {
  const p = new Project({
    Makefile: 'all: a.o b.o\n%.o: %.c\n\tgcc -O1 -c $< -o $@\n',
    'a.c': '#ifndef VALUE\n#define VALUE 1\n#endif\nint a(void) { return VALUE; }\n',
    'b.c': 'int b(void) { return 2; }\n',
    '../wrong/kiln': `#!/bin/sh\n[ "$1" != gcc ] || set -- "$@" -DVALUE=7\nexec ${KILN} "$@"\n`,
  });
  for (const command of ['init', 'add .', 'commit -m first']) await p.run(`${GIT} ${command}`);
  p.write({ 'b.c': 'int b(void) { return 3; }\n' });
  await p.run(`${GIT} commit -am second`);
  const state = async () => (await p.run(['find', '.', '-printf', '%p %C@\n'])).stdout;
  const before = await state();
  const score = (...args) => p.run(['node', `${REPOSITORY}/bench/history.mjs`, '.', ...args]);

  const all = await score('--build', 'make', '--wrap', 'gcc', '--commits', 'HEAD^..HEAD');
  expect(all).toMatchObject({ status: 0 });
  const rows = [...all.stdout.matchAll(/^\| (.*) \| (\d+) \| .* s \| .* \| (\d+) \| .* \| ([\d/]+) \| (\d+) \|$/gm)];
  expect(rows.map((cells) => cells.slice(1).join(' '))).toEqual([
    'Cold 2 0 0/0/2/0/0 0',
    'Clean rebuild 2 0 2/0/0/0/0 0',
    'Fresh clone, same path 2 0 2/0/0/0/0 0',
    'Second worktree 2 0 2/0/0/0/0 0',
    expect.stringMatching(/^\w{8} 1 0 0\/0\/1\/0\/0 0$/),
    'All 1 commits 1 0 0/0/1/0/0 0',
    'A comment 1 0 0/1/0/0/0 0',
    'A typo 0 0 0/0/0/1/0 0',
  ]);

  const build = '$LAUNCHER gcc -c a.c && $LAUNCHER gcc -g3 -c b.c';
  const wrong = await score('--build', build, '--scenarios', 'cold', '--tools', '../wrong/kiln');
  expect(wrong.status).toBe(1);
  expect(wrong.stdout).toContain('| Cold | a.o |');
  expect(wrong.stdout).not.toContain('| Cold | b.o |');
  expect(wrong.stdout).toMatch(/\| token keys \| .* \| 1 \|/);
  expect(await state()).toBe(before);
});
