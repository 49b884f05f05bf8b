import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    setupFiles: ['test/support/seed.ts', 'test/support/certificates.ts'],
    maxWorkers: 2,
    // A guard against hangs only: speed targets live in the benchmark.
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
