// One tool's copy of the project. The copies take turns at one path, so that the same paths reach every tool's objects.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from './code.mjs';

export const git = (folder, ...args) =>
  execFileSync('git', ['-C', folder, ...args], { encoding: 'utf8', maxBuffer: 1 << 30, stdio: 'pipe' }).trim();

export const [FIRST, SECOND] = ['checkout', 'second-worktree'];

/** What build tools compile to probe a compiler. */
const PROBES = /(^|\/)(\.git|meson-private|CMakeFiles\/\d[^/]*)\//;

/** Checks out a commit, with those of its submodules that `source` has. Nothing is fetched, and `source` is only read. */
function checkOut(source, folder, commit) {
  if (!fs.existsSync(`${folder}/.git`)) git(source, 'clone', '--quiet', '--shared', '--no-checkout', '.', folder);
  git(folder, 'checkout', '--quiet', '--detach', commit);
  for (const [, pinned, name] of git(folder, 'ls-tree', '-rz', 'HEAD').matchAll(/160000 commit (\w+)\t([^\0]+)/g))
    if (fs.existsSync(`${source}/${name}/.git`)) checkOut(`${source}/${name}`, `${folder}/${name}`, pinned);
}

/** Scripts with the compilers' names. Each takes their folder off PATH again, and calls the launcher. */
function writeWrappers(folder, names) {
  fs.mkdirSync(folder);
  const script = (name) => `#!/bin/sh\nPATH=$UNWRAPPED_PATH\nexec $LAUNCHER ${name} "$@"\n`;
  for (const name of names) fs.writeFileSync(`${folder}/${name}`, script(name), { mode: 0o755 });
}

export class Contender {
  /** The digest of each output, by its path and time. */
  #codes = new Map();

  /** `project` has the command line's options, the user's checkout as `source`, and the common path as `stage`. */
  constructor(rig, project) {
    Object.assign(this, { rig, project });
    fs.mkdirSync(`${rig.base}/stage`);
    this.prefix = rig.kiln && project['kiln-run'] ? [rig.kiln, 'run', '--'] : [];
    const launcher = this.prefix.length > 0 ? '' : rig.launcher.join();
    rig.env.LAUNCHER = launcher;
    for (const language of ['C', 'CXX', 'CUDA', 'HIP']) rig.env[`CMAKE_${language}_COMPILER_LAUNCHER`] = launcher;
    if (project.wrap) {
      writeWrappers(`${rig.base}/wrappers`, project.wrap.split(','));
      rig.env.UNWRAPPED_PATH = rig.env.PATH;
      if (launcher) rig.env.PATH = `${rig.base}/wrappers:${rig.env.PATH}`;
    }
  }

  /** The other methods may be called only within this one. */
  turn(work) {
    const own = `${this.rig.base}/stage`;
    fs.renameSync(own, this.project.stage);
    try {
      return work(this);
    } finally {
      fs.renameSync(this.project.stage, own);
    }
  }

  path(...names) {
    return path.join(this.project.stage, ...names);
  }

  checkOut(tree, commit) {
    checkOut(this.project.source, this.path(tree), commit);
  }

  prepare(tree) {
    if (this.project.prepare) this.rig.run(this.#command(tree, this.project.prepare), this.path(tree));
  }

  /** Gives the CPU seconds, the digests of all outputs, how many of them are new, and how Kiln answered the calls. */
  build(tree, { fails = false } = {}) {
    const { rig } = this;
    if (rig.kiln) rig.kilnJson('stats', '--zero');
    const { cpu } = rig.times(this.#command(tree, this.project.build), this.path(tree), fails);
    const known = this.#codes.size;
    const outputs = fails ? new Map() : this.#outputs(tree);
    return { cpu, outputs, built: this.#codes.size - known, stats: rig.kiln && rig.kilnJson('stats') };
  }

  #command(tree, script) {
    this.rig.env.CCACHE_BASEDIR = this.path(tree);
    return [...this.prefix, 'sh', '-c', script];
  }

  #outputs(tree) {
    const wanted = new RegExp(this.project.outputs);
    const made = git(this.path(tree), 'ls-files', '--others', '-z').split('\0');
    const outputs = new Map();
    for (const name of made.filter((one) => wanted.test(one) && !PROBES.test(one))) {
      const file = this.path(tree, name);
      const stat = fs.lstatSync(file);
      if (!stat.isFile()) continue;
      const version = `${file} ${stat.ctimeMs}`;
      if (!this.#codes.has(version)) this.#codes.set(version, codeOf(file));
      outputs.set(name, this.#codes.get(version));
    }
    return outputs;
  }
}
