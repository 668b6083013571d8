import { expect, onTestFinished, test } from 'vitest';
import { Teardown } from '../../src/base/async/teardown.ts';
import { relayDemo } from '../../src/cli/demo/relay.ts';
import { tempDir } from '../support/temp-dir.ts';

test('the demo publishes, resolves and sees a rollback refused', async () => {
  const lines = [];
  const teardown = new Teardown();
  onTestFinished(() => teardown.run());
  await relayDemo({ dataDir: tempDir(), teardown, report: (_event, _facts, line) => lines.push(line) });
  expect(lines.join('\n')).toMatch(
    /Resolved revision 1 .* 15 replicas.*refused by 15 of 15 relays\nResolved revision 2/s,
  );
});
