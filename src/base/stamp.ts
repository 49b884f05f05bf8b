import type fs from 'node:fs';

/** A file's version. It differs after any write, even one that puts back the old content and date. */
export function stampOf(stats: fs.Stats | undefined): string {
  return stats ? `${stats.dev} ${stats.ino} ${stats.size} ${stats.ctimeMs}` : '';
}
