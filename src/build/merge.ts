// Unity builds: merges compiles into units that include several sources and so share the cost of their headers.
import path from 'node:path';
import { digestOfRecord } from '../base/digest.ts';
import { statOf } from '../base/files.ts';
import { assignBatches, type Weighed } from './batches.ts';
import type { BuildLog } from './build-log.ts';
import type { Action, Planning, Unit } from './model.ts';
import type { Language } from './sources.ts';
import type { Variant } from './variants.ts';

export interface Compile {
  action: Action;
  language: Language;
  /** The same compile command for another source file. */
  of(file: string): Action;
}

const ENDINGS: Record<Language, string> = { cuda: '.cu', hip: '.hip', opencl: '.cl', c: '.c', 'c++': '.cpp' };

export class Merger {
  /** For each object, the outputs of the targets that use it. */
  readonly #users = new Map<string, Set<string>>();

  constructor(
    private readonly planning: Planning,
    private readonly buildLog: BuildLog,
    private readonly cores: number,
  ) {}

  /** Records which target uses the compiles. Call it for every variant before any call of `unitsOf`. */
  announce({ target }: Variant, compiles: readonly Compile[]): void {
    for (const { action } of compiles) {
      this.#users.set(action.output, (this.#users.get(action.output) ?? new Set<string>()).add(target.output ?? ''));
    }
  }

  /** Only files used by the same set of targets are merged, so a source used twice still compiles once. */
  unitsOf({ target }: Variant, compiles: readonly Compile[]): Unit[] {
    const units: Unit[] = [];
    const groups = new Map<string, Map<string, Compile>>();
    for (const compile of compiles) {
      const { action, language } = compile;
      if ((target.merge ?? 'none') === 'none' || /["\\\n]/.test(action.label)) {
        units.push({ action });
        continue;
      }
      const key = digestOfRecord([language, target.merge, [...(this.#users.get(action.output) ?? [])]]);
      groups.set(key, (groups.get(key) ?? new Map()).set(action.label, compile));
    }
    for (const [key, group] of groups) {
      const files = [...group.keys()];
      for (const [index, batch] of (target.merge === 'cores' ? this.#batchesOf(key, files) : [files]).entries()) {
        const members = batch.map((file) => group.get(file) as Compile);
        units.push(this.#unitOf(members, [key, index]));
      }
    }
    return units;
  }

  #batchesOf(key: string, files: string[]): string[][] {
    const { batches } = this.buildLog.notes;
    batches[key] = assignBatches(this.#weigh(files), this.cores, batches[key] ?? []);
    return batches[key];
  }

  /** A file with no recorded time is taken to compile as fast, byte for byte, as those that have one. */
  #weigh(files: string[]): Weighed[] {
    const { times } = this.buildLog.notes;
    const sizeOf = (file: string): number => 1 + (statOf(path.resolve(this.planning.root, file))?.size ?? 0);
    const sized = files.map((file) => ({ file, size: sizeOf(file) }));
    const timed = sized.filter(({ file }) => times[file]);
    const ms = timed.reduce((sum, { file }) => sum + (times[file] ?? 0), 0);
    const rate = ms > 0 ? ms / timed.reduce((sum, { size }) => sum + size, 0) : 1;
    return sized.map(({ file, size }) => ({ file, weight: times[file] || size * rate }));
  }

  #unitOf(compiles: Compile[], identity: unknown): Unit {
    const [first] = compiles as [Compile];
    if (compiles.length === 1) return { action: first.action };
    const { root, generated, intermediate } = this.planning;
    const separately = compiles.map(({ action }) => action);
    const sources = separately.map(({ label }) => label);
    const file = intermediate('merged', identity, ENDINGS[first.language]);
    // Including the files, rather than copying them, keeps messages and debug information pointing at them.
    const folder = path.dirname(path.resolve(root, file));
    generated.set(file, sources.map((it) => `#include "${path.relative(folder, path.resolve(root, it))}"\n`).join(''));
    const label = `${sources[0]} and ${sources.length - 1} more`;
    return { action: { ...first.of(file), label, inputs: sources }, separately };
  }
}
