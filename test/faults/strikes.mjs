// The faults that strike while a batch is at work. Each says whether it found something to strike.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { VERSIONS } from './checkout.mjs';
import { below, describe, signal } from './processes.mjs';
import { pathsUnder } from './rig.mjs';

const DAY = 86_400;
const filesUnder = (folder) => pathsUnder(folder).filter((file) => !file.endsWith('/'));
const servers = (all) => all.filter(({ isServer }) => isServer);

/** The file may have gone, or be a program that is running. */
function tryTo(change) {
  try {
    change();
    return true;
  } catch (error) {
    if (!['ENOENT', 'ETXTBSY', 'ENOTEMPTY', 'ENOSPC'].includes(error.code)) throw error;
    return false;
  }
}

/** Harms some of the store's files. */
function inStore(harm) {
  return ({ rig }, random) => {
    const folder = random.pick(['', '', '/v1/blobs', '/v1/entries']);
    const share = random.pick([1, 2, 5]);
    const files = filesUnder(rig.store + folder);
    return files.filter((file) => random.oneIn(share) && tryTo(() => harm(file, random))).length > 0;
  };
}

function overwrite(file, random) {
  const descriptor = fs.openSync(file, 'r+');
  try {
    const { size } = fs.fstatSync(descriptor);
    const noise = Buffer.alloc(random.pick([1, 8, 4096]), 1 + random.below(255));
    fs.writeSync(descriptor, noise, 0, Math.min(noise.length, size), random.below(size || 1));
  } finally {
    fs.closeSync(descriptor);
  }
}

function filling(disk) {
  return (batch, random) => {
    if (disk !== 'store') batch.shortages += 1;
    batch.isShort ||= disk !== 'store';
    batch.rig.fill(disk, random.below(random.pick([1, 64 << 10, 1 << 20, disk === 'tmp' ? 8 << 20 : 1])));
    return true;
  };
}

async function killClient({ rig, running }, random) {
  const job = random.pick([...running]);
  // Stopped first, to be sure that it is still Kiln: what a killed plain compiler leaves is not Kiln's to answer for.
  if (!signal(job.pid, 'SIGSTOP')) return false;
  for (let tries = 0; tries < 200 && /[RSD]/.test(describe(job.pid).state); tries++) await sleep(1);
  const { command, state } = describe(job.pid);
  const alone = below(rig.processes(), job.pid).length === 0;
  job.killed = state === 'T' && alone && /\/(client|cli\.js) /.test(command);
  if (job.killed) signal(job.pid, random.pick(['SIGKILL', 'SIGKILL', 'SIGINT', 'SIGTERM']));
  signal(job.pid, 'SIGCONT');
  return job.killed;
}

export const STRIKES = {
  'kill-server': (batch, random) => {
    const found = servers(batch.rig.processes());
    batch.serverKilled = true;
    return (
      found.length > 0 && signal(random.pick(found).pid, random.pick(['SIGKILL', 'SIGKILL', 'SIGKILL', 'SIGTERM']))
    );
  },
  'kill-worker': (batch, random) => {
    const found = batch.rig.processes().filter(({ isWorker }) => isWorker);
    batch.serverKilled = true;
    return found.length > 0 && signal(random.pick(found).pid, random.pick(['SIGKILL', 'SIGKILL', 'SIGSEGV']));
  },
  'kill-parked': ({ rig }, random) => {
    // A parked process listens on this descriptor (native/stops.c).
    const parked = rig.processes().filter(({ pid }) => fs.existsSync(`/proc/${pid}/fd/201`));
    return parked.length > 0 && signal(random.pick(parked).pid, random.pick(['SIGKILL', 'SIGTERM', 'SIGSEGV']));
  },
  'kill-client': killClient,
  'kill-compiler': ({ rig }, random) => {
    const all = rig.processes();
    const compilers = all.filter(({ isWorker }) => isWorker).flatMap(({ pid }) => below(all, pid));
    const name = random.pick(['SIGKILL', 'SIGKILL', 'SIGTERM', 'SIGSEGV']);
    return compilers.length > 0 && signal(random.pick(compilers).pid, name);
  },
  'fill-store': filling('store'),
  'fill-temporary': filling('tmp'),
  'fill-output': filling('out'),
  damage: inStore(overwrite),
  truncate: inStore((file, random) =>
    fs.truncateSync(file, random.oneIn(2) ? 0 : random.below(fs.statSync(file).size || 1)),
  ),
  delete: inStore((file) => fs.unlinkSync(file)),
  'remove-store': ({ rig }) => tryTo(() => fs.rmSync(rig.store, { recursive: true, maxRetries: 3 })),
  evict: async (batch, random) => {
    const env = { KILN_MAX_SIZE: random.pick(['1KiB', '100KiB']) };
    const { status, stdout, stderr } = await batch.rig.command(`cache ${random.pick(['clean', 'clear'])} --json`, {
      env,
    });
    if (status !== 0) batch.problems.push(`eviction ended with ${status}: ${stderr}`);
    return status === 0 && JSON.parse(stdout).removed.files > 0;
  },
  edit: ({ running }, random) => {
    const { checkout } = random.pick([...running]);
    const version = (checkout.version + 1 + random.below(VERSIONS - 1)) % VERSIONS;
    checkout.edit(version, { inPlace: random.oneIn(2), keepTimes: random.oneIn(2) });
    return true;
  },
  'move-times': ({ rig, running }, random) => {
    const { checkout } = random.pick([...running]);
    const time = Date.now() / 1000 + random.pick([-3650, -40, -1, 1, 3650]) * DAY;
    const files = pathsUnder(random.pick([checkout.folder, checkout.folder, rig.store, `${rig.base}/tmp`]));
    return files.filter((file) => tryTo(() => fs.lutimesSync(file, time, time))).length > 0;
  },
};
