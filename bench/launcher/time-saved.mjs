// The time saved that `kiln stats` reports, against the difference between a plain build and the same build through Kiln.
import { childrenMs, median, printTable, Rig } from './rig.mjs';

const BUILDS = {
  cold: {},
  unchanged: {},
  'comment in the header': { comment: '// A comment.\n' },
  'host edit': { host: 2 },
};
const C_FILE = {
  file: 'k.c',
  text: '#include <stdio.h>\n#include "shared.h"\nint scale(void) { return puts("KERNEL_VALUE") + HOST_VALUE; }\n',
  command: ['gcc', '-O2'],
  architectures: [],
};

function serverMs(rig) {
  const { cpuMs, childCpuMs } = rig.kilnJson('server', 'status');
  return cpuMs + childCpuMs;
}

/** Each file is compiled plain and then through Kiln. Processor time is the kernel's count, the server's included. */
function errors(plain, kiln, subject, count) {
  const state = { comment: '', host: 1 };
  let chargedMs = 0;
  return Object.values(BUILDS).map((change) => {
    const { comment, host } = Object.assign(state, change);
    const totals = [0, 0];
    for (let at = 0; at < count; at++) {
      const file = `${at}${subject.file}`;
      const text = subject.text.replace('HOST_VALUE', host).replace('KERNEL_VALUE', at);
      for (const [side, rig] of [plain, kiln].entries()) {
        rig.write({ [file]: text.replaceAll('scale', `scale${at}`), 'shared.h': `${comment}enum { kFactor = 2 };\n` });
        const before = childrenMs();
        rig.run([...rig.launcher, ...subject.command, ...subject.architectures.slice(0, 2), '-c', file]);
        totals[side] += childrenMs() - before;
      }
    }
    const server = serverMs(kiln) - chargedMs;
    chargedMs += server;
    return (kiln.kilnJson('stats', '--zero').savedMs - (totals[0] - totals[1] - server)) / totals[0];
  });
}

export async function timeSaved(files, rounds) {
  const subjects = {
    '100 C files': [C_FILE, 100],
    '3 CUDA files': [files['nvcc-small'], 3],
    '3 HIP files': [files['hip-small'], 3],
  };
  const rows = [];
  for (const [name, [subject, count]] of Object.entries(subjects)) {
    const samples = [];
    for (let round = 0; round < rounds; round++)
      samples.push(
        await Rig.use('plain', 1, (plain) => Rig.use('kiln', 1, (kiln) => errors(plain, kiln, subject, count))),
      );
    rows.push([name, ...Object.keys(BUILDS).map((_, at) => median(samples.map((one) => one[at])).toFixed(3))]);
  }
  printTable(
    "Error of the reported time saved, as a share of the plain build's time",
    ['', ...Object.keys(BUILDS)],
    rows,
  );
}
