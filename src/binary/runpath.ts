// Sets the RUNPATH of a linked file, within the string that its RUNPATH or RPATH already has.
import fs from 'node:fs';
import { withDescriptor } from '../base/files.ts';
import { Elf, isElf64, SHT_DYNAMIC } from './elf.ts';
import { Budget } from './limits.ts';
import { pack, Source, u64 } from './source.ts';

const [DT_RPATH, DT_RUNPATH] = [15, 29];
const ENTRY_BYTES = 16;

/** A folder to link with, which `setRunpath` can overwrite. A linker may share a string's end with a symbol, but none ends in a slash. */
export const roomFor = (runpath: string): string => `/kiln-runpath-${'x'.repeat(Buffer.byteLength(runpath))}/`;

function rewrite(elf: Elf, runpath: string, write: (bytes: Buffer, at: number) => void): void {
  const dynamic = elf.sections.find(({ type }) => type === SHT_DYNAMIC);
  const stringsAt = dynamic && elf.sections[dynamic.link]?.offset;
  if (!dynamic || stringsAt === undefined) return;
  const [table, strings] = [elf.content(dynamic).all(), elf.strings(dynamic)];
  const entries = Array.from({ length: table.length / ENTRY_BYTES }, (_, at) =>
    table.subarray(at * ENTRY_BYTES).subarray(0, ENTRY_BYTES),
  );
  const isPath = (entry: Buffer): boolean => [DT_RPATH, DT_RUNPATH].includes(u64(entry, 0));
  const [old] = entries.filter(isPath);
  if (!old) return;
  const kept = entries.filter((entry) => !isPath(entry));
  if (runpath !== '') {
    const start = u64(old, 8);
    const folders = `:${strings.toString('latin1', start, strings.indexOf(0, start))}:`;
    const wanted = Buffer.from(`${runpath}\0`);
    const places = [wanted.toString('latin1', 0, wanted.length - 1), roomFor(runpath)];
    const offset = places.map((place) => folders.indexOf(`:${place}:`)).find((at) => at >= 0);
    if (offset === undefined) return;
    write(wanted, stringsAt + start + offset);
    kept.splice(entries.indexOf(old), 0, pack(8, [DT_RUNPATH, start + offset]));
  }
  write(Buffer.concat(kept, table.length), dynamic.offset);
}

/** The empty string removes it. A file that is not dynamic, or has no room, stays as it is. */
export function setRunpath(file: string, runpath: string): void {
  withDescriptor(file, 'r+', (descriptor) => {
    const source = Source.ofFile(file, descriptor, Budget.unlimited());
    if (isElf64(source.peek(0, 6)))
      rewrite(new Elf(source), runpath, (bytes, at) => void fs.writeSync(descriptor, bytes, 0, bytes.length, at));
  });
}
