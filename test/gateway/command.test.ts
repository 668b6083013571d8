import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PORTAL } from '../../src/cli/settings/catalog.ts';
import { loadSettings } from '../../src/cli/settings/load.ts';
import { callOf, send } from '../net/rpc-port.ts';
import { openWebSocket } from '../net/websocket.ts';
import { startCli } from '../support/cli.ts';
import { tempDir } from '../support/temp-dir.ts';
import { startClient } from './rig.ts';

test('portal run opens a gateway as its settings say, and stops while a client is subscribed', async () => {
  const client = await startClient({
    intercept: (method) => (method === 'eth_call' ? { result: '0x01' } : undefined),
  });
  const config = join(tempDir(), 'waystone.toml');
  writeFileSync(config, '[portal]\ngateway = "127.0.0.1:0"\nallow-origin = ["https://app.example"]\n');
  const { ready, stop } = await startCli(
    [
      ...[
        'portal',
        'run',
        '--config',
        config,
        '--chain',
        '1337',
        '--bootnodes',
        'none',
        '--data-dir',
        tempDir(),
      ],
      ...[
        '--listen',
        '127.0.0.1:0',
        '--rpc',
        '127.0.0.1:0',
        '--allow-host',
        'waystone',
        '--allow-host',
        'portal',
      ],
    ],
    { WAYSTONE_PORTAL_HEADERS: `${client.url}/SECRETKEY` },
  );
  const statusesWith = (headers) =>
    Promise.all(
      [ready.gateway, ready.rpc].map(
        async (url) => (await send(url, JSON.stringify(callOf(1, 'eth_chainId')), { headers })).status,
      ),
    );
  expect(await statusesWith({ host: 'waystone:8545' })).toEqual([200, 200]);
  expect(await statusesWith({ host: 'other:8545' })).toEqual([403, 403]);
  expect(await statusesWith({ origin: 'https://app.example' })).toEqual([200, 403]);

  const { call, closed } = await openWebSocket(ready.gateway);
  expect(await call('eth_call')).toBe('0x01');
  await call('eth_subscribe', 'newHeads');
  const { code, stdout, stderr } = await stop();
  await closed;
  expect(code).toBe(0);
  expect(stdout + stderr).not.toMatch(/SECRETKEY|"level":"error"/);
});

test.each([
  [
    'upstream',
    'ws://client/SECRETKEY',
    /^--upstream: expected a URL that begins with http:\/\/ or https:\/\/$/,
  ],
  ['allowOrigin', 'app.example', /^--allow-origin: .* such as https:\/\/app.example/],
  ['allowOrigin', 'localhost:3000', /^--allow-origin: .* is not an origin/],
  ['allowHost', '*.example', /^--allow-host: .* is not a host name/],
  ['callerRate', '0', /^--caller-rate: .* whole number/],
])('a %s of %s is refused, and the flag is named', async (name, text, message) => {
  await expect(loadSettings({ [name]: PORTAL[name] }, { [name]: text }, {})).rejects.toThrow(message);
});
