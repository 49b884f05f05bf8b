import fs from 'node:fs';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import { GROUPS } from './test/groups.mjs';

/** These are slow for their size, and would end the run with a core idle. */
const SLOW =
  /\/(reuse|differential|install|applied-cures|suite|versions|packages|manual|oversize|wrappers|bare|nvcc)\.test\.ts$/;

/** Starts the slow files first and then the largest, whatever their group. Vitest would take one group after another. */
class SlowFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => Number(SLOW.test(moduleId));
    const size = ({ moduleId }) => fs.statSync(moduleId).size;
    return files.toSorted((a, b) => isSlow(b) - isSlow(a) || size(b) - size(a));
  }
}

const globsOf = ([, { files }]) => files.map((pattern) => `test/${pattern}.test.ts`);

const projects = Object.entries(GROUPS).map((group, at, groups) => ({
  test: {
    name: group[0],
    include: globsOf(group),
    exclude: groups.slice(0, at).flatMap(globsOf),
    setupFiles: ['test/support/seed.ts', 'test/support/certificates.ts', 'test/support/nvcc-headers.ts'],
    // A guard against hangs only: speed targets live in the benchmark.
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
}));

export default defineConfig({
  test: {
    projects,
    globalSetup: 'test/support/tool-digests.mjs',
    // One more than CI's cores, since tests wait for servers and timeouts.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
  },
});
