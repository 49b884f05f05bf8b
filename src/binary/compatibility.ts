// Which code was built for an architecture, and which loads on a GPU. Pure functions over reports.
import { InputError } from '../base/errors.ts';
import { type AmdTarget, FEATURES, GENERIC_TARGETS, hasFeature, PROCESSORS, parseAmdTarget } from './amd-targets.ts';
import type { ImageReport } from './model.ts';

/** A caveat says what loading depends on; a reason adds to the list of what the unit has. */
export type Verdict = { loads: true; caveat?: string } | { loads: false; reason?: string };

const NVIDIA_TARGET = /^(?:sm|compute|lto)_([1-9]\d{1,2})([af]?)$/;
const AMD_TARGET = /^gfx\d[\da-z]*(-[\da-z]+)*(:(sramecc|xnack)[+-])*$/;
/** Binary compatibility is not promised among these, nor between them and desktop GPUs. */
const TEGRA = new Set([32, 53, 62, 72, 87, 101, 110]);

export function vendorOf(target: string): 'NVIDIA' | 'AMD' {
  return /^(sm_|compute_|lto_|unknown_|nvptx)/.test(target) ? 'NVIDIA' : 'AMD';
}

export function validateArchitecture(name: string): void {
  if (NVIDIA_TARGET.test(name) || name === 'amdgcnspirv' || isAmdTarget(name)) return;
  throw new InputError(`"${name}" is not an architecture. Write one like sm_90a, compute_90, gfx942 or gfx90a:xnack+.`);
}

export function validateGpu(name: string): void {
  if (/^sm_[1-9]\d{1,2}a?$/.test(name)) return;
  if (!isAmdTarget(name) || name.includes('generic')) {
    throw new InputError(`"${name}" is not a GPU. Name a real processor, like sm_90, gfx1201 or gfx90a:xnack+.`);
  }
  const gpu = parseAmdTarget(name);
  const impossible = FEATURES.find((feature) => gpu[feature] === '+' && !hasFeature(gpu.processor, feature));
  if (impossible && Object.values(PROCESSORS).includes(gpu.processor)) {
    throw new InputError(`"${name}" is not a GPU: ${gpu.processor} has no ${impossible}. Leave that feature out.`);
  }
}

function isAmdTarget(name: string): boolean {
  return AMD_TARGET.test(name) && FEATURES.every((feature) => name.split(feature).length <= 2);
}

/** By name. An AMD name matches whatever the state of the features that it leaves out. */
export function isBuiltFor(image: ImageReport, architecture: string): boolean {
  if (image.kind === 'unknown') return false;
  if (vendorOf(architecture) === 'NVIDIA') return image.target === architecture;
  const wanted = parseAmdTarget(architecture);
  return amdTargets(image).every(
    (code) => code.processor === wanted.processor && FEATURES.every((it) => !wanted[it] || wanted[it] === code[it]),
  );
}

/** Whether a runtime would find an image to load among one unit's. */
export function loadVerdict(images: readonly ImageReport[], gpu: string): Verdict {
  const judge = vendorOf(gpu) === 'NVIDIA' ? nvidiaVerdict : amdVerdict;
  const ready = images.filter((image) => !image.relocatable);
  const verdict = judge(ready, gpu);
  if (verdict.loads || verdict.reason || ready.length === images.length) return verdict;
  return { loads: false, reason: 'relocatable code loads only after a device link, so check the linked file' };
}

function nvidiaVerdict(images: readonly ImageReport[], gpu: string): Verdict {
  const device = Number(NVIDIA_TARGET.exec(gpu)?.[1]);
  const usable = images.filter((image) => nvidiaRuns(image, device));
  if (usable.some((image) => image.kind === 'cubin')) return { loads: true };
  const number = (image: ImageReport) => Number(NVIDIA_TARGET.exec(image.target)?.[1]);
  const newest = usable.sort((a, b) => number(b) - number(a))[0];
  if (!newest) return { loads: false };
  const driver = `by a driver that knows PTX ${newest.ptxVersion}`;
  return { loads: true, caveat: `needs a compile at load time, from ${newest.target}, ${driver}` };
}

function nvidiaRuns({ kind, target }: ImageReport, device: number): boolean {
  const [, digits, suffix] = NVIDIA_TARGET.exec(target) ?? [];
  if (!digits || (kind !== 'cubin' && kind !== 'ptx')) return false;
  const code = Number(digits);
  if (code === device) return true;
  if (code > device || suffix === 'a') return false;
  if (kind === 'ptx' && suffix === '') return true;
  return Math.floor(code / 10) === Math.floor(device / 10) && !TEGRA.has(code) && !TEGRA.has(device);
}

/** The runtime chooses by the label, and the loader then checks the code's own header. */
function amdTargets({ target, builtFor }: ImageReport): AmdTarget[] {
  return (builtFor ? [target, builtFor] : [target]).map(parseAmdTarget);
}

function amdVerdict(images: readonly ImageReport[], gpu: string): Verdict {
  const named = parseAmdTarget(gpu);
  const candidates = images
    .filter((image) => image.kind === 'code-object')
    .map(amdTargets)
    .filter((targets) =>
      targets.every(
        ({ processor }) => processor === named.processor || GENERIC_TARGETS.get(processor)?.test(named.processor),
      ),
    );
  const loadsWith = (device: AmdTarget) =>
    candidates.some((targets) => targets.every((code) => FEATURES.every((it) => !code[it] || code[it] === device[it])));

  // xnack is off unless the user turns it on. sramecc is a property of the board, so neither state can be assumed.
  const device: AmdTarget = { ...named, xnack: named.xnack ?? '-' };
  const states = named.sramecc ? [named.sramecc] : (['+', '-'] as const);
  const working = states.filter((sramecc) => loadsWith({ ...device, sramecc }));
  if (working.length === states.length) return { loads: true };
  if (working.length > 0) return { loads: true, caveat: `loads only where the GPU has sramecc${working[0]}` };
  if (images.some(({ kind, target }) => kind === 'spirv' && target === 'amdgcnspirv')) {
    return { loads: true, caveat: 'needs a compile at load time, from SPIR-V' };
  }
  if (!named.xnack && states.some((sramecc) => loadsWith({ ...named, sramecc, xnack: '+' }))) {
    return { loads: false, reason: `xnack is off by default, so name ${gpu}:xnack+ if yours is on` };
  }
  return { loads: false };
}
