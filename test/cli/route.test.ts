import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { accountOf, WaystoneError } from '../../src/api/relay.ts';
import { context, signerNamed } from '../relay/fixtures.ts';
import { served, servedNetwork, WIF, WIF_ADDRESS } from '../server/relay-fixtures.ts';
import { runCli } from '../support/cli.ts';
import { tempDir } from '../support/temp-dir.ts';
import { waystone } from './in-process.ts';

function routeCommand({ context, entries }) {
  const dataDir = tempDir();
  const registry = join(dataDir, 'registry.json');
  writeFileSync(registry, JSON.stringify(entries));
  const flags = ['--data-dir', dataDir, '--context', context, '--registry', registry];
  return {
    dataDir,
    flags,
    route: (args, env) =>
      env ? runCli(['route', ...args, ...flags], env) : waystone('route', ...args, ...flags),
  };
}

test('publish keeps a generated account to its owner, or uses the one given', async () => {
  const network = await servedNetwork(3);
  const [first, second, third] = network.servers;
  const { dataDir, route } = routeCommand(network);

  const published = JSON.parse(
    (await route(['publish', '--admin', first.admin, '--days', '2', '--json'])).stdout,
  );
  expect([published.replicas, published.route.expires_at - published.route.updated_at]).toEqual([2, 172_800]);
  expect(statSync(join(dataDir, 'account.key')).mode & 0o777).toBe(0o600);

  const { account } = published.route;
  expect((await route(['publish', '--admin', second.admin])).stdout).toMatch(
    new RegExp(`${account}.*replicas +2`, 's'),
  );
  const resolved = JSON.parse((await route(['resolve', account, '--relay', third.http, '--json'])).stdout);
  expect(resolved.route).toMatchObject({ account, relay_id: network.nodes[1].relayId });

  expect((await route(['publish', '--admin', first.admin], { WAYSTONE_ACCOUNT_WIF: WIF })).stdout).toContain(
    WIF_ADDRESS,
  );
});

test.each([
  ['not_found', 3],
  ['unreachable', 4],
  ['invalid', 5],
  ['unverifiable', 6],
  ['conflict', 7],
])('a lookup that ends in %s exits with %i', async (outcome, code) => {
  const { http } = await served({ context, resolve: () => Promise.reject(new WaystoneError(outcome, '')) });
  const { flags } = routeCommand({ context, entries: [] });
  const account = accountOf(context, signerNamed('alice').publicKey);
  expect(await waystone('route', 'resolve', account, '--relay', http, ...flags)).toMatchObject({
    code,
    stdout: '',
  });
});

test('publish says when it has made a new account, and where its key is', async () => {
  const network = await servedNetwork(1);
  const { dataDir, flags } = routeCommand(network);
  const publish = () => waystone('route', 'publish', '--admin', network.servers[0].admin, ...flags);
  const first = await publish();
  const [account] = /neo:\S+/.exec(first.stdout);
  expect(first.stderr).toContain(`new account, ${account}. Its key is in ${join(dataDir, 'account.key')}`);
  expect(await publish()).toMatchObject({ code: 0, stderr: '' });
});

test("a relay's two ports, mixed up, are explained", async () => {
  const network = await servedNetwork(1);
  const [{ http, admin }] = network.servers;
  const { route } = routeCommand(network);
  const account = accountOf(network.context, signerNamed('alice').publicKey);
  for (const args of [
    ['publish', '--admin', http],
    ['resolve', account, '--relay', admin],
  ]) {
    expect((await route(args)).stderr).toMatch(/public address, and publishing its admin address/);
  }
});
