// Many hits against one server, whose memory must stay flat.
//
//   node bench/soak.mjs [HITS]
import { execFile, execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';

const HITS = Number(process.argv[2] ?? 100_000);
const SAMPLES = 20;
const CHECKOUTS = 10;
/** The first quarter fills the caches. From the second to the last, this much is noise. */
const FLAT_MIB = 8;
const KILN = path.resolve(import.meta.dirname, '..', process.env.KILN_TEST_DIST ?? 'dist', 'kiln');
const SOURCES = {
  'k.cu': '__global__ void k(int *x) { *x += 1; }\n',
  'a.c': '#include <stdio.h>\n#warning a message\nint f(void) { return puts("a"); }\n',
};
const C_HITS = 4;
const LOOP = `for turn in $(seq "$1"); do
  "$0" nvcc -c k.cu -MD || exit 1
  for hit in ${'. '.repeat(C_HITS)}; do "$0" gcc -c a.c -MD 2>/dev/null || exit 1; done
done`;

const base = fs.realpathSync(fs.mkdtempSync(`${os.tmpdir()}/kiln-soak-`));
const options = { cwd: base, env: { ...process.env, KILN_DIR: `${base}/store`, XDG_CONFIG_HOME: base } };
const ask = (...words) => JSON.parse(execFileSync(KILN, [...words, '--json'], options));
const checkouts = Array.from({ length: CHECKOUTS }, (_, at) => `${base}/checkout-${at}`);
const compile = (turns) =>
  Promise.all(checkouts.map((cwd) => promisify(execFile)('sh', ['-c', LOOP, KILN, turns], { ...options, cwd })));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

try {
  for (const folder of checkouts) {
    fs.mkdirSync(folder);
    for (const [name, text] of Object.entries(SOURCES)) fs.writeFileSync(`${folder}/${name}`, text);
  }
  await compile(1);
  ask('stats', '--zero');
  const first = ask('server', 'status');
  const turns = Math.ceil(HITS / SAMPLES / CHECKOUTS / (1 + C_HITS));
  const samples = [];
  let last = first;
  while (samples.length < SAMPLES) {
    await compile(turns);
    last = ask('server', 'status');
    const descriptors = fs.readdirSync(`/proc/${last.pid}/fd`).length;
    samples.push(Number((last.memoryBytes / 2 ** 20).toFixed(1)));
    console.error(`${last.requests - first.requests} requests: ${samples.at(-1)} MiB, ${descriptors} descriptors`);
  }
  const { hits } = ask('stats');
  const quarter = SAMPLES / 4;
  const growthMiB = Number((median(samples.slice(-quarter)) - median(samples.slice(quarter, 2 * quarter))).toFixed(1));
  const serverCpuMsPerHit = Number(((last.cpuMs - first.cpuMs) / hits).toFixed(2));
  const met = hits >= HITS && last.pid === first.pid && growthMiB < FLAT_MIB;
  console.log(JSON.stringify({ hits, memoryMiB: samples, growthMiB, serverCpuMsPerHit, met }));
  process.exitCode = met ? 0 : 1;
} finally {
  ask('server', 'stop');
  fs.rmSync(base, { recursive: true, force: true });
}
