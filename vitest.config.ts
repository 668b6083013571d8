import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const inProject = (path) => new URL(path, import.meta.url);

/** Simulations, floods, browsers and other people's programs. */
const SLOW = 'test/**/*.slow.test.ts';

/** These replace a module, so each needs a process of its own. Other quick files share one, and load the code once. */
const MOCKING = readdirSync(inProject('test'), { recursive: true })
  .map((name) => `test/${name.replaceAll('\\', '/')}`)
  .filter(
    (path) =>
      /(?<!\.slow)\.test\.ts$/.test(path) && readFileSync(inProject(path), 'utf8').includes('vi.mock('),
  );

const alias = (find, path) => ({ find, replacement: fileURLToPath(inProject(path)) });
const SOURCE = [alias(/^waystone\/(.*)/, 'src/api/$1.ts')];
/** Node runs the build faster than Vitest runs the source, but no module in it can be replaced. */
const BUILD = [alias(/^waystone\/(.*)/, 'dist/api/$1.js'), alias(/^(?:\.\.\/)+src\/(.*)\.ts$/, 'dist/$1.js')];

const project = (test, code = BUILD) => ({
  resolve: { alias: code },
  test: {
    ...test,
    server: { deps: { external: [/\/dist\//] } },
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
      project({ name: 'mocks', include: MOCKING }, SOURCE),
      project({ name: 'quick', include: ['test/**/*.test.ts'], exclude: [SLOW, ...MOCKING], isolate: false }),
      project({ name: 'slow', include: [SLOW] }),
    ],
  },
});
