import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { contentKey, exportHistory, importBlocks, importHistory } from '../../../src/api/history.ts';
import { createHistoryTestNetwork } from '../../../src/api/testing.ts';
import { toHex } from '../../../src/base/bytes.ts';
import { systemClock } from '../../../src/base/clock.ts';
import { WaystoneError } from '../../../src/base/errors.ts';
import { decide } from '../../../src/history/chain/claims.ts';
import { HeaderStore } from '../../../src/history/chain/store/header-store.ts';
import { internalsOf } from '../../../src/history/node.ts';
import { history } from '../../cli/history-command.ts';
import { released, released02 } from '../../store/support.ts';
import { tempDir } from '../../support/temp-dir.ts';
import { archiveOf, failure } from '../fixtures.ts';
import { checkpointAt, mirrorOf } from '../headers/setting.ts';
import { branch, hex, logsIn, owned, startClient, startNode } from './world.ts';

const chain = await branch(32, 1);
const other = await branch(32, 2);
const [{ hash: transaction }] = chain[4].view.transactions;
const LOCAL = { chain: 1337, bootnodes: [] };

const hashesIn = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line).hash);
const hashesOf = (blocks, from, to) => blocks.slice(from, to + 1).map(({ view }) => view.hash);
const refuse = (response) => response.writeHead(400).end();

async function importedFrom(client, options) {
  const dataDir = tempDir();
  await importBlocks({ from: 0, to: 15 }, { ...LOCAL, dataDir, headers: client.url, ...options });
  return dataDir;
}

/** Real time, which a test may move on. */
function movableClock() {
  const clock = { ...systemClock, skippedMs: 0, nowMs: () => systemClock.nowMs() + clock.skippedMs };
  return clock;
}

test.each([
  ['vouched', 'vouched', 'keep', 'conflict'],
  ['vouched', 'client', 'strengthen', 'replace'],
  ['vouched', 'checkpoint', 'strengthen', 'replace'],
  ['vouched', 'anchor', 'strengthen', 'replace'],
  ['client', 'vouched', 'keep', 'conflict'],
  ['client', 'client', 'keep', 'conflict'],
  ['client', 'checkpoint', 'keep', 'conflict'],
  ['client', 'anchor', 'strengthen', 'replace'],
  ['checkpoint', 'client', 'keep', 'conflict'],
  ['checkpoint', 'anchor', 'strengthen', 'replace'],
  ['anchor', 'client', 'keep', 'conflict'],
  ['anchor', 'anchor', 'keep', 'conflict'],
])('a claim held as %s meets one from %s: %s if they agree, %s if not', (held, trust, ...verdicts) => {
  const hashes = [Uint8Array.of(1), Uint8Array.of(2)];
  expect(hashes.map((hash) => decide({ hash: hashes[0], trust: held }, { hash, trust }))).toEqual(verdicts);
});

