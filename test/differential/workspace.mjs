// A temporary project and store, in which compiles run with and without Kiln.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { meaning, wording } from '../support/objects.mjs';
import { installWrappers } from './wrappers.mjs';

/** In an argument, stands for the project's absolute path. */
export const PROJECT = '<project>';

const OUTPUTS = ['k.o', 'k.d', 'k.cubin'];
const CHANGE_ON_READ = path.join(import.meta.dirname, 'change-on-read.py');
/** A guard against hangs only. */
const TIMEOUT_MS = 240_000;

export class Workspace {
  constructor(kiln) {
    this.kiln = kiln;
    this.base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-differential-')));
    this.cwd = `${this.base}/project`;
    fs.mkdirSync(this.cwd);
    this.env = {
      ...process.env,
      AWS_EC2_METADATA_DISABLED: 'true',
      KILN_REMOTE: 'none',
      // So that steps also run on guessed inputs where there is one core.
      KILN_JOBS: '2',
      HIP_PLATFORM: 'amd',
      KILN_DIR: `${this.base}/store`,
      PWD: this.cwd,
    };
  }

  #run([program, ...args], env) {
    const options = { cwd: this.cwd, env: { ...this.env, ...env }, encoding: 'utf8', timeout: TIMEOUT_MS };
    const result = spawnSync(program, args, options);
    if (result.error) throw result.error;
    return result;
  }

  #compile(launcher, { argv, env, unrelatedEnv }) {
    const { status, stdout, stderr } = this.#run([...launcher, ...argv.map((arg) => arg.replace(PROJECT, this.cwd))], {
      ...env,
      ...unrelatedEnv,
    });
    const result = { status, stdout: wording(stdout), stderr: wording(stderr) };
    for (const name of OUTPUTS.filter((output) => fs.existsSync(`${this.cwd}/${output}`))) {
      // Sections go side by side with the messages, so that a finding names only those that differ.
      const content = meaning(`${this.cwd}/${name}`);
      if (typeof content === 'string') result[name] = content;
      else for (const [part, digest] of Object.entries(content)) result[`${name} ${part}`] = digest;
      fs.rmSync(`${this.cwd}/${name}`);
    }
    return result;
  }

  #text(name) {
    return fs.existsSync(`${this.cwd}/${name}`) ? fs.readFileSync(`${this.cwd}/${name}`, 'utf8') : null;
  }

  #target(link) {
    return fs.existsSync(`${this.cwd}/${link}`) ? fs.readlinkSync(`${this.cwd}/${link}`) : null;
  }

  holds({ files, links }) {
    return (
      Object.entries(files).every(([name, text]) => this.#text(name) === text) &&
      Object.entries(links).every(([link, target]) => this.#target(link) === target)
    );
  }

  modifiedAt(name) {
    return fs.statSync(`${this.cwd}/${name}`, { throwIfNoEntry: false })?.mtimeMs;
  }

  /** Touches only the files that differ, as an editor would. */
  write({ files, links = {}, times = {}, argv }) {
    for (const [name, text] of Object.entries(files)) {
      if (this.#text(name) === text) continue;
      fs.mkdirSync(path.dirname(`${this.cwd}/${name}`), { recursive: true });
      if (text === null) fs.rmSync(`${this.cwd}/${name}`);
      else fs.writeFileSync(`${this.cwd}/${name}`, text);
    }
    for (const [link, target] of Object.entries(links)) {
      if (this.#target(link) === target) continue;
      fs.rmSync(`${this.cwd}/${link}`, { force: true });
      fs.symlinkSync(target, `${this.cwd}/${link}`);
    }
    for (const [name, seconds] of Object.entries(times))
      if (this.modifiedAt(name) !== seconds * 1000) fs.utimesSync(`${this.cwd}/${name}`, seconds, seconds);
    installWrappers(argv, this.cwd);
  }

  compilePlain(edit) {
    return this.#compile([], edit);
  }

  compileWithKiln(edit) {
    const watcher = edit.during ? ['python3', CHANGE_ON_READ, JSON.stringify(edit.during)] : [];
    return this.#compile([...watcher, this.kiln], edit);
  }

  compileSibling(edit) {
    const argv = edit.argv.map((arg) => (arg === edit.sibling || arg === 'k.o' ? `sibling-${arg}` : arg));
    this.#compile([this.kiln], { ...edit, argv });
  }

  /** The report of a `kiln` command. */
  ask(...args) {
    const { status, stdout, stderr } = this.#run([this.kiln, ...args, '--json']);
    if (status !== 0) throw new Error(`kiln ${args.join(' ')} failed: ${stderr}`);
    return JSON.parse(stdout);
  }

  remove() {
    this.#run([this.kiln, 'server', 'stop']);
    fs.rmSync(this.base, { recursive: true, force: true });
  }
}
