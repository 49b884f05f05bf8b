// Distributes files among merged units (unity builds), so that the units take about equally long and rarely change.

export interface Weighed {
  file: string;
  weight: number;
}

/**
 * A file stays in its previous batch. New files, the heaviest first, each join the lightest batch. All files are
 * reassigned only when most are new, since most batches would be rebuilt anyway.
 */
export function assignBatches(files: readonly Weighed[], count: number, previous: readonly string[][]): string[][] {
  const weights = new Map(files.map(({ file, weight }) => [file, weight]));
  let batches = previous.map((batch) => batch.filter((file) => weights.has(file))).filter(({ length }) => length > 0);
  if (2 * batches.flat().length < files.length) batches = [];
  const placed = new Set(batches.flat());
  const loads = batches.map((batch) => batch.reduce((sum, file) => sum + (weights.get(file) ?? 0), 0));
  for (const { file, weight } of files.filter(({ file }) => !placed.has(file)).sort((a, b) => b.weight - a.weight)) {
    const lightest = batches.length < count ? batches.length : loads.indexOf(Math.min(...loads));
    batches[lightest] ??= [];
    batches[lightest].push(file);
    loads[lightest] = (loads[lightest] ?? 0) + weight;
  }
  return batches.map((batch) => batch.sort());
}
