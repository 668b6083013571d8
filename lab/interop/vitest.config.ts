import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { nimbusBinary } from './nimbus.js';

try {
  nimbusBinary();
} catch (error) {
  // Thrown from here, the sentence would be lost in a stack trace.
  console.error(error.message);
  process.exit(1);
}

export default defineConfig({
  test: {
    root: fileURLToPath(new URL('.', import.meta.url)),
    globalSetup: '../../test/support/build.ts',
    setupFiles: '../../test/support/loopback-only.js',
    // Generous on purpose: a timeout catches a hang, and never judges speed.
    testTimeout: 180_000,
    expect: { poll: { timeout: 45_000, interval: 50 } },
  },
  cacheDir: fileURLToPath(new URL('../../node_modules/.vite', import.meta.url)),
});
