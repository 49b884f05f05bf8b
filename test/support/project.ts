// A temporary project with a store of its own, in which commands run plain or through the shipped `kiln`.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { askAll } from '../../src/server/client.ts';
import { KILN, REPOSITORY } from './paths.ts';

export class Project {
  base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-test-')));
  root = `${this.base}/project`;
  store = `${this.base}/store`;
  tmp = `${this.base}/tmp`;
  env = {
    ...Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !/^(KILN_|MAKEFLAGS$|NODE_OPTIONS$)/.test(name)),
    ),
    HIP_PLATFORM: 'amd',
    KILN_DIR: this.store,
    TMPDIR: this.tmp,
    XDG_CONFIG_HOME: `${this.base}/config`,
    XDG_DATA_HOME: `${this.base}/data`,
  };

  /** Call inside a test: its server is stopped and its files are removed when the test ends. */
  constructor(files = {}) {
    for (const folder of [this.root, this.tmp]) fs.mkdirSync(folder);
    this.write(files);
    onTestFinished(async () => {
      await askAll('stop', { env: this.env, cwd: this.root });
      fs.rmSync(this.base, { recursive: true, force: true });
    });
  }

  /** For a test that is not about the first use of a store. */
  startQuickly() {
    fs.cpSync(process.env.TEST_TOOL_DIGESTS, `${this.store}/v1/entries`, { recursive: true });
  }

  /** Copies Kiln to `folder`, where a test may change it, and gives the path of the copy's command. */
  installCopy(folder = `${this.base}/installed`) {
    fs.cpSync(path.dirname(KILN), `${folder}/dist`, { recursive: true, filter: (file) => !file.endsWith('/types') });
    fs.cpSync(`${REPOSITORY}/native`, `${folder}/native`, { recursive: true });
    for (const name of ['node_modules', 'package.json']) fs.symlinkSync(`${REPOSITORY}/${name}`, `${folder}/${name}`);
    return `${folder}/dist/kiln`;
  }

  /** For a test that counts what the store holds. */
  forgetToolDigests() {
    fs.rmSync(`${this.store}/v1`, { recursive: true });
  }

  path(file) {
    return path.resolve(this.root, file);
  }

  /** Text that starts with #! becomes a program. */
  write(files) {
    for (const [file, content] of Object.entries(files)) {
      fs.mkdirSync(path.dirname(this.path(file)), { recursive: true });
      fs.writeFileSync(this.path(file), content, { mode: String(content).startsWith('#!') ? 0o755 : 0o644 });
    }
  }

  read(file, encoding = 'utf8') {
    return fs.readFileSync(this.path(file), encoding);
  }

  /** `command` is an array, or a string to split at spaces. The promise also has the `child`. */
  run(command, { cwd = '.', env = {}, input = '' } = {}) {
    const [program, ...args] = words(command);
    const folder = this.path(cwd);
    const child = spawn(program, args, { cwd: folder, env: { ...this.env, PWD: folder, ...env } });
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr']) {
      child[name].setEncoding('utf8').on('data', (text) => {
        output[name] += text;
      });
    }
    child.stdin.on('error', () => {}).end(input);
    const ended = new Promise((resolve, reject) => {
      child.on('error', reject).on('close', (status, signal) => resolve({ status: status ?? signal, ...output }));
    });
    return Object.assign(ended, { child });
  }

  kiln(command, options = {}) {
    return this.run([KILN, ...words(command)], options);
  }

  async json(command, options = {}) {
    return JSON.parse((await this.kiln([...words(command), '--json'], options)).stdout);
  }
}

export function words(command) {
  return Array.isArray(command) ? command : command.split(' ');
}
