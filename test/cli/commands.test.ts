import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { contentKey, serveHistory } from '../../src/api/history.ts';
import { createHistoryTestNetwork, generateChain } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { warnIfAlone } from '../../src/cli/output/advice.ts';
import { signRoute } from '../../src/relay/objects/route.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { archiveOf } from '../history/fixtures.ts';
import { context, idOf, signerNamed } from '../relay/fixtures.ts';
import { servedNetwork } from '../server/relay-fixtures.ts';
import { runCli, startCli } from '../support/cli.ts';
import { startHeaderServer } from '../support/header-server.js';
import { tempDir } from '../support/temp-dir.ts';
import { saved, savedOnWindows, waystone } from './in-process.ts';

const OTHER_CONTEXT = `neo:7:0x${'0'.repeat(40)}`;
const blocks = await generateChain({ length: 4 });

afterEach(() => vi.unstubAllEnvs());

const json = async (...args) => JSON.parse((await waystone(...args, '--json')).stdout);
const refusal = (code, text) => ({ code, stdout: '', stderr: expect.stringMatching(text) });

async function listening(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

test('an error is one line of text or of JSON, whatever it quotes', async () => {
  expect(await waystone('portal', 'run', '--storag', '1')).toEqual(
    refusal(2, /^waystone: .*did you mean --storage\?\)\n$/),
  );
  const { code, stderr } = await waystone('inspect', '--json');
  expect([code, JSON.parse(stderr)]).toEqual([
    2,
    { event: 'error', code: 'misuse', message: expect.stringContaining('value|file') },
  ]);
  expect((await waystone('inspect', saved('notes', 'a\x1b[2J\n'))).stderr).toContain(
    'a\\u001b[2J\\u000a is not',
  );
});

test('relays of two contexts get two directories, and none without a context', async () => {
  for (const name of ['HOME', 'XDG_DATA_HOME', 'LOCALAPPDATA']) vi.stubEnv(name, tempDir());
  const init = (context) => json('relay', 'init', '--context', context);
  const first = await init(context);
  expect(await init(OTHER_CONTEXT)).not.toEqual(first);
  expect(await json('--config', saved(`context = "${context}"`), 'relay', 'init')).toEqual(first);
  expect(await waystone('relay', 'init')).toEqual(refusal(2, /--context, or else --data-dir/));
});

test('a directory made for another chain is refused', async () => {
  const args = ['history', 'import', await archiveOf(blocks), '--data-dir', tempDir(), '--chain'];
  expect((await waystone(...args, '1337')).code).toBe(0);
  expect(await waystone(...args, '1338')).toEqual(refusal(2, /use another data directory/));
});

test("inspect reads EIP-778's record, and a content key", async () => {
  const enr =
    'enr:-IS4QHCYrYZbAKWCBRlAy5zzaDZXJBGkcnh4MHcBFZntXNFrdvJjX04jRzjzCBOonrkTfj499SZuOh8R33Ls8RRcy5wBgmlkgnY0gmlwhH8AAAGJc2VjcDI1NmsxoQPKY0yuDUmstAHYpMa2_oxVtw0RW_QAdpzBQA8yWM0xOIN1ZHCCdl8';
  expect(await json('inspect', savedOnWindows(enr))).toMatchObject({
    kind: 'enr',
    nodeId: '0xa448f24c6d18e575453db13171562b71999873db5b286df957af199ec94617f7',
    udp4: '127.0.0.1:30303',
  });
  expect(await waystone('inspect', enr.replace('HCY', 'HCZ'))).toEqual(refusal(5, /signature/));
  expect(await json('inspect', '0x014e61bc0000000000')).toEqual({
    kind: 'content key',
    content: 'receipts',
    blockNumber: 12_345_678,
    contentId: `0x614e3d${'0'.repeat(57)}1`,
  });
});

test('inspect checks an archive, and a route only under its context', async () => {
  const archive = await archiveOf(blocks);
  expect(await json('inspect', archive)).toMatchObject({
    kind: 'archive',
    last: 3,
    lastHash: toHex(blocks[3].header.hash),
  });
  expect((await waystone('inspect', saved(readFileSync(archive).subarray(0, -9)))).code).toBe(5);

  const route = await signRoute({
    context,
    signer: signerNamed('alice'),
    relayId: idOf(signerNamed('home')),
  });
  const file = savedOnWindows(JSON.stringify({ route }, null, 2));
  expect(await json('inspect', file, '--context', context)).toMatchObject({
    verified: ['account_signature'],
  });
  expect(await json('inspect', file)).toMatchObject({ verified: [], unchecked: ['account_signature'] });
  expect((await waystone('inspect', file, '--context', OTHER_CONTEXT)).code).toBe(5);
  const forged = JSON.stringify({ ...route, note: '\nverified  all', verified: 'all' });
  expect((await waystone('inspect', forged)).stdout.match(/^verified.*/gm)).toEqual([
    expect.stringContaining('nothing'),
  ]);
});

