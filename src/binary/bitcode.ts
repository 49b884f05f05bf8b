// Questions about LLVM bitcode, where a string is an array of fields that may start at any bit.
import { createHash, type Hash } from 'node:crypto';
import type { Digest } from '../base/digest.ts';
import { type BitRecord, type Block, entriesOf, UnreadableBitstream } from './bitstream.ts';

/** The bytes of `fields` at each of the eight alignments. Partial bytes at either end are left out. */
function patternsOf(fields: readonly number[], width: number): Buffer[] {
  const packed = fields.reduceRight((all, field) => (all << BigInt(width)) | BigInt(field), 0n);
  return Array.from({ length: 8 }, (_, shift) => {
    const bytes = Array.from({ length: (fields.length * width + shift) >> 3 }, (_, at) =>
      Number(((packed << BigInt(shift)) >> BigInt(at * 8)) & 0xffn),
    );
    return Buffer.from(shift === 0 ? bytes : bytes.slice(1));
  });
}

/** The byte patterns by which some ASCII text shows in a string constant, whose fields have 7 or 8 bits. */
export function bitcodePatterns(text: string): Buffer[] {
  return [7, 8].flatMap((width) => patternsOf([...Buffer.from(text)], width));
}

/** The same for the name of a kind of metadata, whose record has each letter as a number in two 6-bit chunks. */
export function metadataKindPatterns(name: string): Buffer[] {
  const chunks = [...Buffer.from(name)].flatMap((letter) => [(letter & 31) | 32, letter >> 5]);
  return patternsOf(chunks, 6);
}

const MAGIC = 'BC\xc0\xde';
const BLOCK = { module: 8, functionOffsets: 14, strings: 23, linkerSymbols: 25 };
const RECORD = { functionOffsets: 13, sourceName: 16 };
/** A variable, function, comdat, alias or ifunc. Its record starts with its name's offset and size in the strings. */
const NAMED_RECORDS = [7, 8, 12, 14, 15];

/** A module, apart from the name of its source. */
export interface NamedModule {
  sourceName: string;
  digest: Digest;
}

function addEntry(hash: Hash, entry: Block | BitRecord): void {
  const [head, bytes = ''] =
    'body' in entry
      ? [`block ${entry.id} ${entry.width}`, entry.body]
      : [`${entry.code} ${entry.operands}`, entry.blob];
  hash.update(`${head} ${bytes.length}\n`).update(bytes);
}

function addModule(hash: Hash, module: Block): { name: Buffer; namesEnd: number } {
  let name = Buffer.alloc(0);
  let namesEnd = 0;
  for (const entry of entriesOf(module)) {
    if ('body' in entry) {
      if (entry.id !== BLOCK.functionOffsets) addEntry(hash, entry);
      continue;
    }
    const { code, operands } = entry;
    if (code === RECORD.sourceName) name = Buffer.from(operands);
    else if (code !== RECORD.functionOffsets) addEntry(hash, entry);
    if (NAMED_RECORDS.includes(code)) namesEnd = Math.max(namesEnd, (operands[0] ?? 0) + (operands[1] ?? 0));
  }
  return { name, namesEnd };
}

/**
 * The digest leaves out the source's name and the two indexes that move with its length: the offsets of the functions,
 * and the symbol table for linkers, whose strings follow the module's. Undefined for bitcode of another form.
 */
export function namedModuleOf(bitcode: Buffer): NamedModule | undefined {
  if (bitcode.toString('latin1', 0, 4) !== MAGIC) return undefined;
  const hash = createHash('sha256');
  let module: ReturnType<typeof addModule> | undefined;
  try {
    for (const block of entriesOf({ width: 2, body: bitcode.subarray(4) })) {
      if (!('body' in block) || (block.id === BLOCK.module && module)) return undefined;
      if (block.id === BLOCK.module) module = addModule(hash, block);
      else if (block.id === BLOCK.strings) {
        const [strings, another] = entriesOf(block);
        if (!module || !strings || another || 'body' in strings || !strings.blob) return undefined;
        const { blob } = strings;
        const at = blob.indexOf(module.name, module.namesEnd);
        const parts = at < 0 ? [blob] : [blob.subarray(0, at), blob.subarray(at + module.name.length)];
        for (const part of parts) addEntry(hash, { ...strings, blob: part });
      } else if (block.id !== BLOCK.linkerSymbols) addEntry(hash, block);
    }
  } catch (error) {
    if (error instanceof UnreadableBitstream) return undefined;
    throw error;
  }
  return module && { sourceName: module.name.toString('latin1'), digest: hash.digest('hex') };
}
