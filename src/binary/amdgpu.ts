// AMD code objects, V2 to V6: their target, and their kernels' resources.
import { type AmdTarget, formatAmdTarget, hasFeature, PROCESSORS } from './amd-targets.ts';
import { Elf, type ElfHeader, SHT_SYMTAB } from './elf.ts';
import { readMessagePack } from './message-pack.ts';
import type { Kernel } from './model.ts';
import type { Source } from './source.ts';

const OS_ABI_HSA = 64;
const NOTE_V2_ISA = 3;
const NOTE_METADATA = 32;
const STT_V2_KERNEL = 10;
/** From V4, a feature takes two bits: unsupported, any, off, on. */
const STATES = [undefined, undefined, '-', '+'] as const;

export function codeObjectTarget(source: Source, { flags, abiVersion, osAbi }: ElfHeader): string {
  const number = flags & 0xff;
  if (number === 0) return targetFromNote(new Elf(source));
  const target: AmdTarget = { processor: PROCESSORS[number] ?? `amdgcn-0x${number.toString(16)}` };
  if (osAbi === OS_ABI_HSA && abiVersion >= 2) {
    target.xnack = STATES[(flags >> 8) & 3];
    target.sramecc = STATES[(flags >> 10) & 3];
  } else {
    // Before V4 there is no "any".
    if (hasFeature(target.processor, 'xnack')) target.xnack = flags & 0x100 ? '+' : '-';
    if (hasFeature(target.processor, 'sramecc')) target.sramecc = flags & 0x200 ? '+' : '-';
  }
  return formatAmdTarget(target);
}

/** Early V2 objects leave `e_flags` empty. */
function targetFromNote(elf: Elf): string {
  for (const { owner, type, body } of elf.notes()) {
    if (owner !== 'AMD' || type !== NOTE_V2_ISA) continue;
    const isa = body.read(4, 12, 'the ISA version');
    return `gfx${isa.readUInt32LE(0)}${isa.readUInt32LE(4)}${isa.readUInt32LE(8).toString(16)}`;
  }
  return 'amdgcn-0x0';
}

export function codeObjectKernels(elf: Elf): Kernel[] {
  if (elf.header.osAbi === OS_ABI_HSA && elf.header.abiVersion === 0) return v2Kernels(elf);
  const kernels: Kernel[] = [];
  // Linking several objects leaves a note from each.
  for (const { owner, type, body } of elf.notes()) {
    if (owner !== 'AMDGPU' || type !== NOTE_METADATA) continue;
    const entries = field(readMessagePack(body), 'amdhsa.kernels') ?? [];
    if (!Array.isArray(entries)) throw body.damaged('amdhsa.kernels is not a list');
    body.budget.count('kernels', entries.length, body.label);
    for (const entry of entries) kernels.push(toKernel(entry, body));
  }
  return kernels;
}

/** Kernels written in assembly leave out keys that a compiler always writes. */
function toKernel(entry: unknown, note: Source): Kernel {
  const name = field(entry, '.name') ?? field(entry, '.symbol');
  if (typeof name !== 'string') throw note.damaged('a kernel has no name');
  const figure = (key: string) => {
    const value = field(entry, key);
    return typeof value === 'number' ? value : undefined;
  };
  const spills = [figure('.vgpr_spill_count'), figure('.sgpr_spill_count')].filter((count) => count !== undefined);
  const symbol = name.replace(/\.kd$/, '');
  return {
    name: symbol,
    symbol,
    registers: figure('.vgpr_count'),
    scalarRegisters: figure('.sgpr_count'),
    spills: spills.length > 0 ? spills.reduce((sum, count) => sum + count) : undefined,
    sharedBytes: figure('.group_segment_fixed_size'),
    scratchBytes: figure('.private_segment_fixed_size'),
  };
}

function field(map: unknown, key: string): unknown {
  return typeof map === 'object' && map !== null ? (map as Record<string, unknown>)[key] : undefined;
}

/** A V2 kernel starts with an `amd_kernel_code_t`. */
function v2Kernels(elf: Elf): Kernel[] {
  const kernels: Kernel[] = [];
  for (const { name, type, section: index, value } of elf.symbols(SHT_SYMTAB)) {
    const section = elf.sections[index];
    if (type !== STT_V2_KERNEL || !section) continue;
    elf.source.budget.count('kernels', 1, elf.source.label);
    const code = elf.content(section).read(value - section.address, 88, `kernel ${name}`);
    kernels.push({
      name,
      symbol: name,
      registers: code.readUInt16LE(86),
      scalarRegisters: code.readUInt16LE(84),
      sharedBytes: code.readUInt32LE(64),
      scratchBytes: code.readUInt32LE(60),
    });
  }
  return kernels;
}
