// A target's GPU architectures: checked, and spelled as each compiler wants them.
import { formatAmdTarget, hasFeature, PROCESSORS, parseAmdTarget } from '../binary/amd-targets.ts';
import { Mistake } from './mistake.ts';
import { keysOf, type Variant } from './variants.ts';

export type Platform = 'cuda' | 'hip';

const NVIDIA = `35 37 50 52 53 60 61 62 70 72 75 80 86 87 88 89 90 90a 100 100a 100f 101 101a 101f 103 103a 103f
  110 110a 110f 120 120a 120f 121 121a 121f`
  .split(/\s+/)
  .flatMap((number) => [`sm_${number}`, `compute_${number}`]);
const AMD = Object.values(PROCESSORS).flatMap((processor) => {
  const states = (feature: 'sramecc' | 'xnack'): string[] =>
    hasFeature(processor, feature) ? ['', `:${feature}+`, `:${feature}-`] : [''];
  return states('sramecc').flatMap((sramecc) => states('xnack').map((xnack) => processor + sramecc + xnack));
});
const KNOWN = new Set([...NVIDIA, ...AMD]);

export function platformOf([first]: readonly string[]): Platform | undefined {
  return first === undefined ? undefined : first.startsWith('gfx') ? 'hip' : 'cuda';
}

function withXnack(name: string): string[] {
  const target = parseAmdTarget(name);
  if (target.xnack || !hasFeature(target.processor, 'xnack')) return [name];
  return (['+', '-'] as const).map((xnack) => formatAmdTarget({ ...target, xnack }));
}

export function architecturesOf(variant: Variant): string[] {
  const { archs = [], xnack } = variant.target;
  const names = archs.map((given, index) => {
    const keys = keysOf(variant, 'archs', index);
    // A leading ! skips validation, for an architecture that is newer than this list.
    if (/^!(gfx|sm_|compute_)[\w:+-]+$/.test(given)) return given.slice(1);
    const name = given.replace(/(:xnack[+-])(:sramecc[+-])$/, '$2$1');
    if (!KNOWN.has(name)) throw new Mistake(keys, `unknown architecture "${given}"`, [given, [...KNOWN]]);
    return name;
  });
  if (names.some((name) => platformOf([name]) !== platformOf(names))) {
    throw new Mistake(keysOf(variant, 'archs'), 'mixes NVIDIA and AMD; make a target or a variant for each');
  }
  return [...new Set(xnack ? names.flatMap(withXnack) : names)];
}

export function architectureArgs(archs: readonly string[]): string[] {
  if (platformOf(archs) === 'cuda') {
    return archs.map((name) => `-gencode=arch=${name.replace('sm_', 'compute_')},code=${name}`);
  }
  return [...archs.map((name) => `--offload-arch=${name}`), ...codeObjectVersion(archs)];
}

/** Generic targets exist only from version 6, which clang 19 does not choose by itself. */
export function codeObjectVersion(archs: readonly string[]): string[] {
  return archs.some((name) => name.includes('-generic')) ? ['-mcode-object-version=6'] : [];
}

/** `<base arch>/<name>`. Undefined when Tensile would make no file of this source for this architecture. */
export function codeObjectName(stem: string, arch: string, tensile: boolean): string | undefined {
  if (platformOf([arch]) === 'cuda') return `${arch}/${stem}.${arch.startsWith('sm_') ? 'cubin' : 'ptx'}`;
  const { processor, sramecc, xnack } = parseAmdTarget(arch);
  const suffix = xnack ? `-xnack${xnack}` : '';
  if (!tensile) return `${processor}/${stem}${sramecc ? `-sramecc${sramecc}` : ''}${suffix}.hsaco`;
  // Tensile's loader never tries a name with sramecc in it.
  if (!stem.includes('TensileLibrary')) return `${processor}/${stem}.so-000-${processor}${suffix}.hsaco`;
  if (stem.includes('fallback')) return `${processor}/${stem}_${processor}${suffix}.hsaco`;
  return (stem + suffix).includes(processor + suffix) ? `${processor}/${stem}${suffix}.hsaco` : undefined;
}
