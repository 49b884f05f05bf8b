// `delete_embedded` exists to save disk. So beside the outputs there is one copy of a deleted file's data: its object, in a
// folder that no cleaning touches. The links that hold the data are not stored, and their intermediate files are removed.
import fs from 'node:fs';
import path from 'node:path';
import { statOf, temporaryBeside, withDescriptor } from '../base/files.ts';
import { stampOf } from '../base/stamp.ts';
import { embeds, writeEmbedded } from './embed.ts';
import type { Action, Plan, Product } from './model.ts';
import type { Stepped } from './rpc.ts';

/** The subfolder of the plan's folder. */
export const KEPT = 'kiln-embedded';

export const keptBy = ({ units }: Product): Action[] =>
  units.flatMap(({ action }) => (action.holdsKeptData ? action : []));

const originalOf = (root: string, { inputs }: Action): string => path.resolve(root, inputs[0] ?? '');

/** No record of the product knows of a file that has been generated again. */
export const hasNewData = (root: string, product: Product): boolean =>
  keptBy(product).some((action) => statOf(originalOf(root, action)));

/** Does an `embed` action. The earlier copy stays until the new one is whole. */
export async function keepData(root: string, action: Action, signal: AbortSignal): Promise<Stepped> {
  const [original, object] = [originalOf(root, action), path.resolve(root, action.output)];
  if (!statOf(original) || embeds(object, original)) return { status: 0, messages: '', cached: true };
  fs.mkdirSync(path.dirname(object), { recursive: true });
  const temporary = temporaryBeside(object);
  try {
    await writeEmbedded(original, temporary, signal);
    fs.renameSync(temporary, object);
  } finally {
    fs.rmSync(temporary, { force: true });
  }
  return { status: 0, messages: '', cached: false };
}

/**
 * Call this before the build, and what it returns after the build has succeeded. An original is deleted only if it has
 * not changed since, and its kept copy is on the disk and equal to it.
 */
export function surplusCopiesOf({ root, products }: Plan): () => void {
  const deleting = products.filter(({ variant }) => variant.target.delete_embedded).flatMap(keptBy);
  const before = deleting.map((action) => stampOf(statOf(originalOf(root, action))));
  return () => {
    for (const [at, action] of deleting.entries()) {
      const [original, object] = [originalOf(root, action), path.resolve(root, action.output)];
      if (!statOf(original)) continue;
      for (const file of [object, path.dirname(object)]) withDescriptor(file, 'r', fs.fsyncSync);
      if (embeds(object, original) && stampOf(statOf(original)) === before[at]) fs.rmSync(original);
    }
    for (const link of products.map(({ combine }) => combine?.([])))
      if (link?.holdsKeptData) fs.rmSync(path.resolve(root, link.output), { force: true });
  };
}
