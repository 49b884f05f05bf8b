import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** Vitest starts the largest files first. These are small and slow, and would end the run with a core idle. */
const SLOW = /\/(differential|install|applied-cures|suite|versions|packages|manual|oversize|wrappers)\.test\.ts$/;

class SlowFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => Number(SLOW.test(moduleId));
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/tool-digests.mjs',
    setupFiles: ['test/support/seed.ts', 'test/support/certificates.ts', 'test/support/nvcc-headers.ts'],
    // One more than CI's cores, since tests wait for servers and timeouts.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    // A guard against hangs only: speed targets live in the benchmark.
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
