// A real execution client freezes, comes back and dies, under a running node whose page is open.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { describeInBrowser } from '../../../test/server/browser.ts';
import { expectText } from '../../../test/server/status-page.ts';
import { runCli, startCli } from '../../../test/support/cli.ts';
import { tempDir } from '../../../test/support/temp-dir.ts';

async function spawnAnvil() {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const program = createRequire(import.meta.url).resolve(`@foundry-rs/anvil-${platform}/bin/anvil`);
  const child = spawn(program, ['--port', '0', '--block-time', '1', '--cache-path', tempDir()]);
  const closed = once(child, 'close');
  onTestFinished(() => child.kill('SIGKILL') && closed);
  for await (const line of createInterface({ input: child.stdout })) {
    const [, address] = /^Listening on (\S+)/.exec(line) ?? [];
    if (address) return { child, url: `http://${address}` };
  }
}

describeInBrowser('the status page, beside anvil', (open) => {
  test('gives the cause of each failure, as do the log, the health, the metrics and the command', async () => {
    const anvil = await spawnAnvil();
    anvil.child.stdout.resume();
    const flags = [
      '--chain',
      '31337',
      '--bootnodes',
      'none',
      '--headers',
      anvil.url,
      '--data-dir',
      tempDir(),
    ];
    const node = await startCli([
      'portal',
      'run',
      ...flags,
      '--listen',
      '127.0.0.1:0',
      '--rpc',
      '127.0.0.1:0',
    ]);
    const get = async (path) => (await fetch(node.ready.rpc + path)).text();
    const page = await open(node.ready.rpc);

    async function expectWell() {
      await expectText(page, '#figures').toMatch(/Execution client\s+Answering\s+block \d+, \d+ s old/);
      await expectText(page, '#warnings').toBe('');
    }
    async function expectTrouble(state, cause) {
      await expectText(page, '#warnings').toMatch(cause);
      expect(await get('/health')).toMatch(cause);
      expect(await get('/metrics')).toContain(`waystone_client_state{state="${state}"} 1`);
      expect((await runCli(['status', node.ready.rpc])).stdout).toMatch(cause);
      expect(node.output.stderr).toMatch(cause);
    }

    await expectWell();
    anvil.child.kill('SIGSTOP');
    await expectTrouble('hanging', /no answer in 10s/);
    anvil.child.kill('SIGCONT');
    await expectWell();
    anvil.child.kill('SIGKILL');
    await expectTrouble('failing', /ECONNREFUSED|refused/);
  });
});
