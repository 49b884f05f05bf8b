// Compares a command's inputs and outputs with their state before the run, to decide what may be stored.
import fs from 'node:fs';
import path from 'node:path';
import { fileHolds, isInside, statOf, under } from '../base/files.ts';
import { stampOf } from '../base/stamp.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Draft } from './rpc.ts';
import { outermost, readTree, walk } from './tree.ts';

/** Construct this before the inputs are hashed for the key, so that any later change is detected. */
export class FileChanges {
  readonly #inputs = new Map<string, string>();
  readonly #oldOutputs = new Map<string, string>();

  constructor(
    private readonly cwd: string,
    inputs: readonly string[],
    private readonly outputs: readonly string[],
  ) {
    for (const name of inputs) this.#inputs.set(name, stampOf(statOf(under(cwd, name))));
  }

  /** Call just before the command starts. */
  noteOutputs(): void {
    for (const output of outermost(this.outputs)) {
      for (const [name, stats] of walk(under(this.cwd, output))) this.#oldOutputs.set(output + name, stampOf(stats));
    }
  }

  /**
   * Throws `Bypass` if an input changed. `now` is what the input patterns match after the run, which
   * may include new outputs.
   */
  checkInputs(now: readonly string[]): void {
    const { cwd } = this;
    const isOutput = (name: string): boolean =>
      this.outputs.some((output) => isInside(path.resolve(cwd, output), path.resolve(cwd, name)));
    const changed =
      [...this.#inputs].find(([name, stamp]) => stampOf(statOf(under(cwd, name))) !== stamp)?.[0] ??
      now.find((name) => !this.#inputs.has(name) && !isOutput(name));
    if (changed === undefined) return;
    const cure = isOutput(changed) ? `, which is also an output; leave it out with --in '!${changed}'` : '';
    throw new Bypass('an input changed during the run', changed + cure);
  }

  /** `spellings` are the paths by which the working folder may appear in outputs. */
  collectOutputs(spellings: readonly string[]): Omit<Draft, 'stdout' | 'stderr'> {
    const outside = this.#foldersOutside(spellings);
    const places = [...spellings, ...outside];
    const missing = this.outputs.find((output) => !statOf(under(this.cwd, output), false));
    if (missing !== undefined) throw new Bypass('an output is missing', missing);
    const leftovers: string[] = [];
    let namesFolder = false;
    const trees = outermost(this.outputs).map((output) => {
      const root = under(this.cwd, output);
      const tree = readTree(root);
      const files = tree.filter((entry) => entry.kind !== 'folder');
      const old = files.filter(
        ({ name }) => this.#oldOutputs.get(output + name) === stampOf(statOf(root + name, false)),
      );
      if (old.length > 0 && old.length === files.length) {
        const cure = tree[0]?.kind === 'link' ? ', which is a link; name what it points to' : '';
        throw new Bypass('the command did not write an output', output + cure);
      }
      for (const { name } of old) leftovers.push(output + name);
      namesFolder ||= files.some((entry) =>
        entry.kind === 'link'
          ? places.some((folder) => entry.target.includes(folder))
          : fileHolds(root + entry.name, places),
      );
      return tree;
    });
    return { trees, leftovers, namesFolder, outside };
  }

  /**
   * The folders outside `cwd` that relative names reach by `..` or links. They differ between
   * checkouts, and are not in the key.
   */
  #foldersOutside(spellings: readonly string[]): string[] {
    const folders = new Set<string>();
    for (const name of [...this.#inputs.keys(), ...this.outputs].filter((given) => !given.startsWith('/'))) {
      const [up] = /^(\.\.\/)+/.exec(path.normalize(name)) ?? [];
      if (up) for (const spelling of spellings) folders.add(path.resolve(spelling, up));
      const file = under(this.cwd, name);
      if (statOf(file)) folders.add(path.dirname(fs.realpathSync.native(file)));
    }
    return outermost([...folders].filter((folder) => !isInside(this.cwd, folder)));
  }
}
