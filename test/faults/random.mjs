import { createHash } from 'node:crypto';

/** A stream of choices that depends only on its labels. */
export function randomFrom(...labels) {
  let drawn = 0;
  const below = (limit) => createHash('sha256').update(`${labels} ${drawn++}`).digest().readUInt32LE() % limit;
  return {
    below,
    pick: (items) => items[below(items.length)],
    shuffled: (items) =>
      items
        .map((item) => [below(1 << 30), item])
        .sort(([a], [b]) => a - b)
        .map(([, item]) => item),
    oneIn: (count) => below(count) === 0,
    /** Independent of when it is drawn from. */
    fork: (label) => randomFrom(...labels, label),
  };
}
