// The rules about device code, applied to the binaries of one input.
import { type Binary, unitsOf } from './binary.ts';
import { isBuiltFor, loadVerdict, type Verdict, vendorOf } from './compatibility.ts';
import type { Demangler } from './demangle.ts';
import { deviceLinkedOffsets, importedSymbols } from './host.ts';
import { isEmptyImage } from './image.ts';
import { compareTargets, reportImage } from './inspect.ts';
import type { ImageReport, UnitReport } from './model.ts';
import type { Findings, ReleaseRules } from './rules.ts';

/** What is left in a linked file of its device link. */
interface DeviceLink {
  inputs: Set<UnitReport>;
  outputOffsets: Set<number>;
}

export class DeviceRules {
  private readonly vendors = new Set<string>();
  private readonly targetRules: [rule: 'arch' | 'runs-on', names: readonly string[]][] = [];
  private sawExternalCode = false;

  constructor(
    private readonly rules: ReleaseRules,
    private readonly findings: Findings,
    private readonly demangler: Demangler,
  ) {
    if (rules.arch?.length) this.targetRules.push(['arch', rules.arch]);
    if (rules.runsOn?.length) this.targetRules.push(['runs-on', rules.runsOn]);
  }

  async check(binary: Binary): Promise<void> {
    const file = binary.path;
    const units: UnitReport[] = [];
    const limitsKernels = this.rules.maxRegisters !== undefined || this.rules.maxSpills !== undefined;
    // Every header is read whatever the rules, so that a damaged file never passes.
    for await (const unit of unitsOf(binary)) {
      if ((!limitsKernels && this.targetRules.length === 0) || unit.images.every(isEmptyImage)) continue;
      units.push({ ...unit, images: unit.images.map((image) => reportImage(image, limitsKernels)) });
    }
    const link = findDeviceLink(binary, units);
    for (const unit of units) {
      for (const { target } of unit.images) this.vendors.add(vendorOf(target));
      if (link.inputs.has(unit)) continue;
      this.checkTargets(file, unit, link);
      this.checkLimit(file, unit, 'registers', this.rules.maxRegisters);
      this.checkLimit(file, unit, 'spills', this.rules.maxSpills);
    }
    if (!binary.externalDeviceCode) return;
    this.sawExternalCode = true;
    for (const [rule] of this.targetRules) {
      const message = 'its device code is held elsewhere, in .kpack files, and cannot be verified';
      this.findings.violations.push({ rule, file, message });
    }
  }

  /** An archive or folder may hold host-only files, but not only those. */
  finish(input: string): void {
    if (this.sawExternalCode) return;
    for (const [rule, names] of this.targetRules) {
      const absent = names.filter((name) => !this.vendors.has(vendorOf(name)));
      if (absent.length === 0) continue;
      const message = `has no device code${this.vendors.size > 0 ? ` for ${absent.join(', ')}` : ''}`;
      this.findings.violations.push({ rule, file: input, message });
    }
  }

  private checkTargets(file: string, unit: UnitReport, link: DeviceLink): void {
    const place = { file, unit: unit.index };
    const has = `${unit.sourceName ? `${unit.sourceName} has` : 'it has'} ${describeImages(unit.images)}`;
    const missing = namesFor(unit, this.rules.arch).filter((name) => !unit.images.some((it) => isBuiltFor(it, name)));
    if (missing.length > 0) {
      this.findings.violations.push({ rule: 'arch', ...place, message: `no code for ${missing.join(', ')}; ${has}` });
    }
    for (const gpu of namesFor(unit, this.rules.runsOn)) {
      let verdict = loadVerdict(unit.images, gpu);
      if (!verdict.loads && link.outputOffsets.has(unit.offset)) verdict = relinkVerdict(link, gpu);
      if (!verdict.loads) {
        const message = `cannot load on ${gpu}; ${has}${verdict.reason ? `; ${verdict.reason}` : ''}`;
        this.findings.violations.push({ rule: 'runs-on', ...place, message });
      } else if (verdict.caveat) {
        this.findings.notes.push({ rule: 'runs-on', ...place, message: `on ${gpu} it ${verdict.caveat}` });
      }
    }
  }

  private checkLimit(file: string, unit: UnitReport, resource: 'registers' | 'spills', limit?: number): void {
    if (limit === undefined) return;
    const place = { rule: `max-${resource}` as const, file, unit: unit.index };
    const machineCode = unit.images.filter(({ kind }) => kind === 'cubin' || kind === 'code-object');
    const kernels = machineCode.flatMap(({ target, kernels = [] }) =>
      kernels.map(({ symbol, [resource]: used }) => ({ target, symbol, used })),
    );
    const over = kernels.filter(({ used }) => used !== undefined && used > limit);
    const names = this.demangler.namesOf(over.map(({ symbol }) => symbol));
    for (const [index, { target, used }] of over.entries()) {
      const message = `${names[index]} has ${used} ${resource} on ${target}, over the limit of ${limit}`;
      this.findings.violations.push({ ...place, message });
    }
    const unknown = kernels.filter(({ used }) => used === undefined).length;
    const gap = machineCode.length === 0 ? 'it has no machine code' : unknown > 0 && `${unknown} kernels record none`;
    if (gap) this.findings.notes.push({ ...place, message: `${resource} not checked: ${gap}` });
  }
}

/** When both vendors are named, a unit answers for its own. When its own is not, it fails every name. */
function namesFor(unit: UnitReport, names: readonly string[] = []): readonly string[] {
  const own = names.filter((name) => unit.images.some(({ target }) => vendorOf(target) === vendorOf(name)));
  return own.length > 0 ? own : names;
}

function describeImages(images: readonly ImageReport[]): string {
  const names = images.map(({ target, builtFor, kind }) => {
    return target + (builtFor ? ` (really ${builtFor})` : kind === 'unknown' ? ' (unrecognised content)' : '');
  });
  return [...new Set(names)].sort(compareTargets).join(', ');
}

/** nvcc leaves the relocatable code in a file beside the code that it linked from it. */
function findDeviceLink({ host, type }: Binary, units: readonly UnitReport[]): DeviceLink {
  const inputs = units.filter((unit) => unit.section === '__nv_relfatbin');
  const linked =
    host &&
    inputs.length > 0 &&
    type !== 'object' &&
    // The device link defines these.
    !importedSymbols(host).some((symbol) => symbol.startsWith('__cudaRegisterLinkedBinary'));
  return { inputs: new Set(linked ? inputs : []), outputOffsets: linked ? deviceLinkedOffsets(host) : new Set() };
}

/** When the linked code does not suit the GPU, the driver links again, and needs suitable code from every input. */
function relinkVerdict({ inputs }: DeviceLink, gpu: string): Verdict {
  let caveat = 'needs a device link at load time';
  for (const { images, index } of inputs) {
    const linked = images.map((image) => ({ ...image, relocatable: false }));
    const verdict = loadVerdict(linked, gpu);
    if (!verdict.loads) return { loads: false, reason: `unit ${index}, which it was linked from, has nothing either` };
    if (verdict.caveat) caveat = `${verdict.caveat}, and then a device link`;
  }
  return { loads: true, caveat };
}
