// The fault suite. CONTRIBUTING.md describes its options.
//
// Each job is a lane: a process with its own store, server and mount namespace, which runs batches from its own seed.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import readline from 'node:readline';
import { parseArgs } from 'node:util';

const text = (fallback) => ({ type: 'string', default: fallback });
const { values } = parseArgs({
  options: {
    seed: text('1'),
    faults: text('100'),
    jobs: text('1'),
    batch: text('0'),
    strikes: text('16'),
    only: text(''),
    without: text(''),
  },
});
const list = (names) => names.split(',').filter(Boolean);
const [seed, faults, jobs, batch, strikes] = ['seed', 'faults', 'jobs', 'batch', 'strikes'].map((name) =>
  Number(values[name]),
);
const without = list(values.without);
const isRoot = process.getuid() === 0;
const UNSHARE = ['unshare', ...(isRoot ? [] : ['--map-current-user', '--keep-caps']), '--mount'];

function refuse(message) {
  console.error(message);
  process.exit(2);
}

if (![seed, faults, jobs, batch, strikes].every(Number.isInteger))
  refuse('--seed, --faults, --jobs, --batch and --strikes take integers');
if (!without.includes('users') && (!isRoot || without.includes('mounts')))
  refuse('A second user needs root and mounts. Run as root, or pass --without users.');
const mayMount = () =>
  spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'mount', '-t', 'tmpfs', 'kiln', '/tmp']).status === 0;
if (!without.includes('mounts') && !mayMount())
  refuse('Full disks need a tmpfs in a mount namespace, which is not allowed here. Pass --without mounts,users.');

const total = { faults: 0, compiles: 0, lost: 0, kinds: {}, without };

async function lane(laneSeed) {
  const base = fs.realpathSync(fs.mkdtempSync(`${os.tmpdir()}/kiln-faults-`));
  const plan = {
    base,
    seed: laneSeed,
    batch,
    strikes,
    faults: Math.ceil(faults / jobs),
    only: list(values.only),
    without,
  };
  const node = [process.execPath, `${import.meta.dirname}/lane.mjs`, JSON.stringify(plan)];
  const [program, ...args] = without.includes('mounts') ? node : [...UNSHARE, ...node];
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => child.kill());
  const closed = once(child, 'close');
  for await (const line of readline.createInterface(child.stdout)) {
    const { number, struck, compiles, problems } = JSON.parse(line);
    for (const kind of struck) total.kinds[kind] = (total.kinds[kind] ?? 0) + 1;
    total.faults += struck.length;
    total.compiles += compiles;
    console.error(`Seed ${laneSeed}, batch ${number}: ${total.faults} faults so far, ${total.lost} lost`);
    if (problems.length === 0) continue;
    total.lost += 1;
    const same = ['strikes', 'only', 'without']
      .flatMap((name) => (values[name] ? ` --${name} ${values[name]}` : []))
      .join('');
    console.error(`After ${struck.join(', ')}:\n  ${problems.join('\n  ')}`);
    console.error(`Repeat with --seed ${laneSeed} --batch ${number} --faults 1${same}\n`);
  }
  const [status] = await closed;
  if (status !== 0) {
    total.lost += 1;
    console.error(`The lane of --seed ${laneSeed} broke down.`);
  }
  fs.rmSync(base, { recursive: true, force: true });
}

process.setMaxListeners(0);
await Promise.all(Array.from({ length: jobs }, (_, at) => lane(seed + at)));
console.log(JSON.stringify(total, undefined, 2));
process.exitCode = total.lost > 0 ? 1 : 0;
