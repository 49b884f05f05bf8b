// What changed between two builds. Files and units are pooled, because their names and order change freely.
import { memoized } from '../base/memoize.ts';
import { compareTargets, summarise } from './inspect.ts';
import type { ArchitectureReport, FileReport } from './model.ts';

export const RESOURCES = ['registers', 'scalarRegisters', 'spills', 'sharedBytes', 'scratchBytes'] as const;
export type Resources = { [R in (typeof RESOURCES)[number]]?: number };

/** `old` is absent for something added, and `new` for something removed. */
interface Change<T> {
  change: 'added' | 'removed' | 'changed';
  old?: T;
  new?: T;
}

export interface Difference {
  architectures: ({ target: string } & Change<Omit<ArchitectureReport, 'target'>>)[];
  /** Only for targets whose kernels both sides list: a new architecture does not repeat every kernel. */
  kernels: ({ target: string; name: string } & Change<Resources>)[];
}

export function diffFiles(before: readonly FileReport[], after: readonly FileReport[]): Difference {
  const architectures = compare(architecturesOf(before), architecturesOf(after))
    .map(([target, change]) => ({ target, ...change }))
    .sort((a, b) => compareTargets(a.target, b.target));
  const [oldKernels, newKernels] = [kernelsOf(before), kernelsOf(after)];
  const kernels = [...oldKernels]
    .sort(([a], [b]) => compareTargets(a, b))
    .flatMap(([target, old]) =>
      compare(old, newKernels.get(target) ?? old).map(([name, change]) => ({ target, name, ...change })),
    );
  return { architectures, kernels };
}

function architecturesOf(files: readonly FileReport[]) {
  return new Map(summarise(files.flatMap((file) => file.units)).map(({ target, ...figures }) => [target, figures]));
}

/**
 * By target and demangled name: the symbol of a kernel in an anonymous namespace changes with every build. A kernel
 * that several units hold gets the highest of each figure.
 */
function kernelsOf(files: readonly FileReport[]): Map<string, Map<string, Resources>> {
  const targets = new Map<string, Map<string, Resources>>();
  for (const image of files.flatMap((file) => file.units).flatMap((unit) => unit.images)) {
    if (!image.kernels) continue;
    const kernels = memoized(targets, image.target, () => new Map<string, Resources>());
    for (const kernel of image.kernels) {
      const highest: Resources = {};
      for (const resource of RESOURCES) {
        const values = [kernel[resource], kernels.get(kernel.name)?.[resource]].filter((value) => value !== undefined);
        if (values.length > 0) highest[resource] = Math.max(...values);
      }
      kernels.set(kernel.name, highest);
    }
  }
  return targets;
}

/** A figure that only one side records is not known to have changed. */
function differs(old?: number, now?: number): boolean {
  return old !== undefined && now !== undefined && old !== now;
}

function compare<T extends Record<string, number | undefined>>(
  before: Map<string, T>,
  after: Map<string, T>,
): [string, Change<T>][] {
  return [...new Set([...before.keys(), ...after.keys()])].sort().flatMap((key): [string, Change<T>][] => {
    const [old, now] = [before.get(key), after.get(key)];
    if (old && now && Object.keys(old).every((figure) => !differs(old[figure], now[figure]))) return [];
    return [[key, { change: !old ? 'added' : !now ? 'removed' : 'changed', old, new: now }]];
  });
}
