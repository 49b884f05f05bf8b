// One piece of device code, whatever held it: what it is, and what is in it.
import { parseAmdTarget } from './amd-targets.ts';
import { codeObjectKernels, codeObjectTarget } from './amdgpu.ts';
import { cubinIsEmpty, cubinKernels, cubinTarget } from './cubin.ts';
import { ELF_MAGIC, Elf, EM_AMDGPU, EM_CUDA, ET_REL, isElf64, readElfHeader } from './elf.ts';
import type { Image, Kernel } from './model.ts';
import { ptxHeader, ptxIsEmpty, ptxKernels } from './ptx.ts';
import { type Source, startsWith } from './source.ts';

/** Enough for any magic number, and for the comment that opens a PTX file. */
export const SNIFF_BYTES = 1024;
/** Empty images are a few kilobytes. Larger ones are not unpacked to find out. */
const EMPTY_IMAGE_BYTES = 64 * 1024;

/** `label` is the target that the container gives it, if there is a container. */
export function describeImage(source: Source, label?: string): Image {
  source.budget.count('images', 1, source.label);
  const { target: own, ...facts } = identify(source);
  const target = label ?? own ?? 'unknown';
  const builtFor = facts.kind === 'code-object' && own && contradicts(own, target) ? own : undefined;
  return { target, size: source.size, unpackedSize: source.size, ...facts, builtFor, open: () => source };
}

function identify(source: Source): Pick<Image, 'kind' | 'relocatable' | 'ptxVersion'> & { target?: string } {
  const start = source.peek(0, SNIFF_BYTES);
  if (startsWith(start, 'BC\xc0\xde') || startsWith(start, '\xde\xc0\x17\x0b')) {
    return { kind: 'bitcode', relocatable: true };
  }
  if (startsWith(start, '\x03\x02\x23\x07')) return { kind: 'spirv', relocatable: false };
  if (isElf64(start)) {
    const header = readElfHeader(source);
    const relocatable = header.type === ET_REL;
    if (header.machine === EM_CUDA) return { kind: 'cubin', relocatable, target: cubinTarget(new Elf(source)) };
    if (header.machine === EM_AMDGPU) {
      return { kind: 'code-object', relocatable, target: codeObjectTarget(source, header) };
    }
  }
  const ptx = startsWith(start, ELF_MAGIC) ? undefined : ptxHeader(start);
  return { kind: ptx ? 'ptx' : 'unknown', relocatable: false, ...ptx };
}

function contradicts(own: string, label: string): boolean {
  // A processor newer than our table has only a number, and the label is the best name for it.
  if (!own.startsWith('gfx')) return false;
  const [actual, claimed] = [parseAmdTarget(own), parseAmdTarget(label)];
  const differs = (key: keyof typeof actual) => actual[key] !== undefined && actual[key] !== claimed[key];
  return differs('processor') || differs('xnack') || differs('sramecc');
}

/** Undefined for the kinds of code that only a compiler can read. Names are not demangled yet. */
export function readKernels(image: Image): Kernel[] | undefined {
  if (image.kind === 'cubin') return cubinKernels(new Elf(image.open()));
  if (image.kind === 'code-object') return codeObjectKernels(new Elf(image.open()));
  return image.kind === 'ptx' ? ptxKernels(image.open()) : undefined;
}

/**
 * nvcc makes a fat binary for a source file with no device code, and another, for its default architecture, each time
 * it links. The CUDA runtime never needs those. HIP runtimes may load every bundle, so an AMD image always counts.
 */
export function isEmptyImage(image: Image): boolean {
  if (image.unpackedSize > EMPTY_IMAGE_BYTES) return false;
  if (image.kind === 'cubin') return cubinIsEmpty(new Elf(image.open()));
  return image.kind === 'ptx' && ptxIsEmpty(image.open());
}
