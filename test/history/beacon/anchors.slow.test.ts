// Finalized blocks as anchors, through the commands, the provider and the gateway.
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createHistoryNode, serveGateway } from '../../../src/api/history.ts';
import { toHex } from '../../../src/base/bytes.ts';
import { systemClock } from '../../../src/base/clock.ts';
import { headerRlpFromJson, toQuantity } from '../../../src/history/block/header-json.ts';
import { PUBLIC_NETWORKS } from '../../../src/history/chain/beacon/network.ts';
import { internalsOf } from '../../../src/history/node.ts';
import { history } from '../../cli/history-command.ts';
import { saved, waystone } from '../../cli/in-process.ts';
import { chain as blocks, forkAt, logsIn, startClient } from '../../gateway/rig.ts';
import { runCli, spawnProgram } from '../../support/cli.ts';
import { startHeaderServer } from '../../support/header-server.js';
import { jsonLinesIn } from '../../support/json-lines.ts';
import { rpcClient } from '../../support/rpc.js';
import { describeWithData, sharedJson } from '../../support/shared-data.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { archiveOf, failure } from '../fixtures.ts';
import { madeChain, serveMainnetBeacon } from './made-chain.ts';
import { mainnetSet, ROOTS } from './server.js';
import { serve } from './support.ts';

/** Block N is in slot 8N. */
const beaconOver = (chain, epochs) =>
  madeChain({ blockAt: (slot) => chain[slot >> 3].header, epochs, nowSlot: 180 });
const hashOf = (number, chain = blocks) => toHex(chain[number].header.hash);
const lines = (text) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
const fork = await forkAt(3, 21);

async function setting(finalized, beacon = beaconOver(blocks), chain = blocks) {
  const [server, endpoint] = [
    await serve(beacon.servedAt(8 * finalized)),
    await startClient({ blocks: chain }),
  ];
  const [dataDir, beaconConfig] = [tempDir(), beacon.writeConfig(tempDir())];
  const flags = ['--beacon', server.url, '--beacon-checkpoint', beacon.root, '--beacon-config', beaconConfig];
  const offline = (command, ...args) => history(command, dataDir, '--bootnodes', 'none', ...args);
  const run = (command, ...args) => offline(command, ...flags, '--public-rpc', endpoint.url, ...args);
  async function startNode(options) {
    const node = await createHistoryNode({
      chain: 1337,
      dataDir,
      listen: '127.0.0.1:0',
      bootnodes: [],
      publicRpc: endpoint.url,
      beacon: server.url,
      beaconCheckpoint: beacon.root,
      beaconConfig,
      // A slot passes in a few milliseconds.
      clock: {
        ...systemClock,
        after: (ms, run) => systemClock.after(ms >= 4500 && ms <= 7500 ? 20 : ms, run),
      },
      ...options,
    });
    onTestFinished(node.close);
    return node;
  }
  return { beacon, server, endpoint, dataDir, flags, offline, run, startNode };
}

