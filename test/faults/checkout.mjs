// Tiny projects, each with one command and a header that has a few versions, and what the plain tools make of them.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { meaning, wording } from '../support/objects.mjs';

export const VERSIONS = 3;
const HEADER = (version) => `#define VALUE 100${version}\n`;
const C = '#include "value.h"\n#warning a message\nint table[20000] = {VALUE};\nint f(int x) { return x * VALUE; }\n';
const KERNEL = '#include "value.h"\n__global__ void k(int *x) { *x *= VALUE; }\nint host() { return VALUE; }\n';
const MANIFEST = '[targets.a]\nkind = "object"\nsources = ["a.c", "b.c"]\nflags = ["-w"]\noutput = "out/a.o"\n';
const COPY = ['sh', '-c', 'cat value.h a.c > out/a.txt && echo copied'];

const compiler = (command, files) => ({ files, plain: command, cached: command });

function hipUnit() {
  const version = [19, 22, 15].find((number) => spawnSync(`clang++-${number}`, ['--version']).status === 0);
  if (!version || !fs.existsSync('/usr/include/hip')) return {};
  const flags = '-x hip -nogpuinc -nogpulib -cuid=k --offload-arch=gfx906 --offload-arch=gfx90a -c k.hip -o out/k.o';
  return { hip: compiler([...clangHip(version), ...flags.split(' ')], { 'k.hip': TINY_HIP + KERNEL }) };
}

export function unitsOf(rig) {
  return {
    gcc: compiler('gcc -c a.c -MMD -o out/a.o'.split(' '), { 'a.c': C }),
    nvcc: compiler('nvcc -c k.cu -MMD -o out/k.o'.split(' '), { 'k.cu': KERNEL }),
    cubin: compiler('nvcc -cubin k.cu -o out/k.cubin'.split(' '), { 'k.cu': KERNEL }),
    ...(rig.has('hip') ? hipUnit() : {}),
    exec: {
      files: { 'a.c': C },
      plain: COPY,
      cached: ['exec', '--in', 'value.h', 'a.c', '--out', 'out/a.txt', '--', ...COPY],
    },
    build: {
      files: { 'a.c': C, 'b.c': 'int b;\n', 'kiln.toml': MANIFEST },
      plain: [rig.kiln, 'build', '--no-cache'],
      cached: ['build'],
      showsProgress: true,
    },
  };
}

let made = 0;

export class Checkout {
  version = 0;
  /** Goes up with each edit. */
  edits = 0;
  /** The versions that it has had. */
  seen = new Set([0]);

  /** `who` is the user and environment that build it. */
  constructor(rig, name, unit, who = {}) {
    Object.assign(this, { rig, name, unit, who });
    this.folder = `${rig.base}/src/${made}`;
    this.out = `${rig.base}/out/${made++}`;
    for (const folder of [this.folder, this.out]) {
      fs.mkdirSync(folder, { recursive: true });
      if (who.uid) fs.chownSync(folder, who.uid, who.uid);
    }
    fs.symlinkSync(this.out, `${this.folder}/out`);
    for (const [file, text] of Object.entries({ ...unit.files, 'value.h': HEADER(0) }))
      fs.writeFileSync(`${this.folder}/${file}`, text);
  }

  /** The size stays. No reader sees half a header: it is renamed into place, or one byte of it changes. */
  edit(version, { inPlace = true, keepTimes = false } = {}) {
    const file = `${this.folder}/value.h`;
    const { atimeMs, mtimeMs } = fs.statSync(file);
    const written = inPlace ? file : `${file}.new`;
    fs.writeFileSync(written, HEADER(version), { flag: inPlace ? 'r+' : 'w' });
    if (keepTimes) fs.utimesSync(written, atimeMs / 1000, mtimeMs / 1000);
    if (!inPlace) fs.renameSync(written, file);
    this.version = version;
    this.edits += 1;
    this.seen.add(version);
  }

  start(env = {}) {
    const options = { ...this.who, cwd: this.folder, env: { ...this.who.env, ...env } };
    return this.rig.run([this.rig.kiln, ...this.unit.cached], options);
  }

  /** Hidden files may be Kiln's temporary ones, which are looked for once everything has ended. */
  outputNames() {
    return fs.readdirSync(this.out).filter((name) => name[0] !== '.');
  }

  removeOutputs() {
    for (const name of this.outputNames()) fs.rmSync(`${this.out}/${name}`, { force: true });
  }

  outputs() {
    const files = {};
    for (const name of this.outputNames()) {
      try {
        files[name] = meaning(`${this.out}/${name}`);
      } catch (error) {
        if (error.code !== 'ENOENT') files[name] = 'unreadable';
      }
    }
    return files;
  }

  outcome({ status, stdout, stderr }) {
    const messages = this.unit.showsProgress && status === 0 ? '' : wording(stderr);
    return { status, stdout, stderr: messages, files: this.outputs() };
  }

  remove() {
    for (const folder of [this.folder, this.out]) fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** What the plain command gives for each version. */
export async function oracleOf(rig, name, unit) {
  const outcomes = [];
  for (let version = 0; version < VERSIONS; version++) {
    const checkout = new Checkout(rig, name, unit);
    checkout.edit(version);
    const outcome = checkout.outcome(await rig.run(unit.plain, { cwd: checkout.folder }));
    const repeated = outcomes.some(({ files }) => isDeepStrictEqual(files, outcome.files));
    if (outcome.status !== 0 || repeated) throw new Error(`${name} is no oracle: ${JSON.stringify(outcome)}`);
    outcomes.push(outcome);
    checkout.remove();
  }
  return outcomes;
}