describe("a transaction that the client's index has dropped", () => {
  const forgetful = () =>
    startClient(chain, {
      change: (method) => (method === 'eth_getTransactionByHash' ? { result: null } : undefined),
    });

  test.each([
    ['a range', (client) => importedFrom(client)],
    [
      'headers and an index',
      (client) => importedFrom(client, { headersOnly: true, indexTransactions: true }),
    ],
    [
      'a file',
      async () => {
        const dataDir = tempDir();
        await importHistory(await archiveOf(chain), { ...LOCAL, dataDir });
        return dataDir;
      },
    ],
  ])('is found after an import of %s', async (_, importing) => {
    const client = await forgetful();
    const { rpc } = await startNode({ dataDir: await importing(client), headers: client.url });
    expect(await rpc('eth_getTransactionByHash', transaction)).toEqual(chain[4].view.transactions[0]);
    expect(await rpc('eth_getTransactionByHash', other[4].view.transactions[0].hash)).toBeNull();
  });

  test('costs no stored body where only headers and an index were imported', async () => {
    const dataDir = tempDir();
    const flags = ['--headers-only', '--index-transactions', '--headers', (await forgetful()).url];
    expect((await history('import', dataDir, '0..15', ...flags)).code).toBe(0);
    const { node, rpc } = await startNode({ dataDir, mirror: (await mirrorOf(chain)).url });
    expect(node.overlay.storage.count).toBe(0);
    expect(await rpc('eth_getTransactionReceipt', transaction)).toEqual(chain[4].receiptViews[0]);
  });

  test.each([
    ['0.1', released],
    ['0.2', released02],
  ])('is found if release %s imported it with no index', async (_, fixture) => {
    const dataDir = fixture.directory('portal');
    for (const name of readdirSync(dataDir)) if (name.startsWith('transactions')) rmSync(join(dataDir, name));
    const reading = await startNode({ dataDir });
    const hashes = [];
    for (const { number } of fixture.portal.blocks.filter(({ isImported = true }) => isImported))
      hashes.push(...(await reading.rpc('eth_getBlockByNumber', hex(number), false)).transactions);
    await reading.close();
    expect(hashes.length).toBeGreaterThan(10);

    const { rpc } = await startNode({ dataDir });
    for (const hash of hashes.slice(-20))
      expect(await rpc('eth_getTransactionByHash', hash)).toMatchObject({ hash });
  });

  test('is found where a public endpoint suggests its block, and never on its word', async () => {
    const endpoint = await startClient(chain);
    const { rpc } = await startNode({ publicRpc: endpoint.url, checkpoint: checkpointAt(chain[9]) });
    endpoint.change = (method, _, result) =>
      method === 'eth_getTransactionByHash' ? { result: { ...result, blockNumber: '0x2' } } : undefined;
    await expect(rpc('eth_getTransactionByHash', transaction)).rejects.toMatchObject({ code: -39101 });
    endpoint.change = undefined;
    expect(await rpc('eth_getTransactionByHash', transaction)).toEqual(chain[4].view.transactions[0]);
  });
});

describe('a development chain that is reset under the same id', () => {
  async function expectNothingOld({ node, rpc }) {
    const isOld = (got) => JSON.stringify(got ?? null).includes(chain[2].view.hash);
    const calls = [
      ['eth_getBlockByNumber', '0x2', false],
      ['eth_getBlockByHash', chain[2].view.hash, false],
      ['eth_getLogs', { fromBlock: '0x2', toBlock: '0x2' }],
      ['eth_getTransactionReceipt', chain[2].view.transactions[0].hash],
    ];
    for (const call of calls) expect(isOld(await rpc(...call).catch(() => null)), call[0]).toBe(false);
    const byKey = await node.overlay.get(contentKey('body', 2)).then(toHex, () => undefined);
    expect(byKey).not.toBe(toHex(chain[2].body));
    expect(node.overlay.getLocal(contentKey('body', 2))).toBeUndefined();
  }

  test.each([
    ['longer', other],
    ['shorter', other.slice(0, 3)],
    ['back at the same genesis', chain.slice(0, 1)],
  ])('and is now %s, gives nothing of the old one, and loses none of it', async (_, reset) => {
    const dataDir = await importedFrom(await startClient(chain));
    const started = await startNode({ dataDir, headers: (await startClient(reset)).url });
    await expectNothingOld(started);
    await started.close();
    expect(await (await startNode({ dataDir })).rpc('eth_getBlockByNumber', '0xf', true)).toEqual(
      chain[15].view,
    );
  });

  test('is not served or deleted where it came from a file, until the new one is imported over it', async () => {
    const [dataDir, client] = [tempDir(), await startClient(other)];
    await importHistory(await archiveOf(chain), { ...LOCAL, dataDir });
    const offlineBody = async () => {
      const { node, close } = await startNode({ dataDir });
      return toHex(await node.getBody(2).finally(close));
    };
    const started = await startNode({ dataDir, headers: client.url });
    await expectNothingOld(started);
    expect(await started.rpc('eth_getBlockByNumber', '0x2', true)).toEqual(other[2].view);
    expect(JSON.stringify(started.logged)).toMatch(/another chain.*--data-dir/);
    await started.close();
    expect(await offlineBody()).toBe(toHex(chain[2].body));
    await importBlocks({ from: 0, to: 3 }, { ...LOCAL, dataDir, headers: client.url });
    expect(await offlineBody()).toBe(toHex(other[2].body));
  });

  test('is explained to the operator, by every command', async () => {
    const dataDir = await importedFrom(await startClient(chain));
    const { url } = await startClient(other);
    for (const command of ['get', 'import']) {
      expect(await history(command, dataDir, '20', '--headers', url, '--bootnodes', 'none')).toMatchObject({
        code: 7,
        stderr: expect.stringMatching(/follows another chain.*nothing has been deleted.*--data-dir/),
      });
    }
  });

  test('under a running node is noticed after the outage, and so is its return', async () => {
    const [client, clock] = [await startClient(chain), movableClock()];
    const started = await startNode({ dataDir: await importedFrom(client), headers: client.url, clock });
    const { node } = started;
    const after = async (change) => {
      Object.assign(client, change);
      await internalsOf(node).reader.headers.watch.look();
      clock.skippedMs += 1000;
    };
    await after({ deliver: (response) => response.destroy() });
    expect(toHex(await node.getBody(2))).toBe(toHex(chain[2].body));
    Object.assign(client, { deliver: undefined, blocks: other });
    await expectNothingOld(started);
    await after({ blocks: chain });
    expect(toHex(await node.getBody(2))).toBe(toHex(chain[2].body));
  });

  test('is noticed by a node that had only read it, and imported nothing', async () => {
    const dataDir = tempDir();
    const before = await startNode({ dataDir, headers: (await startClient(chain)).url });
    await before.node.getBlock(2);
    await before.close();
    await expectNothingOld(await startNode({ dataDir, headers: (await startClient(other)).url }));
  });
});

