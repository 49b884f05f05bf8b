// Whether a path that a miss is blamed on is really in the output. The engine also ties a result to a path on
// suspicion, or because only a dependency file or a message holds it.
import path from 'node:path';
import { attempt } from '../base/errors.ts';
import { fileHolds, statOf } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { bitcodePatterns } from '../binary/bitcode.ts';
import type { Artifact } from '../engine/artifact.ts';
import type { Step } from '../engine/step.ts';
import { isOfRoot } from '../inputs/facts.ts';
import type { Comparison } from './changes.ts';
import type { Cause } from './format.ts';

function holds(file: string, folder: string): boolean {
  return attempt(() => statOf(file)?.isFile() && fileHolds(file, [folder, ...bitcodePatterns(folder)])) ?? false;
}

export class PathsInOutputs {
  /** The roots that a stored result was rejected for. */
  #suspects: string[] = [];
  readonly #found = new Map<string, boolean>();

  expect(comparison: Comparison | undefined): void {
    this.#suspects = (comparison?.changes ?? []).flatMap(([[kind], folder]) => (isOfRoot(kind) ? folder : []));
  }

  /** A step's code is searched as it is made, because a fat binary may hold it compressed. */
  searchStep({ generatesCode, outputsWithLineMarkers = [] }: Step<unknown>, outputs: Record<string, Artifact>): void {
    if (!generatesCode) return;
    const files = Object.entries(outputs).flatMap(
      ([name, { file }]) => (!outputsWithLineMarkers.includes(name) && file) || [],
    );
    for (const folder of this.#suspects) if (files.some((file) => holds(file, folder))) this.#found.set(folder, true);
  }

  /** Sets `inOutput` on each `path` cause. `outputs` are absolute. */
  mark(causes: readonly Cause[], cwd: string, outputs: readonly string[], args: readonly string[] = []): void {
    const depfiles = args.filter((_, at) => args[at - 1] === '-MF').map((name) => path.resolve(cwd, name));
    const files = outputs.filter((file) => !file.endsWith('.d') && !depfiles.includes(file));
    for (const cause of causes.filter(({ kind }) => kind === 'path')) {
      const folder = (cause.subject === 'working folder' ? cwd : cause.to) ?? '';
      cause.inOutput =
        folder[0] === '/' && memoized(this.#found, folder, () => files.some((file) => holds(file, folder)));
    }
  }
}
