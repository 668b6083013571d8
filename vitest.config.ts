import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

/** Simulations, floods, browsers and other people's programs. */
const SLOW = 'test/**/*.slow.test.ts';

const project = (test) => ({
  resolve: {
    alias: [
      { find: /^waystone\/(.*)/, replacement: fileURLToPath(new URL('src/api/$1.ts', import.meta.url)) },
    ],
  },
  test: {
    ...test,
    setupFiles: ['test/support/setup.ts'],
    // Generous on purpose: a timeout catches a hang, and never judges speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
  },
});

export default defineConfig({
  test: {
    globalSetup: 'test/support/build.ts',
    maxWorkers: availableParallelism(),
    projects: [
      project({ name: 'quick', include: ['test/**/*.test.ts'], exclude: [SLOW] }),
      project({ name: 'slow', include: [SLOW] }),
    ],
  },
});
