// PTX text. It has kernels' names but no resources: registers are assigned when it is compiled.
import { LIMITS } from './limits.ts';
import type { Kernel } from './model.ts';
import type { Source } from './source.ts';

/** The directives that open a module, if `start` is the beginning of one. */
export function ptxHeader(start: Buffer): { target: string; ptxVersion: string } | undefined {
  const text = withoutComments(start.toString('latin1'));
  const [, ptxVersion, arch] = /^\s*\.version\s+(\d+\.\d+)\s+\.target\s+sm_(\d+[af]?)/.exec(text) ?? [];
  return ptxVersion ? { target: `compute_${arch}`, ptxVersion } : undefined;
}

export function ptxKernels(source: Source): Kernel[] {
  const text = source.all();
  const names = new Set<string>();
  for (let at = text.indexOf('.entry'); at >= 0; at = text.indexOf('.entry', at + 1)) {
    source.budget.count('kernels', 1, source.label);
    const before = text.toString('latin1', Math.max(0, at - 64), at);
    if (!/^\s*(\.(visible|weak)\s+)?$/.test(before.slice(before.lastIndexOf('\n') + 1))) continue;
    let start = at + '.entry'.length;
    while ((text[start] ?? 0xff) <= 0x20) start++;
    let end = start;
    while (end - start < LIMITS.nameBytes && /[\w$%]/.test(String.fromCharCode(text[end] ?? 0))) end++;
    if (end > start) names.add(text.toString('latin1', start, end));
  }
  return [...names].map((name) => ({ name, symbol: name }));
}

/** Whether it declares no function and no variable. */
export function ptxIsEmpty(source: Source): boolean {
  return !/\.(entry|func|global|const)\b/.test(withoutComments(source.all().toString('latin1')));
}

/** The text without the NULs that a fat binary ends it with. */
export function trimPtx(source: Source): Source {
  const tailAt = Math.max(0, source.size - 64);
  const end = source.peek(tailAt, 64).indexOf(0);
  return end < 0 ? source : source.slice(0, tailAt + end, 'text');
}

function withoutComments(text: string): string {
  return text.replace(/\/\/.*/g, '');
}
