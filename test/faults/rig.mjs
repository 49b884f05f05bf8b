// A lane's machine: small disks for the store, temporary files and outputs, and a way to run commands on them.
import { execFileSync, spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { MARK, processesOf, signal } from './processes.mjs';

const DIST = path.resolve(import.meta.dirname, '../..', process.env.KILN_TEST_DIST ?? 'dist');
const DISK_MIB = { store: 48, tmp: 48, out: 8 };
const HANG_MS = 120_000;
export const OTHER_USER = 65534;

const mount = (...args) => execFileSync('mount', args);

export class Rig {
  kiln = `${DIST}/kiln`;
  /** Known only when they are this lane's alone. */
  socketFolders = [];

  constructor(base, without) {
    this.base = base;
    this.has = (feature) => !without.includes(feature);
    this.store = `${base}/store/.cache/kiln`;
    this.env = {
      PATH: process.env.PATH,
      NVCC_PREPEND_FLAGS: process.env.NVCC_PREPEND_FLAGS,
      LANG: 'C',
      HOME: `${base}/store`,
      TMPDIR: `${base}/tmp`,
      KILN_JOBS: '3',
      [MARK]: base,
    };
    fs.chmodSync(base, 0o755);
    for (const [disk, size] of Object.entries(DISK_MIB)) {
      fs.mkdirSync(`${base}/${disk}`);
      if (this.has('mounts')) mount('-t', 'tmpfs', '-o', `size=${size}m`, 'kiln', `${base}/${disk}`);
    }
    if (this.has('mounts')) this.#mountTheRest();
  }

  #mountTheRest() {
    const { base } = this;
    fs.mkdirSync(`${base}/frozen`);
    mount('--bind', '-o', 'ro', `${base}/store`, `${base}/frozen`);
    for (const uid of [process.getuid(), ...(this.has('users') ? [OTHER_USER] : [])]) {
      const folder = `/tmp/kiln-${uid}`;
      if (fs.mkdirSync(folder, { recursive: true, mode: 0o700 })) fs.chownSync(folder, uid, -1);
      mount('-t', 'tmpfs', '-o', `mode=700,uid=${uid}`, 'kiln', folder);
      this.socketFolders.push(folder);
    }
    if (!this.has('users')) return;
    // Kiln and Node may be installed where only their owner can reach them.
    for (const folder of ['package', 'bin']) fs.mkdirSync(`${base}/${folder}`);
    fs.writeFileSync(`${base}/bin/node`, '');
    mount('--bind', path.dirname(DIST), `${base}/package`);
    mount('--bind', process.execPath, `${base}/bin/node`);
    this.kiln = `${base}/package/${path.basename(DIST)}/kiln`;
    this.env.PATH = `${base}/bin:${this.env.PATH}`;
  }

  /** The promise also has the `pid`. `status` is a number, a signal's name or "hung". */
  run([program, ...args], { cwd = this.base, env = {}, uid, umask = 0o022 } = {}) {
    const before = process.umask(umask);
    const child = spawn(program, args, { cwd, env: { ...this.env, ...env }, uid, gid: uid });
    process.umask(before);
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr']) {
      child[name].on('data', (text) => {
        output[name] += text;
      });
    }
    const ended = new Promise((resolve, reject) => {
      const timer = setTimeout(() => resolve({ status: 'hung', ...output }), HANG_MS).unref();
      child.on('error', reject).on('close', (status, name) => {
        clearTimeout(timer);
        resolve({ status: status ?? name, ...output });
      });
    });
    return Object.assign(ended, { pid: child.pid });
  }

  command(words, who) {
    return this.run([this.kiln, ...words.split(' ')], who);
  }

  processes() {
    return processesOf(this.base);
  }

  killAll() {
    for (const { pid } of this.processes()) signal(pid, 'SIGKILL');
  }

  /** Leaves `spare` bytes free. */
  fill(disk, spare) {
    const descriptor = fs.openSync(`${this.base}/${disk}/ballast`, 'a');
    const zeros = Buffer.alloc(1 << 20);
    try {
      for (;;) fs.writeSync(descriptor, zeros);
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
      fs.ftruncateSync(descriptor, Math.max(0, fs.fstatSync(descriptor).size - spare));
    } finally {
      fs.closeSync(descriptor);
    }
  }

  emptyDisks() {
    for (const disk of Object.keys(DISK_MIB)) fs.rmSync(`${this.base}/${disk}/ballast`, { force: true });
  }
}

/** Every path below a folder that may be changing. */
export function pathsUnder(folder) {
  try {
    return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      const file = `${folder}/${entry.name}`;
      return entry.isDirectory() ? [`${file}/`, ...pathsUnder(file)] : [file];
    });
  } catch {
    return [];
  }
}
