// What the readers find. The `…Report` types are the JSON of `kiln inspect`.
import type { Source } from './source.ts';

export type ImageKind = 'cubin' | 'ptx' | 'lto-ir' | 'code-object' | 'bitcode' | 'spirv' | 'unknown';
export type Compression = 'lz4' | 'zstd' | 'zlib';

/** A figure that the code does not record is absent, never zero. */
export interface Kernel {
  name: string;
  symbol: string;
  /** Per thread; on AMD, vector registers. */
  registers?: number;
  scalarRegisters?: number;
  /** AMD: spilled registers. NVIDIA: spill and refill instructions. */
  spills?: number;
  sharedBytes?: number;
  scratchBytes?: number;
}

/** One unit's code for one target. */
export interface ImageReport {
  /** `sm_90a`, `compute_90`, `lto_90`, `gfx90a:xnack+` … */
  target: string;
  kind: ImageKind;
  /** Bytes in the file. The images of a compressed bundle share its size in proportion. */
  size: number;
  unpackedSize: number;
  compression?: Compression;
  /** It cannot load until it has been device-linked. */
  relocatable: boolean;
  /** The target in a code object's own header, where its container says something else. */
  builtFor?: string;
  ptxVersion?: string;
  kernels?: Kernel[];
}

export interface Image extends ImageReport {
  /** The unpacked code. Valid only while the scan is at the file that holds it. */
  open(): Source;
}

/** The device code of one translation unit or one device link. The runtime picks one image from each. */
export interface UnitReport<I = ImageReport> {
  /** Counted from 1 in each file. */
  index: number;
  format: 'fatbin' | 'bundle' | 'offload-binary' | 'bare';
  section?: string;
  offset: number;
  sourceName?: string;
  images: I[];
}

export type Unit = Omit<UnitReport<Image>, 'index'>;

/** What the dynamic loader sees of a host file. */
export interface Linking {
  needed: string[];
  soname?: string;
  runpath?: string;
  rpath?: string;
  executableStack: boolean;
}

export interface ArchitectureReport {
  target: string;
  units: number;
  size: number;
  unpackedSize: number;
}

export type FileType = 'executable' | 'shared-library' | 'object' | 'device-code';

export interface FileReport extends Partial<Linking> {
  /** A member of an archive is `archive(member)`. */
  path: string;
  type: FileType;
  size: number;
  /** The device code is in separate `.kpack` files. */
  externalDeviceCode?: true;
  architectures: ArchitectureReport[];
  units: UnitReport[];
}

export interface Unreadable {
  file: string;
  message: string;
}
