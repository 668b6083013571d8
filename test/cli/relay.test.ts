import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createRelayNode, initRelay, signerFromWif, signRoute } from '../../src/api/relay.ts';
import { context, idOf, LOOPBACK, signerNamed } from '../relay/fixtures.ts';
import { startNeoServer } from '../relay/neo-server.ts';
import { deadEndpoint, WIF, WIF_ADDRESS } from '../server/relay-fixtures.ts';
import { startCli } from '../support/cli.ts';
import { tempDir } from '../support/temp-dir.ts';
import { saved, waystone } from './in-process.ts';

const signer = signerNamed('home');

async function runArguments(dataDir, relayIds) {
  const endpoint = await deadEndpoint();
  const entries = relayIds.map((relay_id) => ({ relay_id, endpoint, status: 'active' }));
  const registry = join(dataDir, 'registry.json');
  writeFileSync(registry, JSON.stringify(entries));
  const flags = {
    'data-dir': dataDir,
    context,
    registry,
    listen: LOOPBACK,
    http: '127.0.0.1:0',
    admin: '127.0.0.1:0',
  };
  return {
    registry,
    args: ['relay', 'run', ...Object.entries(flags).flatMap(([name, value]) => [`--${name}`, value])],
  };
}

test('a relay that is killed after acknowledging a route still has it, and its floor', async () => {
  const dataDir = tempDir();
  const ids = JSON.parse((await waystone('relay', 'init', '--data-dir', dataDir, '--json')).stdout);
  expect(ids).toEqual(await initRelay(dataDir));
  const { registry, args } = await runArguments(dataDir, [idOf(signer), ids.relayId]);
  const home = await createRelayNode({ context, registry, signer, listen: LOOPBACK });
  onTestFinished(() => home.close());
  const publish = async (revision) =>
    home.publish(await signRoute({ ...home, signer: signerNamed('alice'), revision }));

  const first = await startCli([...args, '--peer', home.multiaddr]);
  const multiaddr = expect.stringMatching(new RegExp(`^/ip4/127.0.0.1/tcp/[1-9]\\d*/p2p/${ids.peerId}$`));
  const url = expect.stringMatching(/^http:\/\/127\.0\.0\.1:[1-9]\d*$/);
  expect(Object.entries(first.ready)).toEqual(
    Object.entries({
      event: 'ready',
      relayId: ids.relayId,
      peerId: ids.peerId,
      multiaddr,
      http: url,
      admin: url,
    }),
  );
  const [old, { route }] = [await publish(1), await publish(2)];
  await first.stop('SIGKILL');

  const second = await startCli([...args, '--peer', home.multiaddr]);
  expect(await home.putValue(second.ready.multiaddr, old.route)).toBe(false);
  expect(await home.resolve(route.account)).toMatchObject({ route, replicas: 1 });
  expect((await second.stop()).code).toBe(0);
});

test('a relay that the Registry does not list is told what to add', async () => {
  const dataDir = tempDir();
  const { code, stdout, stderr } = await waystone(...(await runArguments(dataDir, [])).args);
  expect([code, stdout]).toEqual([2, '']);
  expect(stderr).toContain(`{"relay_id":"${(await initRelay(dataDir)).relayId}"`);
});

test('a relay runs as an existing account, within its storage budget', async () => {
  const dataDir = tempDir();
  const { args } = await runArguments(dataDir, [idOf(signerFromWif(WIF))]);
  const { ready, stop } = await startCli([...args, '--storage', '0'], {
    WAYSTONE_RELAY_WIF: WIF,
    WAYSTONE_LOG_LEVEL: 'debug',
  });
  expect(ready.relayId).toBe(idOf(signerFromWif(WIF)));
  const body = JSON.stringify(await signRoute({ context, signer, relayId: ready.relayId }));
  const reply = await fetch(`${ready.admin}/publish`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body,
  });
  expect(await reply.json()).toMatchObject({ code: 'limit' });
  expect(JSON.stringify(await stop())).not.toContain(WIF);
  expect(readdirSync(dataDir)).not.toContain('relay.key');
});

test("`relay run` refuses the public network's Registry contract, before it asks the chain or makes a key", async () => {
  const publicContext = 'neo:860833102:0x5979ba79431672a38a18a32cdc48fd7317818b70';
  const chain = await startNeoServer({ context: publicContext, entries: [] });
  onTestFinished(chain.close);
  const run = (context, registry, dataDir = tempDir()) =>
    waystone(
      'relay',
      'run',
      '--context',
      context,
      '--registry',
      registry,
      '--data-dir',
      dataDir,
      '--listen',
      LOOPBACK,
    );
  const dataDir = tempDir();
  expect(await run(publicContext, chain.url, dataDir)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/public network.*strand new users/),
  });
  expect([chain.calls, readdirSync(dataDir)]).toEqual([[], []]);

  // A Registry file and another contract get as far as finding that the relay is not listed.
  expect((await run(publicContext, saved('[]'))).stderr).toMatch(/needs the entry/);
  chain.settings.context = publicContext.replace(/70$/, '71');
  expect((await run(chain.settings.context, chain.url)).stderr).toMatch(/needs the entry/);
});

test('`relay init` prints the Neo address, which pays for the registration', async () => {
  const { stdout } = await waystone('relay', 'init', '--data-dir', tempDir(), '--wif-file', saved(WIF));
  expect(stdout).toMatch(new RegExp(`^neo address +${WIF_ADDRESS}$`, 'm'));
});
