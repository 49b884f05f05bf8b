// A request's temporary folder, in the place where its compiler would have put temporary files.
import fs from 'node:fs';
import { type Environment, listIfPresent, statOf, under } from '../base/files.ts';

const ABANDONED_MS = 600_000;
const swept = new Set<string>();

/** Removes what a killed server left behind. */
function sweep(parent: string): void {
  if (swept.has(parent)) return;
  swept.add(parent);
  for (const name of listIfPresent(parent)) {
    const pid = /^kiln-steps-(\d+)-/.exec(name)?.[1];
    const stats = pid && !statOf(`/proc/${pid}`) ? statOf(`${parent}/${name}`, false) : undefined;
    if (stats && stats.uid === process.getuid?.() && Date.now() - stats.mtimeMs > ABANDONED_MS) {
      fs.rmSync(`${parent}/${name}`, { recursive: true, force: true });
    }
  }
}

export class Scratch {
  readonly parent: string;
  #root: string | undefined;
  #count = 0;

  constructor(env: Environment, cwd: string) {
    this.parent = under(cwd, env.TMPDIR || '/tmp').replace(/(?<=.)\/+$/, '');
  }

  /** A path that nothing uses yet. */
  fresh(): string {
    if (!this.#root) {
      sweep(this.parent);
      this.#root = fs.realpathSync(fs.mkdtempSync(`${this.parent}/kiln-steps-${process.pid}-`));
    }
    this.#count += 1;
    return `${this.#root}/${this.#count}.d`;
  }

  async remove(): Promise<void> {
    if (this.#root) await fs.promises.rm(this.#root, { recursive: true, force: true, maxRetries: 2 });
  }
}
