// One file that is not an archive: a host ELF file, or device code by itself.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { InputError } from '../base/errors.ts';
import { BUNDLE_MAGIC, COMPRESSED_BUNDLE_MAGIC, entryTarget, readBundles } from './bundle.ts';
import { Elf, EM_AMDGPU, EM_CUDA, ET_DYN, ET_EXEC, ET_REL, isElf64, readElfHeader } from './elf.ts';
import { FATBIN_MAGIC, readFatbins } from './fatbin.ts';
import { hostType } from './host.ts';
import { describeImage, SNIFF_BYTES } from './image.ts';
import type { FileType, Image, Unit, UnitReport } from './model.ts';
import { groupIntoUnits, OFFLOAD_MAGIC, readOffloadImages } from './offload-binary.ts';
import { ptxHeader } from './ptx.ts';
import { type Source, startsWith } from './source.ts';

export interface Binary {
  path: string;
  type: FileType;
  size: number;
  /** Absent for bare device code. */
  host?: Elf;
  externalDeviceCode?: true | undefined;
  /** Read as they are asked for, so that only one unpacked bundle is in memory at a time. Iterate once. */
  units: Iterable<UnitReport<Image>>;
}

type Reader = (source: Source) => Iterable<Unit>;

const readOffloadBinaries: Reader = (source) => groupIntoUnits(readOffloadImages(source), 'offload-binary');
const readBare: Reader = (source) => [{ format: 'bare', offset: source.start, images: [describeImage(source)] }];

const BY_MAGIC: [string, Reader][] = [
  [FATBIN_MAGIC, (source) => readFatbins(source, false)],
  [BUNDLE_MAGIC, readBundles],
  [COMPRESSED_BUNDLE_MAGIC, readBundles],
  [OFFLOAD_MAGIC, readOffloadBinaries],
];

const BY_SECTION = new Map<string, Reader>([
  ['.nv_fatbin', (source) => readFatbins(source, false)],
  ['__nv_relfatbin', (source) => readFatbins(source, true)],
  ['.hip_fatbin', readBundles],
  ['.llvm.offloading', readOffloadBinaries],
]);

function bareReader(start: Buffer): Reader | undefined {
  return BY_MAGIC.find(([magic]) => startsWith(start, magic))?.[1] ?? (ptxHeader(start) && readBare);
}

export function looksLikeBinary(start: Buffer): boolean {
  return isElf64(start) || bareReader(start) !== undefined;
}

/** Undefined if it is some other kind of file. */
export function openBinary(source: Source): Binary | undefined {
  const start = source.peek(0, SNIFF_BYTES);
  const file = { path: source.label, size: source.size };
  const bare = (read: Reader): Binary => ({ ...file, type: 'device-code', units: numbered(read(source), source) });
  if (!isElf64(start)) {
    const read = bareReader(start);
    return read && bare(read);
  }
  const { machine, type } = readElfHeader(source);
  const host = new Elf(source);
  if (machine === EM_CUDA || machine === EM_AMDGPU) return bare(readBare);
  if (![ET_REL, ET_EXEC, ET_DYN].includes(type)) return undefined;
  if (host.sections.length === 0) {
    throw new InputError(`${source.label}: it has no section table. Name the file as it was before that was removed.`);
  }
  const externalDeviceCode = host.section('.rocm_kpack_ref') && true;
  return { ...file, type: hostType(host), host, externalDeviceCode, units: numbered(hostUnits(host), source) };
}

/** Yields to the event loop after each unit, which is when Node frees what the zstd addon unpacked. */
export async function* unitsOf({ units }: Binary): AsyncGenerator<UnitReport<Image>> {
  for (const unit of units) {
    yield unit;
    await nextTurn();
  }
}

function* hostUnits(elf: Elf): Generator<Unit> {
  // Under -fgpu-rdc each entry of the bundle is a section, named after its ID.
  const entries: [Image, number][] = [];
  for (const section of elf.sections) {
    const read = BY_SECTION.get(section.name);
    if (read) for (const unit of read(elf.content(section))) yield { ...unit, section: section.name };
    const target = section.name.startsWith(BUNDLE_MAGIC) && entryTarget(section.name.slice(BUNDLE_MAGIC.length));
    if (target && section.size > 0)
      entries.push([describeImage(elf.content(section), target), elf.source.start + section.offset]);
  }
  yield* groupIntoUnits(entries, 'bundle');
}

function* numbered(units: Iterable<Unit>, file: Source): Generator<UnitReport<Image>> {
  let index = 0;
  for (const unit of units) {
    file.budget.count('units', 1, file.label);
    yield { index: ++index, ...unit, offset: unit.offset - file.start };
  }
}
