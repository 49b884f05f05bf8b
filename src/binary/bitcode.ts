// Finding text in LLVM bitcode, where a string is an array of fields that may start at any bit.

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
