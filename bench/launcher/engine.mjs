// What Kiln's own processes cost: the main thread, cold builds of tiny files, and a hit beside other work.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { KILN, median, printTable, Rig } from './rig.mjs';

const range = (count) => Array.from({ length: count }, (_, at) => at);
const threadMs = (pid) => Number(fs.readFileSync(`/proc/${pid}/schedstat`, 'latin1').split(' ')[0]) / 1e6;

/** Each is another file, so that it is cold. */
function cudaFile(rig, subject, n) {
  const text = subject.text.replace('HOST_VALUE', n).replace('KERNEL_VALUE', n).replaceAll('scale', `scale${n}`);
  rig.write({ [`k${n}.cu`]: text, 'shared.h': 'constexpr float kFactor = 2;\n' });
  return [...rig.launcher, ...subject.command, ...subject.architectures.slice(0, 2), '-c', `k${n}.cu`];
}

/** Plain and through Kiln in turns, on one core. The time includes storing, which `server status` waits for. */
function coldCudaFiles(subject, rounds) {
  return Rig.use('plain', 1, (plain) =>
    Rig.use('kiln', 1, (kiln) => {
      kiln.run(cudaFile(kiln, subject, 0));
      const samples = range(rounds).map((round) => {
        const before = kiln.kilnJson('server', 'status');
        const mainBefore = threadMs(before.pid);
        const plainSeconds = plain.run(cudaFile(plain, subject, round + 1));
        const seconds = kiln.run(cudaFile(kiln, subject, round + 1));
        const after = kiln.kilnJson('server', 'status');
        const cpuMs = after.cpuMs + after.childCpuMs - before.cpuMs - before.childCpuMs;
        return [
          threadMs(before.pid) - mainBefore,
          after.cpuMs - before.cpuMs,
          seconds / plainSeconds,
          cpuMs / 1000 / plainSeconds,
        ];
      });
      return range(4).map((at) => median(samples.map((sample) => sample[at])));
    }),
  );
}

const MAKEFILE = 'all: $(patsubst %.c,%.o,$(wildcard *.c))\n%.o: %.c\n\t$(LAUNCHER) gcc -O2 -c $< -o $@\n';

function tinyCFiles(tool) {
  return Rig.use(tool, 2, (rig) => {
    const source = (n) => [`k${n}.c`, `#include <stdio.h>\nvoid say${n}(void) { puts("${n}"); }\n`];
    rig.write({ ...Object.fromEntries(range(200).map(source)), Makefile: MAKEFILE, 'warm/w.c': 'int w;\n' });
    rig.run([...rig.launcher, 'gcc', '-c', 'w.c'], 'warm');
    return rig.run(['make', '-j2', `LAUNCHER=${rig.launcher[0]}`]);
  });
}

/** The slowest of the hits that are served while another request's 1 GiB input is hashed. */
function hitBesideHashing() {
  return Rig.use('kiln', 2, async (rig) => {
    rig.write({ 'a.c': 'int x;\n', 'big.s': '.incbin "big", 0, 4\n', big: '' });
    fs.truncateSync(`${rig.base}/big`, 1 << 30);
    const hit = [KILN, 'gcc', '-c', 'a.c'];
    for (const _ of range(4)) rig.run(hit);
    const hashing = spawn(KILN, ['gcc', '-c', 'big.s'], { cwd: rig.base, env: rig.env });
    const times = [];
    while (hashing.exitCode === null) {
      times.push(rig.run(hit));
      await sleep(20);
    }
    return Math.max(...times);
  });
}

export async function engineCosts(subject, rounds) {
  const [mainMs, ownMs, wall, cpu] = await coldCudaFiles(subject, 2 * rounds + 1);
  const [ratios, waits] = [[], []];
  for (const _ of range(rounds)) {
    ratios.push((await tinyCFiles('kiln')) / (await tinyCFiles('ccache')));
    waits.push(await hitBesideHashing());
  }
  printTable(
    "Kiln's own costs",
    ['Case', 'Median'],
    [
      ["Main thread's time for a cold CUDA file", `${mainMs.toFixed(0)} ms`],
      ["All of Kiln's processes, for that file", `${ownMs.toFixed(0)} ms`],
      ['That file on one core, against plain: until the reply; until stored', `${wall.toFixed(2)}; ${cpu.toFixed(2)}`],
      ['200 tiny C files, cold, 2 jobs, against ccache', median(ratios).toFixed(2)],
      ['The slowest hit while another request hashes 1 GiB', `${(median(waits) * 1000).toFixed(0)} ms`],
    ],
  );
}
