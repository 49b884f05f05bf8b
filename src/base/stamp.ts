import type fs from 'node:fs';

/** Differs after any write to a file, even one that puts back the old content and date. */
export function stampOf(stats: fs.Stats | undefined): string {
  return stats ? `${stats.dev} ${stats.ino} ${stats.size} ${stats.ctimeMs}` : '';
}