test('a relay gives its status, its descriptor and the hops of a lookup, also of one that finds nothing', async () => {
  const { servers, nodes, context, entries } = await servedNetwork(3);
  const [{ admin }, other] = servers;
  expect((await waystone('status', admin)).stdout).toMatch(/^Relay, joined\n {2}peers +2\n/);
  const descriptor = Buffer.from(nodes[0].descriptor()).toString();
  expect(await json('inspect', descriptor, '--context', context)).toMatchObject({
    verified: ['relay_signature'],
  });
  expect((await waystone('inspect', descriptor, '--context', OTHER_CONTEXT)).code).toBe(5);

  const client = [
    '--data-dir',
    tempDir(),
    '--context',
    context,
    '--registry',
    saved(JSON.stringify(entries)),
  ];
  const { route } = await json('route', 'publish', '--admin', admin, ...client);
  const resolve = (account) =>
    waystone(
      'route',
      'resolve',
      account,
      '--trace',
      '--admin',
      other.admin,
      '--relay',
      other.http,
      ...client,
    );
  expect((await resolve(route.account)).stderr).toMatch(
    /asked 2 peers\n( {2}hop 1 .* route, revision \d+\n){2}$/,
  );
  const stranger = (await signRoute({ context, signer: signerNamed('bob'), relayId: route.relay_id }))
    .account;
  expect(await resolve(stranger)).toEqual(refusal(3, /hop 1 .* empty\n/));
  expect(await resolve('nobody')).toEqual(refusal(2, /account/));
});

test('a Portal node gives its status, and a lookup through it is traced', async () => {
  const network = await createHistoryTestNetwork({ size: 1, chain: 1337, blocks });
  const [node] = network.nodes;
  const server = await serveHistory(node, { listen: '127.0.0.1:0' });
  const client = await startHeaderServer({ chainId: 1337, headers: blocks.map(({ header }) => header.rlp) });
  onTestFinished(() => Promise.all([server.close(), network.close(), client.close()]));
  for (const kind of ['body', 'receipts']) await node.overlay.store(contentKey(kind, 2), blocks[2][kind]);
  const config = saved(
    `[portal]\nchain = 1337\ndata-dir = "data"\nrpc = "${new URL(server.url).host}"\nheaders = "${client.url}"\nbootnodes = ["${network.bootnodes[0]}"]`,
  );
  expect((await waystone('status', '--config', config)).stdout).toMatch(
    /^Portal node on chain 1337, running but not joined.*2 items/s,
  );

  const { code, stdout, stderr } = await runCli([
    'history',
    'get',
    '2',
    '--trace',
    '--json',
    '--config',
    config,
  ]);
  const traces = stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect([code, JSON.parse(stdout).number, traces.length]).toEqual([0, 2, 2]);
  expect(traces).toContainEqual({
    event: 'trace',
    target: 'block 2 body',
    steps: [expect.objectContaining({ hop: 1, peer: node.portal.nodeId, outcome: 'content' })],
  });
});

test('status tells another program, and one that hangs, from a node', async () => {
  const other = await listening((_, response) => response.end('{}'));
  expect(await waystone('status', other)).toEqual(refusal(4, /something else answers/));
  const silent = await listening(() => {});
  expect(await waystone('status', silent, '--timeout', '20ms')).toEqual(
    refusal(4, /allow more with --timeout/),
  );
});

test("a relay's taken port is explained", async () => {
  const [, port] = (await listening(() => {})).split(':');
  const local = ['--listen', `/ip4/127.0.0.1/tcp/${port}`, '--http', '127.0.0.1:0', '--admin', '127.0.0.1:0'];
  const network = ['--data-dir', tempDir(), '--context', context, '--registry', saved('[]')];
  expect(await waystone('relay', 'run', ...local, ...network)).toEqual(
    refusal(2, /port is taken.*--listen\n$/),
  );
});

test("a Portal node's taken port is explained, and a signal that arrives twice still closes it cleanly", async () => {
  const run = [
    'portal',
    'run',
    '--chain',
    '1337',
    '--bootnodes',
    'none',
    '--listen',
    '127.0.0.1:0',
    '--data-dir',
    tempDir(),
  ];
  const taken = await listening(() => {});
  expect(await waystone(...run, '--log-level', 'silent', '--rpc', taken)).toEqual(
    refusal(2, /port is taken.*--rpc\n$/),
  );
  const node = await startCli([...run, '--rpc', '127.0.0.1:0']);
  node.child.kill('SIGINT');
  expect((await node.stop('SIGTERM')).code).toBe(0);
});

test('a node that stays alone is told once what to do', async () => {
  const [clock, warn] = [new VirtualClock(), vi.fn()];
  warnIfAlone({ warn }, () => true, 'do this', clock);
  warnIfAlone({ warn }, () => false, 'do that', clock);
  await clock.advance(60_000);
  expect(warn.mock.calls).toEqual([[{}, 'no peer has answered yet: do this']]);
});
