// A large store, and many clients with large objects.
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { KILN, median, printTable, Rig } from './rig.mjs';

const COMPILE = [KILN, 'nvcc', '-c', 'k.cu'];

function fill(store, count) {
  for (const area of ['entries', 'blobs']) {
    for (let at = 0; at < count; at++) {
      const name = createHash('sha256').update(`${area}${at}`).digest('hex');
      fs.mkdirSync(`${store}/v1/${area}/${name.slice(0, 2)}`, { recursive: true });
      fs.writeFileSync(`${store}/v1/${area}/${name.slice(0, 2)}/${name}`, name);
    }
  }
}

export function largeStore() {
  return Rig.use('kiln', 1, (empty) =>
    Rig.use('kiln', 1, (full) => {
      fill(full.env.KILN_DIR, 100_000);
      const times = [empty, full].map((rig) => {
        rig.write({ 'k.cu': '__global__ void k() {}\n' });
        rig.run(COMPILE);
        rig.kilnJson('stats');
        return [];
      });
      for (let round = 0; round < 9; round++)
        for (const [at, rig] of [empty, full].entries()) times[at].push(rig.repeat(COMPILE, '.', 41));
      const [a, b] = times.map(median);
      printTable(
        'A hit, by size of store',
        ['empty', '100,000 entries', 'ratio'],
        [[...[a, b].map((s) => `${(s * 1000).toFixed(2)} ms`), (b / a).toFixed(2)]],
      );
    }),
  );
}

export function manyClients() {
  return Rig.use('kiln', 2, (rig) => {
    // Half of each object does not compress.
    const block = () => Buffer.concat([randomBytes(4096), Buffer.alloc(4096)]);
    for (let at = 0; at < 4; at++) {
      rig.write({
        [`${at}.bin`]: Buffer.concat(Array.from({ length: 24_415 }, block)),
        [`${at}.s`]: `.incbin "${at}.bin"\n`,
      });
    }
    const clients =
      'for n in $(seq 64); do mkdir -p $n; ln -sf ../$((n % 4)).s ../$((n % 4)).bin $n; (cd $n; "$0" gcc -c $((n % 4)).s && rm *.o) & done; wait';
    const seconds = rig.run(['bash', '-c', clients, KILN]);
    const { hits, misses } = rig.kilnJson('stats');
    const peak = `${(rig.kilnJson('server', 'status').peakMemoryBytes / 1e6).toFixed(0)} MB`;
    printTable(
      '64 clients, 200 MB objects',
      ["server's peak memory", 'hits', 'misses', 'time'],
      [[peak, hits, misses, `${seconds.toFixed(0)} s`]],
    );
  });
}
