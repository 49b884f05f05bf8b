// Checks a finished file against the release rules, and only then publishes it as the output.
import fs from 'node:fs';
import path from 'node:path';
import { statOf, temporaryBeside } from '../base/files.ts';
import { setRunpath } from '../binary/runpath.ts';
import { digestOfFile } from '../inputs/content-id.ts';
import type { Product } from './model.ts';

interface Delivery {
  changed: boolean;
  /** The broken rules. The output is published only if there are none. */
  problems: string[];
  notes: string[];
}

function isSame(made: string, output: string): boolean {
  const [a, b] = [statOf(made), statOf(output)];
  if (!a || !b || a.size !== b.size || (a.mode ^ b.mode) & 0o100) return false;
  return digestOfFile(made) === digestOfFile(output);
}

async function check(file: string, product: Product): Promise<Omit<Delivery, 'changed'>> {
  const { rules, output, mayLackKernels, variant } = product;
  const isUnset = (rule: unknown): boolean => rule === undefined || (Array.isArray(rule) && rule.length === 0);
  if (Object.values(rules).every(isUnset)) return { problems: [], notes: [] };
  const { checkBinaries } = await import('../binary/check.ts');
  const { violations, errors, notes } = await checkBinaries([file], rules);
  const excused = mayLackKernels && !variant.target.check?.arch;
  const broken = violations.filter(
    ({ rule, message }) => !(excused && rule === 'arch' && message === 'has no device code'),
  );
  const line = (found: { file: string; message: string; rule?: string; unit?: number }): string =>
    [found.file + (found.unit === undefined ? '' : `, unit ${found.unit}`), found.rule ?? [], found.message]
      .flat()
      .join(': ')
      .replaceAll(file, path.basename(output));
  return { problems: [...broken, ...errors].map(line), notes: notes.map(line) };
}

export async function anyHasDeviceCode(files: string[]): Promise<boolean> {
  const { inspectBinaries } = await import('../binary/inspect.ts');
  return (await inspectBinaries(files)).files.some(({ units }) => units.length > 0);
}

export async function deliver(made: string, product: Product, signal: AbortSignal): Promise<Delivery> {
  const { output, runpath } = product;
  if (runpath === undefined && isSame(made, output)) return { changed: false, ...(await check(output, product)) };
  // Check the copy in the output's folder, so that $ORIGIN resolves as it will for the output.
  const temporary = temporaryBeside(output);
  fs.mkdirSync(path.dirname(output), { recursive: true });
  try {
    await fs.promises.copyFile(made, temporary, fs.constants.COPYFILE_FICLONE);
    if (runpath !== undefined) {
      setRunpath(temporary, runpath);
      if (isSame(temporary, output)) return { changed: false, ...(await check(output, product)) };
    }
    const checked = await check(temporary, product);
    signal.throwIfAborted();
    if (checked.problems.length === 0) fs.renameSync(temporary, output);
    return { changed: true, ...checked };
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}
