// A scratch folder, the tools under test, and a stopwatch.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';

const root = path.resolve(import.meta.dirname, '../..');
export const KILN = path.resolve(root, process.env.KILN_TEST_DIST ?? 'dist', 'kiln');
export const PEERS = path.join(root, '.tools/peers/bin');

/** The first two processors that this process may use. */
export const CORES = /Cpus_allowed_list:\s*(.*)/
  .exec(fs.readFileSync('/proc/self/status', 'latin1'))[1]
  .split(',')
  .flatMap((span) => {
    const [from, to = from] = span.split('-').map(Number);
    return Array.from({ length: to - from + 1 }, (_, at) => from + at);
  })
  .slice(0, 2);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export function childrenMs() {
  const [user, system] = fs.readFileSync('/proc/self/stat', 'latin1').split(') ')[1].split(' ').slice(13, 15);
  return (Number(user) + Number(system)) * 10;
}

async function freePort() {
  const server = net.createServer();
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** The benchmark's own copy of ccache or sccache, else the tests', else the one on PATH. */
const peer = (name) => [`${PEERS}/${name}`, `${root}/.tools/${name}/bin/${name}`].find(fs.existsSync) ?? name;

/**
 * A tool with an empty cache: `plain`, `ccache`, `sccache`, `kiln`, or the path of another build's `kiln`.
 * If `cores` is given, its commands are confined to that many processors.
 */
export class Rig {
  base = fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-bench-'));

  static async use(tool, cores, work) {
    const rig = new Rig(tool, cores, await freePort());
    try {
      if (rig.kiln) rig.run([rig.kiln, 'server', 'start']);
      if (tool === 'sccache') rig.run([...rig.launcher, '--start-server']);
      return await work(rig);
    } finally {
      if (rig.kiln) rig.run([rig.kiln, 'server', 'stop']);
      if (tool === 'sccache') rig.run([...rig.launcher, '--stop-server']);
      fs.rmSync(rig.base, { recursive: true, force: true });
    }
  }

  static useAll([tool, ...rest], cores, work, rigs = []) {
    return tool ? Rig.use(tool, cores, (rig) => Rig.useAll(rest, cores, work, [...rigs, rig])) : work(rigs);
  }

  constructor(tool, cores, port) {
    this.tool = tool;
    this.kiln = tool === 'kiln' ? KILN : tool.includes('/') ? path.resolve(tool) : undefined;
    this.launcher = tool === 'plain' ? [] : [this.kiln ?? peer(tool)];
    this.pin = cores ? ['taskset', '-c', CORES.slice(0, cores).join()] : [];
    const cache = `${this.base}/cache`;
    this.env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(KILN|S?CCACHE)_/.test(name))),
      ...{ KILN_DIR: cache, KILN_IDLE_TIMEOUT: '1d', CCACHE_DIR: cache, CCACHE_BASEDIR: this.base },
      // With nvcc installed, hipcc would call that.
      HIP_PLATFORM: 'amd',
      ...{ SCCACHE_DIR: cache, SCCACHE_SERVER_PORT: String(port), SCCACHE_DIRECT: 'true' },
    };
  }

  /** Files are dated in the past: the peers do not cache what has just been written. */
  write(files) {
    for (const [name, text] of Object.entries(files)) {
      const file = path.join(this.base, name);
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(file, text);
      this.clock = (this.clock ?? 1.7e9) + 1;
      fs.utimesSync(file, this.clock, this.clock);
    }
  }

  /** Returns the seconds taken. */
  run(argv, folder = '.', fails = false) {
    const cwd = path.resolve(this.base, folder);
    const [program, ...args] = [...this.pin, ...argv];
    const start = performance.now();
    const { status, stdout, stderr } = spawnSync(program, args, {
      cwd,
      env: { ...this.env, PWD: cwd },
      stdio: ['ignore', 'pipe', 'pipe'],
      maxBuffer: 1 << 30,
    });
    if ((status !== 0) !== fails)
      throw new Error(`${this.tool}: ${argv.join(' ')} ended with ${status}:\n${`${stdout}${stderr}`.slice(-4000)}`);
    return (performance.now() - start) / 1000;
  }

  /** In seconds. Processor time is the kernel's count; Kiln's includes its server's, until all is stored. */
  times(argv, folder, fails) {
    const serverMs = () => {
      const { cpuMs = 0, childCpuMs = 0 } = this.kiln ? this.kilnJson('server', 'status') : {};
      return cpuMs + childCpuMs;
    };
    const before = serverMs() + childrenMs();
    const wall = this.run(argv, folder, fails);
    return { wall, cpu: (childrenMs() + serverMs() - before) / 1000 };
  }

  parkedBytes() {
    return this.kilnJson('server', 'status').parked.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0);
  }

  /** The median of runs that a shell starts and times, as Node's own fork would swamp a hit. */
  repeat(argv, folder, count) {
    const loop =
      'n=$1; shift; while ((n--)); do a=$EPOCHREALTIME; "$@" >/dev/null 2>&1 || exit; echo "$a $EPOCHREALTIME"; done';
    const cwd = path.join(this.base, folder);
    const [program, ...args] = [...this.pin, 'bash', '-c', loop, 'bash', count, ...argv];
    const text = execFileSync(program, args, {
      cwd,
      env: { ...this.env, PWD: cwd },
      encoding: 'utf8',
    });
    return median(
      text
        .trim()
        .split('\n')
        .map((line) => line.split(' ').reduce((a, b) => b - a)),
    );
  }

  kilnJson(...args) {
    return JSON.parse(execFileSync(this.kiln, [...args, '--json'], { env: this.env, maxBuffer: 1 << 30 }));
  }
}

export function printTable(title, header, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  console.log([`\n### ${title}\n`, line(header), line(header.map(() => '---')), ...rows.map(line)].join('\n'));
}