describe.each([
  ['Electra', {}],
  ['Gloas', { gloas: 8 }],
])('with no execution client, under %s', (_, epochs) => {
  const start = (finalized) => setting(finalized, beaconOver(blocks, epochs));

  test('get proves each block up to the finalized one, and none after it', async () => {
    const { run } = await start(19);
    const got = await run('get', '1..finalized');
    expect(lines(got.stdout).map(({ block }) => block.hash)).toEqual(
      blocks.slice(1, 20).map(({ view }) => view.hash),
    );
    const past = await run('get', '20');
    expect(past).toMatchObject({
      code: 6,
      stderr: expect.stringContaining('past block 19, and the last finalized'),
    });
  });

  test("a walk starts from its period's hash, also with no server", async () => {
    const { run, offline, endpoint } = await start(19);
    await run('anchors');
    endpoint.calls.length = 0;
    const got = await offline('get', '8', '--public-rpc', endpoint.url);
    expect(lines(got.stdout)[0].block.hash).toBe(hashOf(8));
    const numbers = endpoint.paramsOf('debug_getRawHeader').map(([id]) => Number(id));
    expect(numbers).toContain(9);
    expect(numbers.filter((number) => number > 10 && number < 18)).toEqual([]);
  });

  test('export runs to the finalized block', async () => {
    const { run } = await start(19);
    const out = join(tempDir(), 'logs.jsonl');
    expect(await run('export', '1..finalized', '--table', 'logs', '--out', out)).toMatchObject({ code: 0 });
    expect(jsonLinesIn(out)).toHaveLength(logsIn(blocks, 1, 19).length);
  });

  test('a running node follows finality, in its provider and its gateway', async () => {
    const { beacon, server, startNode } = await start(5);
    const node = await startNode();
    const gateway = await serveGateway(node, { listen: '127.0.0.1:0' });
    onTestFinished(() => gateway.close());
    const rpc = rpcClient(gateway.url);
    expect(await node.provider.request({ method: 'eth_blockNumber' })).toBe('0x5');
    Object.assign(server.data, beacon.servedAt(8 * 19));
    await expect.poll(() => rpc('eth_blockNumber')).toBe(toQuantity(19));
    for (const tag of ['latest', 'safe', 'finalized']) {
      expect((await rpc('eth_getBlockByNumber', tag, false)).hash).toBe(hashOf(19));
    }
    expect(await rpc('eth_getLogs', { fromBlock: '0x1', toBlock: 'latest' })).toEqual(logsIn(blocks, 1, 19));

    server.data.intercept = (response) => response.writeHead(503).end();
    const { client } = internalsOf(node).reader.headers.finality;
    await expect.poll(() => client.problem).toContain(`${server.url}: it answered with status 503`);
    expect(await rpc('eth_blockNumber')).toBe(toQuantity(19));
  });

  test('an endpoint of another chain gives no block', async () => {
    const { run } = await setting(19, beaconOver(blocks, epochs), fork);
    for (const block of ['finalized', '12'])
      expect(await run('get', block)).toMatchObject({ code: 6, stdout: '' });
  });
});

describe('import', () => {
  test('stores a range up to the finalized block, which then needs no source', async () => {
    const { run, offline } = await setting(19);
    const imported = await run('import', '1..finalized');
    expect(imported.stdout).toContain('imported blocks 1 to 19, proven from a finalized beacon block');
    expect(lines((await offline('get', '12')).stdout)[0].block.hash).toBe(hashOf(12));
  });

  test('proves a file by a finalized hash in it, with no other source, and refuses a forged one', async () => {
    const { offline, flags } = await setting(19);
    const forged = await offline('import', await archiveOf(fork.slice(0, 20)), ...flags);
    expect(forged).toMatchObject({ code: 5, stderr: expect.stringContaining('finalized') });
    const tooNew = await offline('import', await archiveOf(blocks), ...flags);
    expect(tooNew).toMatchObject({
      code: 6,
      stderr: expect.stringContaining('nothing proves its blocks 20 to 23'),
    });
    const imported = await offline('import', await archiveOf(blocks.slice(0, 20)), ...flags);
    expect(imported.stdout).toContain('blocks 0 to 19, proven from a finalized beacon block');
  });
});

describe('what rests on a withdrawn block goes with it', () => {
  test('after a conflict, in a running node and in later commands', async () => {
    const { beacon, server, run, startNode } = await setting(5);
    const node = await startNode();
    await node.getBlock(4);
    server.data.finality = beacon.update(40, { block: fork[5].header });
    await expect.poll(() => node.getHeader('finalized').catch((error) => error)).toEqual(failure('conflict'));
    await expect(node.getBlock(4)).rejects.toEqual(failure('conflict', /--beacon-checkpoint/));
    expect(await run('get', '4')).toMatchObject({ code: 7, stdout: '' });
  });

  test('after a checkpoint that contradicts it', async () => {
    const forged = beaconOver(fork);
    const { run, server, endpoint } = await setting(5, forged, fork);
    expect(lines((await run('get', '4')).stdout)[0].block.hash).toBe(hashOf(4, fork));
    const truth = beaconOver(blocks);
    const { root, reply } = truth.bootstrap(40);
    endpoint.blocks = blocks;
    expect(await run('get', '4', '--beacon-checkpoint', root)).toMatchObject({ code: 6, stdout: '' });
    Object.assign(server.data, truth.servedAt(40), { bootstraps: { [root]: reply } });
    const got = await run('get', '4', '--beacon-checkpoint', root);
    expect(lines(got.stdout)[0].block).toMatchObject({ hash: hashOf(4) });
  });

  test('a client of another chain than the finalized one is a conflict', async () => {
    const { run } = await setting(19);
    await run('anchors');
    const client = await startClient({ blocks: fork });
    expect(await run('get', '22', '--headers', client.url)).toMatchObject({ code: 7, stdout: '' });
  });
});

