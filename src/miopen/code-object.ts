// Checks that some bytes are code that a GPU could load.
import { type AmdTarget, FEATURES, formatAmdTarget, GENERIC_TARGETS, parseAmdTarget } from '../binary/amd-targets.ts';
import { openBinary } from '../binary/binary.ts';
import { COMPRESSED_BUNDLE_MAGIC } from '../binary/bundle.ts';
import { loadDecoders } from '../binary/decompress.ts';
import { readElfHeader } from '../binary/elf.ts';
import type { Image } from '../binary/model.ts';
import { Source, startsWith } from '../binary/source.ts';

interface CodeObject {
  /** The ELF file, out of its bundle if it was in one. */
  elf: Buffer;
  version: number;
}

function runsOn(image: Image, device: AmdTarget): boolean {
  const built = parseAmdTarget(image.builtFor ?? image.target);
  // A processor newer than the readers' table has only a number, which proves nothing either way.
  if (/^amdgcn-0x(?!0$)/.test(built.processor)) return true;
  const same = built.processor === device.processor || GENERIC_TARGETS.get(built.processor)?.test(device.processor);
  const agrees = (a: string | undefined, b: string | undefined): boolean => !a || !b || a === b;
  return Boolean(same) && FEATURES.every((feature) => agrees(built[feature], device[feature]));
}

/** Throws unless `code` holds a linked code object for every one of `devices`. */
export async function readCodeObject(code: Buffer, devices: readonly AmdTarget[]): Promise<CodeObject> {
  if (startsWith(code, COMPRESSED_BUNDLE_MAGIC)) await loadDecoders();
  const units = [...(openBinary(Source.ofBytes('the code', code))?.units ?? [])];
  const images = units.flatMap((unit) => unit.images).filter(({ kind }) => kind === 'code-object');
  if (images.length === 0) throw new Error('it is not an AMD code object or a bundle of them');
  const image = images.find((candidate) => devices.every((device) => runsOn(candidate, device)));
  if (!image) {
    const wanted = devices.find((device) => !images.some((candidate) => runsOn(candidate, device))) ?? devices[0];
    const built = images.map(({ builtFor, target }) => builtFor ?? target).join(', ');
    throw new Error(`it is built for ${built}, not ${wanted && formatAmdTarget(wanted)}`);
  }
  if (image.relocatable) throw new Error('it is an object file that has not been linked');
  const source = image.open();
  // The ELF ABI version counts from code object V2.
  return { elf: source.all(), version: readElfHeader(source).abiVersion + 2 };
}