test('a client that hangs does not hold up logs that are stored', async () => {
  const client = await startClient(chain);
  // The waits of the node and of its gateway for a silent client.
  const hasty = (ms) => (ms === 2000 || ms === 5000 ? 10 : ms);
  const clock = { ...systemClock, after: (ms, run) => systemClock.after(hasty(ms), run) };
  const dataDir = await importedFrom(client);
  client.deliver = () => {};
  const { rpc } = await startNode({ dataDir, headers: client.url, clock });
  expect(await rpc('eth_getLogs', { fromBlock: '0x1', toBlock: '0xf' })).toEqual(logsIn(chain, 1, 15));
});

describe('a forged header that was only vouched for', async () => {
  const forged = await branch(8, 3, chain, 3);
  async function forgedDirectory() {
    const dataDir = tempDir();
    await importHistory(await archiveOf(forged), { ...LOCAL, dataDir });
    return dataDir;
  }

  test.each([
    [
      'a client',
      async () => {
        const client = await startClient(chain, { deliver: refuse });
        return [{ headers: client.url }, () => Object.assign(client, { deliver: undefined })];
      },
    ],
    [
      'a mirror',
      async () => {
        const mirror = await mirrorOf(chain, { intercept: (_, response) => Boolean(refuse(response)) });
        return [
          { mirror: mirror.url, checkpoint: checkpointAt(chain[9]) },
          () => Object.assign(mirror.settings, { intercept: undefined }),
        ];
      },
    ],
  ])('is an error to every reader until %s has answered', async (_, sourceOf) => {
    const [options, mend] = await sourceOf();
    const { node, rpc } = await startNode({ dataDir: await forgedDirectory(), ...options });
    const [key, out] = [contentKey('body', 4), join(tempDir(), 'blocks.csv')];
    const unconfirmed = failure('unverifiable', /not used until a source confirms it.*--mirror none/);
    for (const _ of [1, 2]) await expect(node.getBlock(4)).rejects.toEqual(unconfirmed);
    await expect(node.overlay.get(key)).rejects.toEqual(unconfirmed);
    await expect(exportHistory(node, { table: 'blocks', from: 0, to: 7, out })).rejects.toEqual(unconfirmed);
    await expect(rpc('eth_getLogs', { fromBlock: '0x4', toBlock: '0x4' })).rejects.toMatchObject({
      code: -39101,
    });
    expect([node.overlay.getLocal(key), existsSync(out)]).toEqual([undefined, false]);
    mend();
    expect(toHex(await node.getBody(4))).toBe(toHex(chain[4].body));
  });

  test('does not reach a peer while a client could confirm it', async () => {
    const { node } = await startNode({
      dataDir: await forgedDirectory(),
      headers: (await startClient(chain)).url,
    });
    const { nodes } = await owned(createHistoryTestNetwork({ size: 1, chain: 1337, blocks: forged }));
    const ask = (number) => nodes[0].overlay.findContent(node.portal.enr, contentKey('body', number));
    expect(toHex((await ask(2)).content)).toBe(toHex(chain[2].body));
    for (const number of [3, 4]) expect(await ask(number)).toHaveProperty('closer');
  });

  test('is read as it is where no source is named', async () => {
    const { node } = await startNode({ dataDir: await forgedDirectory() });
    expect(toHex(await node.getBody(4))).toBe(toHex(forged[4].body));
    expect(toHex(await node.overlay.get(contentKey('body', 4)))).toBe(toHex(forged[4].body));
  });
});

