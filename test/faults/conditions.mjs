// The faults that last a whole batch. Each gives the batch's checkouts, as a unit's name and who builds it.
import fs from 'node:fs';
import { OTHER_USER, pathsUnder } from './rig.mjs';

const CHEAP = ['gcc', 'exec', 'build'];

export function ordinary(_rig, random, names) {
  return ['gcc', random.pick(names), random.pick(names)].map((name) => [name, {}]);
}

/** The socket of the lane's own server must take its user's call and no other's. */
export async function socketProblems(rig) {
  await rig.command('server start');
  const [folder] = rig.socketFolders;
  const socket = pathsUnder(folder).find((file) => /-[0-9a-f]{16}$/.test(file));
  const script = `net.connect(process.argv[1], () => process.exit()).on('error', ({ code }) => console.log(code))`;
  const [own, other] = await Promise.all(
    [undefined, OTHER_USER].map((uid) => rig.run(['node', '-e', script, socket], { uid })),
  );
  return own.status === 0 && own.stdout === '' && other.stdout === 'EACCES\n'
    ? []
    : [`the socket: ${JSON.stringify({ own, other })}`];
}

export const CONDITIONS = {
  '64-clients': (_rig, random, names) => {
    const compilers = ['gcc', random.pick(['gcc', ...names.filter((name) => !CHEAP.includes(name))])];
    return Array.from({ length: 64 }, (_, at) => [compilers[at % 16 === 1 ? 1 : 0], {}]);
  },
  'two-users': (rig, random) => {
    fs.mkdirSync(rig.store, { recursive: true });
    const shared = random.oneIn(3)
      ? [rig.store]
      : [rig.store, ...pathsUnder(rig.store).filter((at) => at.endsWith('/'))];
    for (const folder of shared) fs.chmodSync(folder, 0o777);
    const other = { uid: OTHER_USER, umask: random.pick([0, 0o022, 0o077]), env: { LOGNAME: 'second' } };
    const name = random.pick(CHEAP);
    return [
      ['gcc', {}],
      ['gcc', other],
      [name, {}],
      [name, other],
    ];
  },
  'read-only-home': (rig, random, names) => {
    fs.mkdirSync(`${rig.base}/store/empty`, { recursive: true });
    const homes = rig.has('mounts') ? [`${rig.base}/frozen`, `${rig.base}/frozen/empty`] : ['/proc'];
    const who = { env: { HOME: random.pick(homes) } };
    return ['gcc', random.pick(names)].map((name) => [name, who]);
  },
  'missing-home': (rig, random, names) => {
    const above = ['/proc', ...(rig.has('mounts') ? [`${rig.base}/frozen`] : [])];
    // Root would make a store in /.
    const unset = rig.has('users') && random.oneIn(2);
    const who = unset
      ? { uid: OTHER_USER, env: { HOME: undefined } }
      : { env: { HOME: `${random.pick(above)}/missing` } };
    return ['gcc', random.pick(unset ? CHEAP : names)].map((name) => [name, who]);
  },
};
