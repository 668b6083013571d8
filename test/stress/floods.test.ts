import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import { run } from '../../stress/floods.js';

test('under each flood, a node of each kind serves an honest newcomer and stores nothing invalid', async () => {
  // The flooded processes run the source too.
  vi.stubEnv('NODE_OPTIONS', '--import tsx');
  vi.stubEnv('TSX_TSCONFIG_PATH', fileURLToPath(new URL('../examples/tsconfig.json', import.meta.url)));
  onTestFinished(() => void vi.unstubAllEnvs());
  const figures = await run({ small: true });
  expect(figures.filter(({ holds }) => holds === false)).toEqual([]);
  expect(figures.filter(({ label }) => label.endsWith('honest newcomers'))).toHaveLength(10);
}, 300_000);
