import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  test: {
    root: here('../../..'),
    // Not *.test.ts, which the tests against Nimbus would pick up.
    include: ['lab/interop/applications/*.check.js'],
    globalSetup: 'test/support/build.ts',
    setupFiles: 'test/support/loopback-only.js',
    // Generous on purpose: a timeout catches a hang, and never judges speed.
    testTimeout: 240_000,
    hookTimeout: 240_000,
    expect: { poll: { timeout: 180_000, interval: 200 } },
  },
});
