// Turns what the scan finds into plain data.
import { memoized } from '../base/memoize.ts';
import { unitsOf } from './binary.ts';
import { Demangler } from './demangle.ts';
import { Extractor } from './extract.ts';
import { readLinking } from './host.ts';
import { readKernels } from './image.ts';
import type { ArchitectureReport, FileReport, Image, ImageReport, UnitReport, Unreadable } from './model.ts';
import { scan } from './scan.ts';

export interface InspectOptions {
  kernels?: boolean;
  /** The folder to write each image to. */
  extract?: string;
}

export interface Inspection {
  files: FileReport[];
  extracted?: string[];
  errors: Unreadable[];
}

export async function inspectBinaries(inputs: readonly string[], options: InspectOptions = {}): Promise<Inspection> {
  const extractor = options.extract === undefined ? undefined : new Extractor(options.extract);
  const files: FileReport[] = [];
  const errors: Unreadable[] = [];
  for (const input of inputs) {
    const result = await scan(input, async (binary, { file, members }) => {
      const units: UnitReport[] = [];
      for await (const unit of unitsOf(binary)) {
        units.push({ ...unit, images: unit.images.map((image) => reportImage(image, options.kernels)) });
        for (const image of unit.images) extractor?.write(members.at(-1) ?? file, unit.index, image);
      }
      const { path, type, size, host, externalDeviceCode } = binary;
      const linking = host && readLinking(host);
      files.push({ path, type, size, ...linking, externalDeviceCode, architectures: summarise(units), units });
    });
    for (const error of result.errors) errors.push(error);
  }
  nameKernels(files);
  return { files, extracted: extractor?.written, errors };
}

function nameKernels(files: readonly FileReport[]): void {
  const images = files.flatMap(({ units }) => units).flatMap((unit) => unit.images);
  const kernels = images.flatMap((image) => image.kernels ?? []);
  const names = new Demangler().namesOf(kernels.map(({ symbol }) => symbol));
  for (const [index, kernel] of kernels.entries()) kernel.name = names[index] ?? kernel.symbol;
}

/** The kernels' names are not demangled yet. */
export function reportImage(image: Image, withKernels = false): ImageReport {
  const { open: _, ...report } = image;
  return withKernels ? { ...report, kernels: readKernels(image) } : report;
}

export function summarise(units: readonly UnitReport[]): ArchitectureReport[] {
  const rows = new Map<string, ArchitectureReport>();
  const rowOf = (target: string) => memoized(rows, target, () => ({ target, units: 0, size: 0, unpackedSize: 0 }));
  for (const { images } of units) {
    for (const { target, size, unpackedSize } of images) {
      rowOf(target).size += size;
      rowOf(target).unpackedSize += unpackedSize;
    }
    for (const target of new Set(images.map((image) => image.target))) rowOf(target).units++;
  }
  return [...rows.values()].sort((a, b) => compareTargets(a.target, b.target));
}

/** Machine code first, then by generation. Padding the number puts gfx90a after gfx908 and before gfx1030. */
export function compareTargets(a: string, b: string): number {
  const key = (target: string) => {
    const [, family = '', number = ''] = /^(sm_|compute_|lto_)(\d+)/.exec(target) ?? /^(gfx)(\w+)/.exec(target) ?? [];
    return `${['sm_', 'gfx', 'compute_', 'lto_', ''].indexOf(family)}${number.padStart(8, '0')}${target}`;
  };
  return key(a) < key(b) ? -1 : key(a) > key(b) ? 1 : 0;
}
