// NVIDIA machine code: its target, and its kernels' resources.
import { type Elf, SHT_SYMTAB, STT_FUNC, STT_OBJECT } from './elf.ts';
import type { Kernel } from './model.ts';

const STO_ENTRY = 0x10;
const COMPAT_ACCELERATOR = 9;
const INFO = { frameSize: 0x11, stackSize: 0x12, registers: 0x2f, toolkit: 0x37, annotations: 0x55 };
const ANNOTATION_SPILL = 1;
/** The stack size of a kernel that recurses. */
const UNBOUNDED = 0xffffffff;
/** The oldest toolkit that was seen to mark spills (12.9). In older code, no mark proves nothing. */
const MARKS_SPILLS = 129;

/** The layout goes by the ABI version, not by the toolkit: one CUDA 12.8 library holds both. */
export function cubinTarget(elf: Elf): string {
  const { abiVersion, flags } = elf.header;
  if (abiVersion < 8) return `sm_${flags & 0xff}${flags & 0x800 ? 'a' : ''}`;
  // CUDA 13 moved the `a` from the flags to an attribute. An `f` is recorded only by the fat binary around it.
  const specific = flags & 0x8 || hasAcceleratorAttribute(elf);
  return `sm_${(flags >> 8) & 0xff}${specific ? 'a' : ''}`;
}

function hasAcceleratorAttribute(elf: Elf): boolean {
  for (const [id, data] of records(elf, '.nv.compat')) if (id === COMPAT_ACCELERATOR) return data[0] === 1;
  return false;
}

export function cubinKernels(elf: Elf): Kernel[] {
  const figures = new Map<string, number>();
  for (const [id, data] of records(elf, '.nv.info')) {
    if (data.length === 8) figures.set(`${id} ${data.readUInt32LE(0)}`, data.readUInt32LE(4));
  }
  const kernels: Kernel[] = [];
  for (const { index, name, type, other, section } of elf.symbols(SHT_SYMTAB)) {
    if (type !== STT_FUNC || !(other & STO_ENTRY) || section === 0) continue;
    elf.source.budget.count('kernels', 1, elf.source.label);
    const figure = (id: number) => figures.get(`${id} ${index}`);
    const sizeOf = (prefix: string) => elf.section(prefix + name)?.size ?? 0;
    const stack = figure(INFO.stackSize) ?? figure(INFO.frameSize) ?? 0;
    kernels.push({
      name,
      symbol: name,
      // Older toolkits keep the count only in the top byte of the code section's `sh_info`.
      registers: figure(INFO.registers) ?? ((elf.section(`.text.${name}`)?.info ?? 0) >>> 24 || undefined),
      spills: countSpills(elf, name, stack),
      sharedBytes: sizeOf('.nv.shared.'),
      scratchBytes: stack === UNBOUNDED ? undefined : stack + sizeOf('.nv.local.'),
    });
  }
  return kernels;
}

/** Whether it defines no function and no variable. */
export function cubinIsEmpty(elf: Elf): boolean {
  for (const { name, type, section } of elf.symbols(SHT_SYMTAB)) {
    // Relocatable cubins give variables a processor-specific type.
    const isContent = type === STT_FUNC || type === STT_OBJECT || type >= 10;
    if (isContent && section !== 0 && !/^(\.nv\.|__nv_reservedSMEM|__U[DF]T)/.test(name)) return false;
  }
  return true;
}

function countSpills(elf: Elf, kernel: string, stack: number): number | undefined {
  let spills = 0;
  let toolkit = 0;
  for (const [id, data] of records(elf, `.nv.info.${kernel}`)) {
    if (id === INFO.toolkit && data.length === 4) toolkit = data.readUInt32LE(0);
    if (id !== INFO.annotations) continue;
    // Pairs of a kind and an instruction's offset.
    for (let at = 0; at + 8 <= data.length; at += 8) if (data.readUInt32LE(at) === ANNOTATION_SPILL) spills++;
  }
  return spills > 0 || stack === 0 || toolkit >= MARKS_SPILLS ? spills : undefined;
}

/** Records of u8 format, u8 attribute and u16: in format 4 the length of the data that follows, else the value. */
function* records(elf: Elf, name: string): Generator<[attribute: number, data: Buffer]> {
  const section = elf.section(name);
  if (!section) return;
  const content = elf.content(section);
  const bytes = content.all();
  for (let at = 0; at + 4 <= bytes.length; ) {
    const sized = bytes[at] === 4;
    const end = at + 4 + (sized ? bytes.readUInt16LE(at + 2) : 0);
    if (end > bytes.length) throw content.damaged(`the record at offset ${at} overruns the section`);
    yield [bytes.readUInt8(at + 1), bytes.subarray(at + (sized ? 4 : 2), end)];
    at = end;
  }
}
