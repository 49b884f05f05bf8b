/**
 * The byte patterns by which some ASCII text shows in LLVM bitcode, where a string is an array of
 * 7-bit or 8-bit fields that may start at any bit. Partial bytes at either end are left out.
 */
export function bitcodePatterns(text: string): Buffer[] {
  return [7, 8].flatMap((width) =>
    Array.from({ length: 8 }, (_, shift) => {
      const bits =
        [...text].reduceRight((all, letter) => (all << BigInt(width)) | BigInt(letter.charCodeAt(0)), 0n) <<
        BigInt(shift);
      const bytes = Array.from({ length: (text.length * width + shift) >> 3 }, (_, at) =>
        Number((bits >> BigInt(at * 8)) & 0xffn),
      );
      return Buffer.from(shift === 0 ? bytes : bytes.slice(1));
    }),
  );
}
