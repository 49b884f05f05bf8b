// One heavy file for one architecture, as its author works on it: edits on two cores, and mistakes on one.
import { CORES, median, printTable, Rig } from './rig.mjs';

const EDITS = [
  ['Cold', {}],
  ['First kernel edit', { kernel: 2 }],
  ['Each later kernel edit', { kernel: 3 }],
  ['Each later kernel edit', { kernel: 4 }],
  ['Host edit', { host: 2 }],
];
const MISSING = 'int missing();\nint main() { return missing(); }\n';

function write(rig, subject, { host = 1, kernel = 1, more = '' }) {
  const text = subject.text.replace('HOST_VALUE', host).replace('KERNEL_VALUE', kernel) + more;
  rig.write({ [subject.file]: text, 'shared.h': '#pragma once\nconstexpr float kFactor = 2;\n' });
}

const command = (rig, subject, mode = ['-c']) => [
  ...[...rig.launcher, ...subject.command, subject.architectures[1]],
  ...[...mode, subject.file, '-o', 'k.out'],
];

/** The compilers' own files are read and hashed once per store, not once per build. */
function warmUp(rig, subject) {
  write(rig, { ...subject, text: 'int warm;\n' }, {});
  rig.run([...command(rig, subject), '-O1']);
}

/** Adds a sample to each row: wall and processor time as shares of the plain compile's, and the parked memory. */
function edits(plain, kiln, subject, add) {
  warmUp(kiln, subject);
  const state = {};
  const reference = () => {
    write(plain, subject, state);
    return plain.times(command(plain, subject));
  };
  const before = reference();
  const samples = EDITS.map(([title, change]) => {
    write(kiln, subject, Object.assign(state, change));
    const times = kiln.times(command(kiln, subject));
    return { title, ...times, bytes: kiln.parkedBytes() };
  });
  const after = reference();
  const [wall, cpu] = ['wall', 'cpu'].map((kind) => (before[kind] + after[kind]) / 2);
  for (const one of samples) add(one.title, [one.wall / wall, one.cpu / cpu, one.bytes, wall]);
}

function mistakes(plain, kiln, subject, add) {
  warmUp(kiln, subject);
  const fail = (rig, state, mode) => {
    write(rig, subject, state);
    return rig.times(command(rig, subject, mode), '.', true);
  };
  const compare = (title, reference, { wall, cpu }) =>
    add(title, [wall / reference.wall, cpu / reference.cpu, kiln.parkedBytes(), reference.wall]);
  const typo = fail(plain, { kernel: 'typo' });
  compare('A compile error, cold, on one core', typo, fail(kiln, { kernel: 'typo' }));
  compare('The next compile error, on one core', typo, fail(kiln, { kernel: 'another' }));
  fail(kiln, { more: MISSING }, []);
  compare('A repeated link error, on one core', ...[plain, kiln].map((rig) => fail(rig, { more: MISSING }, [])));
}

export async function editLoop(name, subject, rounds) {
  const rows = new Map();
  const add = (title, sample) => rows.set(title, [...(rows.get(title) ?? []), sample]);
  for (let round = 0; round < rounds; round++) {
    await Rig.useAll(['plain', 'kiln'], CORES.length, (rigs) => edits(...rigs, subject, add));
    await Rig.useAll(['plain', 'kiln'], 1, (rigs) => mistakes(...rigs, subject, add));
  }
  const cells = [...rows].map(([title, samples]) => {
    const [wall, cpu, bytes, seconds] = samples[0].map((_, at) => median(samples.map((sample) => sample[at])));
    return [title, `${seconds.toFixed(1)} s`, wall.toFixed(2), cpu.toFixed(2), `${(bytes / 1e9).toFixed(1)} GB`];
  });
  printTable(`${name}: the edit loop`, ['', 'plain', 'wall time', 'processor time', 'parked'], cells);
}
