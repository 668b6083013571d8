import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

const script = fileURLToPath(new URL('fleet.ts', import.meta.url));

test.skipIf(process.getuid?.() !== 0)(
  'among Nimbus nodes in two subnets, a default node learns its address, is known, and finds every holder (needs root)',
  { timeout: 900_000 },
  async () => {
    const { stdout } = await promisify(execFile)('unshare', [
      '--net',
      process.execPath,
      '--import=tsx',
      script,
    ]);
    const { addressSeconds, knownSeconds, peers, failures } = JSON.parse(stdout);
    expect(addressSeconds ?? Infinity).toBeLessThan(180);
    expect(knownSeconds ?? Infinity).toBeLessThan(180);
    expect(peers).toBeGreaterThan(20);
    expect(failures).toEqual([]);
  },
);
