// Builds and commands on two machines, each with a checkout and a store of its own.
import { expect, test } from 'vitest';
import { APP, MAIN, Workshop } from './support.ts';

const FILES = {
  'main.c': MAIN,
  'lib/value.c': '#include "v.h"\nint value(void) { return V; }\n',
  'lib/v.h': '#define V 1\n',
};
const TARGETS = {
  lib: { kind: 'static', sources: ['lib/*.c'], output: 'out/libvalue.a' },
  app: { ...APP, link: ['lib'] },
};

test('an export holds the steps of a build that had nothing to do, and an import leaves no output stale', async () => {
  const [first, second] = [new Workshop(FILES, TARGETS), new Workshop(FILES, TARGETS)];
  await first.build();
  await first.kiln('stats --zero');
  expect((await first.build()).steps).toEqual([]);
  expect((await first.json('cache export build.kiln')).results).toBe(4);

  await second.kiln(['cache', 'import', first.path('build.kiln')]);
  expect(await second.build()).toMatchObject({ ran: [], states: ['built', 'built'] });
  second.write({ 'lib/v.h': '#define V 2\n' });
  await second.build();
  expect(await second.output('out/app')).toBe('2');
});

test('a shared folder passes on compiles, archives, links and the results of kiln exec', async () => {
  const [first, second] = [new Workshop(FILES, TARGETS), new Workshop(FILES, TARGETS)];
  const script = 'mkdir -p made/empty; cp out/app made; ln -s app made/link; echo "in $PWD"; echo >> ../ran';
  const generate = (shop) => shop.kiln([...'exec --in out/app --out made -- sh -c'.split(' '), script]);
  for (const shop of [first, second]) shop.env.KILN_REMOTE = `file://${first.base}/shared`;
  first.write({ '../shared/.keep': '' });
  await first.build();
  await generate(first);
  await first.kiln('server stop');

  expect((await second.build()).ran).toEqual([]);
  expect((await generate(second)).stdout).toBe(`in ${second.root}\n`);
  expect([await second.output('made/link'), second.has('made/empty'), second.has('../ran')]).toEqual([
    '1',
    true,
    false,
  ]);
  second.write({ 'lib/v.h': '#define V 2\n' });
  expect((await second.build()).ran).toEqual(['archive out/libvalue.a', 'compile lib/value.c', 'link out/app']);
  expect(await second.output('out/app')).toBe('2');
});