describe('when the client changes branch in the middle of a range', async () => {
  const fork = await branch(32, 4, chain, 18);
  /** Gives blocks up to 20 of the old branch, and the later ones of the new. */
  const changing = () =>
    startClient(chain, {
      finalized: 9,
      change(method, [id]) {
        const block = fork.find(
          ({ header, view }) => header.number > 20 && [view.number, view.hash].includes(id),
        );
        const results = {
          debug_getRawHeader: block && toHex(block.header.rlp),
          eth_getBlockByHash: block?.view,
          eth_getBlockReceipts: block?.receiptViews,
        };
        return results[method] && { result: results[method] };
      },
    });

  test('`blocks` ends with a conflict after the last block that links', async () => {
    const { node } = await startNode({ headers: (await changing()).url });
    const got = [];
    const reading = async () => {
      for await (const { header } of node.blocks(10n, 30n)) got.push(toHex(header.hash));
    };
    await expect(reading()).rejects.toEqual(failure('conflict', /block 20/));
    expect(got).toEqual(hashesOf(chain, 10, 20));
  });

  test('`history get` exits with 7, and the next run continues from where the branches part', async () => {
    const [client, out] = [await changing(), join(tempDir(), 'blocks.jsonl')];
    const get = () =>
      history(
        'get',
        tempDir(),
        '10..30',
        '--raw',
        '--out',
        out,
        '--headers',
        client.url,
        '--bootnodes',
        'none',
      );
    expect([(await get()).code, hashesIn(readFileSync(out, 'utf8'))]).toEqual([7, hashesOf(chain, 10, 20)]);
    Object.assign(client, { blocks: fork, change: undefined });
    expect([(await get()).code, hashesIn(readFileSync(out, 'utf8'))]).toEqual([0, hashesOf(fork, 10, 30)]);
    Object.assign(client, { blocks: other, finalized: 31 });
    expect([(await get()).code, hashesIn(readFileSync(out, 'utf8'))]).toEqual([7, hashesOf(fork, 10, 30)]);
  });

  test.each([
    ['eth_getLogs', [{ fromBlock: '0x10', toBlock: 'latest' }], 'debug_getRawHeader'],
    ['eth_getBlockByNumber', ['latest', true], 'debug_getRawHeader'],
    ['eth_getBlockByNumber', ['0x1e', true], 'eth_getBlockByHash'],
    ['eth_feeHistory', ['0x8', 'latest'], 'debug_getRawHeader'],
  ])('to a shorter one, %s %j gives -39102', async (method, params, during) => {
    const client = await startClient(chain, { finalized: 9 });
    const { node } = await startNode({ headers: client.url });
    client.before = (called) => {
      if (called === during) client.blocks = fork.slice(0, 20);
    };
    await expect(node.provider.request({ method, params })).rejects.toMatchObject({ code: -39102 });
  });
});

