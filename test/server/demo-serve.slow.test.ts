import { expect, test } from 'vitest';
import { startCli } from '../support/cli.ts';
import { traceAt } from './observing.ts';

test('demo --serve prints JSON lines, serves what it offers to try, and stops cleanly', async () => {
  const demo = await startCli(['demo', '--serve']);
  await expect.poll(() => demo.output.stdout, { timeout: 100_000 }).toMatch(/"ready".*\n/);
  const lines = demo.output.stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines.filter(({ event }) => event === 'refused').map(({ network }) => network)).toEqual([
    'portal',
    'relay',
  ]);

  const { portal, relay } = lines.at(-1);
  expect((await traceAt(portal.url, { blockNumber: portal.blockNumber, kind: 'body' })).steps).toContainEqual(
    expect.objectContaining({ outcome: 'content' }),
  );
  expect((await traceAt(relay.url, { account: relay.account })).route).toMatchObject({
    account: relay.account,
    revision: 2,
  });
  expect(await demo.stop('SIGINT')).toMatchObject({ code: 0, stderr: '' });
});
