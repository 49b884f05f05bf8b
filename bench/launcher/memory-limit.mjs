// `ninja -j32` on heavy files in a cgroup of its own, with and without Kiln. Needs the right to make that cgroup.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { KILN, printTable, Rig } from './rig.mjs';

const LIMIT = 1500e6;
const FILES = 8;

function ownCgroup() {
  const text = fs.readFileSync('/proc/self/cgroup', 'utf8');
  const v1 = /^\d+:memory:(.*)$/m.exec(text)?.[1];
  return v1
    ? [`/sys/fs/cgroup/memory${v1}`, 'memory.limit_in_bytes']
    : [`/sys/fs/cgroup${/^0::(.*)$/m.exec(text)[1]}`, 'memory.max'];
}

export async function memoryLimit(subject) {
  const [parent, limitFile] = ownCgroup();
  const group = `${parent}/kiln-bench-${process.pid}`;
  const rows = [];
  fs.mkdirSync(group);
  try {
    fs.writeFileSync(`${group}/${limitFile}`, String(LIMIT));
    for (const launcher of ['', KILN]) {
      await Rig.use('plain', 2, (rig) => {
        const names = Array.from({ length: FILES }, (_, at) => `k${at}`);
        for (const [at, name] of names.entries())
          rig.write({ [`${name}.cu`]: subject.text.replace(/(HOST|KERNEL)_VALUE/g, at) });
        const rule = `rule cc\n  command = $$LAUNCHER ${subject.command.join(' ')} -arch=sm_80 -c $in -o $out\n`;
        rig.write({
          'shared.h': 'constexpr float kFactor = 2;\n',
          'build.ninja': rule + names.map((name) => `build ${name}.o: cc ${name}.cu\n`).join(''),
        });
        // With 32 jobs allowed, only memory holds Kiln back.
        const options = {
          cwd: rig.base,
          env: { ...rig.env, LAUNCHER: launcher, KILN_JOBS: '32' },
          stdio: 'ignore',
          timeout: 600_000,
        };
        const start = performance.now();
        spawnSync('sh', ['-c', 'echo $$ >"$0/cgroup.procs" && exec ninja -j32 -k0', group], options);
        const seconds = ((performance.now() - start) / 1000).toFixed(0);
        const { events, failures } = rig.kilnJson('stats');
        rig.run([KILN, 'server', 'stop']);
        const built = names.filter((name) => fs.existsSync(`${rig.base}/${name}.o`)).length;
        rows.push([
          launcher ? 'kiln' : 'plain',
          `${built} of ${FILES}`,
          `${seconds} s`,
          launcher ? JSON.stringify({ failures, ...events }) : '',
        ]);
      });
    }
  } finally {
    await fs.promises
      .rmdir(group)
      .catch(() => new Promise((resolve) => setTimeout(resolve, 2000)).then(() => fs.rmdirSync(group)));
  }
  printTable(`ninja -j32 under ${LIMIT / 1e6} MB`, ['', 'built', 'time', 'events'], rows);
}
