// When the recent `kiln run`s began and ended. They leave no mark in a build folder, so this is how `kiln doctor`
// tells that one was configured or built with Kiln. The file has a line for each: START END, in milliseconds.
import fs from 'node:fs';
import { readIfPresent, writeAtomically } from '../base/files.ts';

const KEPT = 1000;

const fileIn = (store: string): string => `${store}/last-runs`;
const linesIn = (store: string): string[] => String(readIfPresent(fileIn(store))).match(/^\d+ \d+\n/gm) ?? [];

export function noteRun(store: string, startedAt: number): void {
  try {
    fs.appendFileSync(fileIn(store), `${startedAt} ${Date.now()}\n`);
    const lines = linesIn(store);
    if (lines.length > 2 * KEPT) writeAtomically(fileIn(store), lines.slice(-KEPT).join(''));
  } catch {
    // The store is absent or cannot be written, so the run cached nothing.
  }
}

export function wasDuringRun(store: string, time: number): boolean {
  return linesIn(store).some((line) => {
    const [start = 0, end = 0] = line.split(' ').map(Number);
    return start <= time && Math.floor(time) <= end;
  });
}