describe('history anchors', () => {
  test('prints what is proven if the server fails, and from a backup', async () => {
    const { run, server, dataDir } = await setting(19);
    const newest = { anchor: 'beacon', number: 19, hash: hashOf(19), slot: 152 };
    expect(JSON.parse((await run('anchors', '--json')).stdout)).toMatchObject({ anchors: [newest], newest });
    await server.close();
    const failed = await run('anchors');
    expect(failed).toMatchObject({ code: 4, stderr: expect.stringContaining(server.url) });
    expect(failed.stdout).toContain(`Newest proven: block 19 ${hashOf(19)}`);

    const copy = join(tempDir(), 'copy');
    expect(await waystone('backup', copy, '--data-dir', dataDir)).toMatchObject({ code: 0 });
    expect((await history('anchors', copy)).stdout).toContain(hashOf(19));
  });

  test('says what to give where nothing is proven', async () => {
    expect((await history('anchors', tempDir())).stdout).toContain(
      'give --beacon, --checkpoint or --headers',
    );
  });
});

test("the README's command proves mainnet's finalized block", async () => {
  const [beacon, endpoint] = [await serveMainnetBeacon(blocks[5].header), await startClient({ chainId: 1 })];
  onTestFinished(beacon.close);
  const flags = ['--beacon', beacon.url, '--beacon-checkpoint', beacon.root, '--public-rpc', endpoint.url];
  const local = ['--data-dir', tempDir(), '--bootnodes', 'none', '--anchors', 'none'];
  const { stdout } = await runCli(['history', 'get', 'finalized', ...flags, ...local]);
  expect(JSON.parse(stdout).block.hash).toBe(hashOf(5));
});

describeWithData('on mainnet', () => {
  // The release has that block's hash built in. Under another chain id, only the light client can prove it.
  test.each([
    [1, 'anchor'],
    [1337, 'beacon'],
  ])('the Fulu set proves a real header for chain %i', async (chain, anchor) => {
    const block = sharedJson('rpc-blocks/24784163.json');
    const endpoint = await startHeaderServer({ chainId: chain, headers: [headerRlpFromJson(block)] });
    onTestFinished(endpoint.close);
    const server = await serve(mainnetSet('fulu'));
    const { forks, genesis } = PUBLIC_NETWORKS[1];
    const config = Object.entries(forks).flatMap(([name, { version, epoch }]) => [
      `${name.toUpperCase()}_FORK_VERSION: ${version}`,
      `${name.toUpperCase()}_FORK_EPOCH: ${epoch}`,
    ]);
    config.push(
      'PRESET_BASE: mainnet',
      `GENESIS_TIME: ${genesis.time}`,
      `GENESIS_VALIDATORS_ROOT: ${genesis.validatorsRoot}`,
    );
    const node = await createHistoryNode({
      chain,
      beacon: server.url,
      publicRpc: endpoint.url,
      anchors: 'none',
      bootnodes: [],
      listen: '127.0.0.1:0',
      ...(chain !== 1 && { beaconConfig: saved(config.join('\n')), beaconCheckpoint: ROOTS.fulu }),
    });
    onTestFinished(node.close);
    const { header, trust } = await internalsOf(node).reader.headers.headerOf('finalized');
    expect([toHex(header.hash), trust]).toEqual([block.hash, anchor]);
  });

  test('a run that is killed goes on where it stopped', async () => {
    const set = mainnetSet('deneb-60-periods');
    const server = await serve({
      ...set,
      intercept: (_, __, query) => Number(query.get('start_period')) > 1347,
    });
    const args = ['history', 'anchors', '--data-dir', tempDir(), '--beacon', server.url];
    const first = spawnProgram('dist/cli/main.js', [
      ...args,
      '--beacon-checkpoint',
      ROOTS['deneb-60-periods'],
    ]);
    await expect.poll(() => server.requests).toContain('updates?start_period=1355&count=8');
    await first.stop('SIGKILL');
    Object.assign(server.data, { intercept: undefined, bootstraps: {} });
    server.requests.length = 0;
    const { stdout } = await runCli(args);
    expect(stdout).toContain('22,301,287 0x6df9f1c5b4afff37fc45162e246cca1e4cdb487f199860d3952e4e5845bc1543');
    expect(server.requests[1]).toBe('updates?start_period=1354&count=8');
  });
});
