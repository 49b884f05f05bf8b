// What one input file may cost. docs/inspect.md states these figures.
import { InputError } from '../base/errors.ts';

const MIB = 2 ** 20;

export const LIMITS = {
  /** One table or one unpacked code object in memory. */
  blockBytes: 1024 * MIB,
  /** Members, units, images and kernels, each counted over the whole file; and sections in one ELF file. */
  count: 1_000_000,
  nameBytes: 64 * 1024,
  archiveDepth: 4,
  expansionBase: 256 * MIB,
  expansionRatio: 200,
} as const;

/** Shared by everything inside one file, so that neither nesting nor overlapping ranges multiply the work. */
export class Budget {
  private expanded = 0;
  private bytesRead = 0;
  private readonly counts = new Map<string, number>();

  constructor(
    private readonly fileSize: number,
    readonly limits: Record<'blockBytes' | 'nameBytes' | 'count', number> = LIMITS,
  ) {}

  /** For a compiler's own output: no compile may fail for being large. */
  static unlimited(): Budget {
    const none = Number.POSITIVE_INFINITY;
    return new Budget(none, { blockBytes: none, nameBytes: none, count: none });
  }

  /** Call before unpacking, with the size that the header promises. */
  expand(bytes: number, place: string): void {
    const limit = LIMITS.expansionBase + LIMITS.expansionRatio * this.fileSize;
    this.expanded += bytes;
    if (this.expanded > limit) throw overLimit(place, `the file expands to ${this.expanded} bytes or more`, limit);
  }

  /** A sound file is read about once. Far more means that many headers point at the same bytes. */
  read(bytes: number, place: string): void {
    const limit = 16 * MIB + 8 * (this.fileSize + this.expanded);
    this.bytesRead += bytes;
    if (this.bytesRead > limit) throw overLimit(place, `overlapping parts add up to ${this.bytesRead} bytes`, limit);
  }

  count(what: string, more: number, place: string): void {
    const total = (this.counts.get(what) ?? 0) + more;
    this.counts.set(what, total);
    if (total > this.limits.count) throw overLimit(place, `${total} ${what}`, this.limits.count);
  }
}

export function overLimit(place: string, found: string, limit: number): InputError {
  return new InputError(
    `${place}: ${found}, past the limit of ${limit}. If the file is sound, unpack or split it and name the parts.`,
  );
}
