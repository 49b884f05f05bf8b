import fs from 'node:fs';
import { expect } from 'vitest';
import { Project } from '../support/project.ts';

/** Counts the runs of a script, in a file outside every input and output. */
export class Counted extends Project {
  constructor(files) {
    super(files);
    this.startQuickly();
  }

  start(flags, script, options = {}) {
    const command = ['sh', '-c', `echo >> "$COUNT"; ${script}`];
    const env = { COUNT: `${this.base}/count`, ...options.env };
    return this.kiln(['exec', ...flags.split(' '), '--', ...command], { ...options, env });
  }

  get runs() {
    return fs.existsSync(`${this.base}/count`) ? this.read('../count').length : 0;
  }

  /** Whether the script ran. */
  async ran(flags, script, options = {}) {
    const before = this.runs;
    expect(await this.start(flags, script, options)).toMatchObject({ status: 0 });
    return this.runs > before;
  }

  /** Everything in a folder, as `find` and `cksum` see it. */
  async listing(cwd = '.') {
    const script = "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
    return (await this.run(['sh', '-c', script], { cwd })).stdout;
  }

  remove(...files) {
    for (const file of files) fs.rmSync(this.path(file), { recursive: true, force: true });
  }
}
