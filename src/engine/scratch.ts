// A request's temporary folder, in the place where its compiler would have put temporary files.

import fs from 'node:fs';
import type { Environment } from '../base/files.ts';
import { withoutEndSlash } from '../base/files.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';

export class Scratch {
  readonly parent: string;
  #root: string | undefined;
  #count = 0;

  constructor(env: Environment, cwd: string) {
    this.parent = withoutEndSlash(temporaryParent(env, cwd));
  }

  /** False for a `TMPDIR` of the call's own, which its caller may remove as soon as it has the reply. */
  get outlastsCall(): boolean {
    return this.parent === '/tmp' || this.parent === new Scratch(process.env, '/').parent;
  }

  /** A path that nothing uses yet. */
  fresh(): string {
    this.#root ??= temporaryFolder(fs.realpathSync(this.parent), 'steps');
    this.#count += 1;
    return `${this.#root}/${this.#count}.d`;
  }

  async remove(): Promise<void> {
    if (this.#root) await fs.promises.rm(this.#root, { recursive: true, force: true, maxRetries: 2 });
  }
}
