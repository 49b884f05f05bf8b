// A temporary project and store, in which compiles run with and without Kiln.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { meaning, wording } from '../support/objects.mjs';
import { installWrappers } from './wrappers.mjs';

const OUTPUTS = ['k.o', 'k.d', 'k.cubin'];
const SAVE_ON_READ = path.join(import.meta.dirname, 'save-on-read.py');
/** A guard against hangs only. */
const TIMEOUT_MS = 240_000;

export class Workspace {
  constructor(kiln) {
    this.kiln = kiln;
    this.base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-differential-')));
    this.cwd = `${this.base}/project`;
    fs.mkdirSync(this.cwd);
    this.env = {
      AWS_EC2_METADATA_DISABLED: 'true',
      KILN_REMOTE: 'none',
      ...process.env,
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
    const { status, stdout, stderr } = this.#run([...launcher, ...argv], { ...env, ...unrelatedEnv });
    const result = { status, stdout: wording(stdout), stderr: wording(stderr) };
    for (const name of OUTPUTS.filter((output) => fs.existsSync(`${this.cwd}/${output}`))) {
      result[name] = meaning(`${this.cwd}/${name}`);
      fs.rmSync(`${this.cwd}/${name}`);
    }
    return result;
  }

  read(name) {
    return fs.existsSync(`${this.cwd}/${name}`) ? fs.readFileSync(`${this.cwd}/${name}`, 'utf8') : undefined;
  }

  modifiedAt(name) {
    return fs.statSync(`${this.cwd}/${name}`).mtimeMs;
  }

  /** Touches only the files that differ, as an editor would. */
  write({ files, times = {}, argv }) {
    for (const [name, text] of Object.entries(files)) {
      if (this.read(name) === text) continue;
      fs.mkdirSync(path.dirname(`${this.cwd}/${name}`), { recursive: true });
      fs.writeFileSync(`${this.cwd}/${name}`, text);
    }
    for (const [name, seconds] of Object.entries(times))
      if (this.modifiedAt(name) !== seconds * 1000) fs.utimesSync(`${this.cwd}/${name}`, seconds, seconds);
    installWrappers(argv, this.cwd);
  }

  compilePlain(edit) {
    return this.#compile([], edit);
  }

  compileWithKiln(edit) {
    const { save } = edit;
    const saver = save ? ['python3', SAVE_ON_READ, save.file, save.text, `${save.afterReads}`] : [];
    return this.#compile([...saver, this.kiln], edit);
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
