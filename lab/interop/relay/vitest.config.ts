import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

if (!process.env.NEO_GO || !process.env.KAD_PEER) {
  // Thrown from here, the sentence would be lost in a stack trace.
  console.error('Set NEO_GO and KAD_PEER to the two programs: see docs/contributing/relay-conformance.md.');
  process.exit(1);
}

export default defineConfig({
  test: {
    root: fileURLToPath(new URL('../../..', import.meta.url)),
    // Not *.test.ts, which the tests against Nimbus would pick up.
    include: ['lab/interop/relay/*.check.js'],
    globalSetup: 'test/support/build.ts',
    setupFiles: 'test/support/loopback-only.js',
    // Generous on purpose: a timeout catches a hang, and never judges speed.
    testTimeout: 300_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 120_000, interval: 200 } },
  },
});
