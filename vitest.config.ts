import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const inProject = (path) => new URL(path, import.meta.url);

/** Simulations, floods, browsers and other people's programs. */
const SLOW = 'test/**/*.slow.test.ts';

/** These replace a module, so each needs a process of its own. Other quick files share one, and load the source once. */
const MOCKING = readdirSync(inProject('test'), { recursive: true })
  .map((name) => `test/${name.replaceAll('\\', '/')}`)
  .filter(
    (path) =>
      /(?<!\.slow)\.test\.ts$/.test(path) && readFileSync(inProject(path), 'utf8').includes('vi.mock('),
  );

const project = (test) => ({
  resolve: {
    alias: [{ find: /^waystone\/(.*)/, replacement: fileURLToPath(inProject('src/api/$1.ts')) }],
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
      project({ name: 'quick', include: ['test/**/*.test.ts'], exclude: [SLOW, ...MOCKING], isolate: false }),
      project({ name: 'quick-mocks', include: MOCKING }),
      project({ name: 'slow', include: [SLOW] }),
    ],
  },
});