describe('`history get`', () => {
  test('takes a hash or a tag, as the library does', async () => {
    const client = await startClient(chain, { finalized: 29 });
    const get = async (blocks) =>
      hashesIn(
        (await history('get', tempDir(), blocks, '--raw', '--headers', client.url, '--bootnodes', 'none'))
          .stdout,
      );
    expect(await get(chain[3].view.hash.toUpperCase())).toEqual(hashesOf(chain, 3, 3));
    expect([await get('Finalized'), await get('30..latest')]).toEqual([
      hashesOf(chain, 29, 29),
      hashesOf(chain, 30, 31),
    ]);
    const { node } = await startNode({ headers: client.url });
    for (const name of [29n, 'finalized', chain[29].view.hash])
      expect((await node.getHeader(name)).number).toBe(29);
    for (const name of [-1n, 2n ** 53n, 'soon'])
      await expect(node.getHeader(name)).rejects.toEqual(failure('misuse'));
  });

  test('refuses a file that another run is writing', async () => {
    const [client, out] = [await startClient(chain), join(tempDir(), 'blocks.jsonl')];
    const get = (url) =>
      history('get', tempDir(), '1..4', '--raw', '--out', out, '--headers', url, '--bootnodes', 'none');
    const held = [];
    client.deliver = (response, body) =>
      body.includes('0xf9') ? held.push(() => response.end(body)) : response.end(body);
    const first = get(client.url);
    await expect.poll(() => held.length).toBeGreaterThan(0);
    expect(await get((await startClient(chain)).url)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/another run/),
    });
    client.deliver = undefined;
    for (const send of held) send();
    expect([(await first).code, hashesIn(readFileSync(out, 'utf8')), existsSync(`${out}.lock`)]).toEqual([
      0,
      hashesOf(chain, 1, 4),
      false,
    ]);
  });
});

test('a proof whose headers cannot be stored gives its blocks, a warning, and no second proof', async () => {
  const put = vi
    .spyOn(HeaderStore.prototype, 'put')
    .mockRejectedValue(new WaystoneError('storage', 'the disk is full'));
  onTestFinished(() => put.mockRestore());
  const { node, logged } = await startNode({
    mirror: (await mirrorOf(chain)).url,
    checkpoint: checkpointAt(chain[9]),
  });
  for (const number of [2, 4]) expect(toHex(await node.getBody(number))).toBe(toHex(chain[number].body));
  expect(put).toHaveBeenCalledOnce();
  expect(logged).toContainEqual(expect.objectContaining({ level: 'warn', reason: 'the disk is full' }));
});

test("a gateway's caller is told of no file or host, whatever an error names", async () => {
  const anchors = join(tempDir(), 'a private folder');
  const mirror = await mirrorOf(chain);
  const { node, rpc } = await startNode({ chain: 1, anchors, mirror: mirror.url });
  await expect(node.getHeader(5)).rejects.toThrow(anchors);
  await expect(rpc('eth_getBlockByNumber', '0x5', false)).rejects.toThrow(/^there is no header for block 5$/);
  vi.spyOn(internalsOf(node).reader.headers, 'find').mockRejectedValue(
    new WaystoneError('invalid', `${anchors} is odd`),
  );
  await expect(rpc('eth_getBlockByNumber', '0x5', false)).rejects.toThrow(
    /^a source gave something that fails verification$/,
  );
});

test('content that a pruned client lacks, with no mirror, gives advice to name one', async () => {
  const client = await startClient(chain, {
    change: (method) => (/Receipts|ByHash/.test(method) ? { result: null } : undefined),
  });
  await expect((await startNode({ headers: client.url })).node.getBlock(2)).rejects.toThrow(/--mirror/);
});

test("a block past the mirror's last file names the gap, and the flags that close it", async () => {
  const checkpoint = `20000:${chain[0].view.hash}`;
  const { node } = await startNode({ mirror: (await mirrorOf(chain)).url, checkpoint });
  await expect(node.getHeader(5)).rejects.toThrow(
    /block 20000, since its files end at block 8191.*--public-rpc.*--checkpoint/,
  );
});
