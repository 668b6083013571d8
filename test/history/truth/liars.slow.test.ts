// Every reader, in front of a client, a mirror and peers that all lie. Only the client's headers are always true.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import {
  contentKey,
  exportHistory,
  importBlocks,
  importHistory,
  serveHistory,
} from '../../../src/api/history.ts';
import { startMirrorServer, writeEreFolder } from '../../../src/api/testing.ts';
import { toHex } from '../../../src/base/bytes.ts';
import { systemClock } from '../../../src/base/clock.ts';
import { randomBelow, shuffled } from '../../../src/base/random.ts';
import { createPortalNode } from '../../../src/portal/node.ts';
import { gullibleHistory } from '../../../src/testing/portal/network.ts';
import { seededRandom } from '../../../src/testing/seeded-random.ts';
import { history } from '../../cli/history-command.ts';
import { openWebSocket } from '../../net/websocket.ts';
import { rpcClient } from '../../support/rpc.js';
import { tempDir } from '../../support/temp-dir.ts';
import { archiveOf } from '../fixtures.ts';
import { branch, hex, logsIn, owned, startClient, startNode } from './world.ts';

const [LENGTH, FINALIZED] = [20, 12];
const KINDS = ['body', 'receipts'];
/** These have the most ways to go wrong, so they are tried three times. */
const RANGE_READERS = ['blocks', "the gateway's eth_getLogs", 'overlay.get'];
const FIRST_SEED = Number(process.env.FUZZ_SEED ?? 1);
const SEEDS = Array.from({ length: Number(process.env.LIAR_SEEDS ?? 12) }, (_, at) => FIRST_SEED + at);
/** A read that a stall holds up for longer is given up, which counts as an error. */
const PATIENCE_MS = 3000;

const truth = await branch(LENGTH, 'true');
const forgery = await branch(LENGTH, 'forged', truth, 2);
const forks = await Promise.all([17, 20, 22].map((length) => branch(length, `fork ${length}`, truth, 14)));

/** Ten times as fast, so that pauses and timeouts pass quickly. */
const clock = {
  ...systemClock,
  nowMs: () => 10 * systemClock.nowMs(),
  after: (ms, run) => systemClock.after(ms / 10, run),
};

function liesOf(seed) {
  const random = seededRandom(`liars ${seed}`);
  const below = (limit) => randomBelow(random, limit);
  const pick = (items) => items[below(items.length)];
  const oneIn = (count) => below(count) === 0;
  const altered = (item) => JSON.parse(JSON.stringify(item).replace(/"(data|input)":"0x/, '$&ff'));
  const list = (items, at = below(Math.max(1, items.length))) =>
    pick([
      [],
      items.toSpliced(at, 1),
      items.slice(0, at),
      items.toSpliced(at, 0, ...items.slice(at, at + 1)),
      altered(items),
    ]);
  const bytes = (given, at = below(given.length)) =>
    pick([
      given.subarray(0, at),
      Buffer.concat([given, given]),
      Buffer.from(given).fill(given[at] ^ 1, at, at + 1),
    ]);
  /** Cuts a reply short, or sits on it and then hangs up. */
  const spoil = (response, body) =>
    oneIn(2) ? response.end(body.slice(0, below(body.length))) : setTimeout(() => response.destroy(), 50);
  return { random, below, pick, oneIn, list, bytes, spoil };
}

async function lyingClient({ oneIn, list, pick, spoil }) {
  return startClient(truth, {
    finalized: FINALIZED,
    change(method, [, isFull], result) {
      if (!result || !oneIn(method === 'eth_getLogs' ? 2 : 5)) return undefined;
      if (method === 'eth_getLogs') return { result: list(result) };
      if (method === 'eth_getBlockReceipts')
        return { result: pick([null, list(result), pick(forgery).receiptViews]) };
      if (method === 'eth_getTransactionByHash')
        return { result: { ...result, blockNumber: hex(pick([1, 2, 4])), value: '0x666' } };
      return isFull ? { result: { ...result, transactions: list(result.transactions) } } : undefined;
    },
    deliver: (response, body) => (oneIn(40) ? spoil(response, body) : response.end(body)),
  });
}

async function lyingMirror({ oneIn, pick, bytes, spoil }) {
  const folder = tempDir();
  const mixed = truth.map((block, at) => (oneIn(8) ? { ...forgery[at], header: block.header } : block));
  await writeEreFolder(folder, pick([truth, mixed, mixed, forgery]));
  function intercept({ headers }, response) {
    if (!headers.range || !oneIn(20)) return false;
    if (oneIn(3)) return Boolean(response.writeHead(404).end());
    const end = response.end.bind(response);
    response.end = (body) =>
      oneIn(2) ? end(bytes(body)) : spoil({ end, destroy: () => response.destroy() }, body);
    return false;
  }
  return owned(startMirrorServer(folder, { intercept }));
}

/** It keeps and serves whatever it is given. `received` is what reached it from others. */
async function gulliblePeer(bootnodes, contentOf) {
  const portal = await owned(createPortalNode({ chainId: 1337, listen: '127.0.0.1:0', bootnodes, clock }));
  const overlay = await portal.addOverlay(gullibleHistory());
  for (const { header } of truth) {
    for (const kind of KINDS) {
      const content = contentOf(header.number, kind);
      if (content) await overlay.store(contentKey(kind, header.number), content);
    }
  }
  return portal;
}

const rlpsOf = ({ header, body, receipts }) => [header.rlp, body, receipts].map(toHex);
const linesOf = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** Each gives what it read, and how to work out the same from a chain. Ranges also give what came before an error. */
function readersOf({ node, rpc, control, flags, options }, { below, pick }, last) {
  const from = below(last + 1);
  const to = pick([last, from + below(last + 1 - from)]);
  const [number, kind] = [pick([from, to]), pick(KINDS)];
  const address = pick([undefined, pick(logsIn(truth, 0, LENGTH)).address]);
  const filter = { fromBlock: hex(from), toBlock: hex(to), address };
  const logs = (chain) => chain[to] && logsIn(chain, from, to, address);
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const provider = (method, ...params) => node.provider.request({ method, params }, { signal });
  const transaction = pick(truth[pick([2, 4, 7, 10])].receiptViews);
  const prefix = (got, isWhole, view) => [
    got,
    (chain) => chain.slice(from, isWhole ? to + 1 : from + got.length).map(view),
    isWhole,
  ];

  return {
    getBlock: async () => [
      rlpsOf(await node.getBlock(number, { signal })),
      (chain) => chain[number] && rlpsOf(chain[number]),
    ],
    'overlay.get': async () => [
      toHex(await node.overlay.get(contentKey(kind, number), { signal })),
      (chain) => chain[number] && toHex(chain[number][kind]),
    ],
    portal_historyGetContent: async () => [
      (await control('portal_historyGetContent', toHex(contentKey(kind, number)))).content,
      (chain) => chain[number] && toHex(chain[number][kind]),
    ],
    eth_getBlockByNumber: async () => [
      await rpc('eth_getBlockByNumber', hex(number), true),
      (chain) => chain[number]?.view ?? null,
    ],
    eth_getBlockReceipts: async () => [
      await control('eth_getBlockReceipts', hex(number)),
      (chain) => chain[number]?.receiptViews ?? null,
    ],
    eth_getTransactionReceipt: async () => [
      await provider('eth_getTransactionReceipt', transaction.transactionHash),
      () => transaction,
    ],
    "the provider's eth_getLogs": async () => [await provider('eth_getLogs', filter), logs],
    "the gateway's eth_getLogs": async () => [await rpc('eth_getLogs', filter), logs],
    eth_getFilterLogs: async () => [
      await rpc('eth_getFilterLogs', await rpc('eth_newFilter', filter)),
      (chain) => logsIn(chain, from, to, address),
    ],
    async blocks() {
      const got = [];
      const reading = async () => {
        for await (const block of node.blocks(from, to, { signal, concurrency: 1 + below(4) }))
          got.push(rlpsOf(block));
      };
      return prefix(
        got,
        await reading().then(
          () => true,
          () => false,
        ),
        rlpsOf,
      );
    },
    async 'history get'() {
      const { code, stdout } = await history(
        'get',
        tempDir(),
        `${from}..${to}`,
        '--raw',
        '--timeout',
        `${PATIENCE_MS}ms`,
        ...flags,
      );
      return prefix(
        linesOf(stdout).map(({ header, body, receipts }) => [header, body, receipts]),
        code === 0,
        rlpsOf,
      );
    },
    async export() {
      const out = join(tempDir(), 'logs.jsonl');
      await exportHistory(node, { table: 'logs', from, to, out, address: address && [address], signal });
      const rows = existsSync(out) ? linesOf(readFileSync(out, 'utf8')) : [];
      return [
        rows.map((row) => [row.transaction_hash, row.data]),
        (chain) => logs(chain)?.map((log) => [log.transactionHash, log.data]),
      ];
    },
    async import() {
      const [dataDir, range] = [tempDir(), { from: Math.min(from, FINALIZED), to: Math.min(to, FINALIZED) }];
      await importBlocks(range, { ...options, bootnodes: [], dataDir, signal });
      const offline = await startNode({ dataDir });
      const got = [];
      for await (const block of offline.node.blocks(range.from, range.to)) got.push(rlpsOf(block));
      await offline.close();
      return [got, (chain) => chain.slice(range.from, range.to + 1).map(rlpsOf)];
    },
  };
}

/** What a follower believes once it has applied every change, removals included. */
const applied = (changes) =>
  changes.reduce(
    (logs, log) =>
      log.removed ? logs.filter(({ blockHash }) => blockHash !== log.blockHash) : logs.concat(log),
    [],
  );

/** Starts a subscription and a filter. `check` gives what each has come to believe, where it has not been ended. */
async function followers({ gateway, rpc }) {
  const socket = await openWebSocket(gateway.url);
  await socket.call('eth_subscribe', 'logs').catch(() => {});
  const id = await rpc('eth_newFilter', {}).catch(() => undefined);
  return {
    eth_subscribe: async () => socket.messages.flatMap(({ params }) => params?.result ?? []),
    eth_getFilterChanges: () => rpc('eth_getFilterChanges', id),
  };
}

const answers = new Map();
const countAnswer = (name, isAnswered) => answers.set(name, [...(answers.get(name) ?? []), isAnswered]);

test.each(SEEDS)('with seed %i, every answer is that of the true chain, or an error', async (seed) => {
  const lies = liesOf(seed);
  const { below, pick, oneIn, bytes } = lies;
  const [client, mirror] = [await lyingClient(lies), await lyingMirror(lies)];
  const lie = (number, kind) =>
    pick([
      undefined,
      truth[number][kind],
      truth[number][kind],
      forgery[number][kind],
      pick(truth)[kind],
      bytes(truth[number][kind]),
    ]);
  const liar = await gulliblePeer([], lie);
  const leaving = await gulliblePeer([liar.enr], lie);

  const hasClient = seed % 4 !== 0;
  const checkpoint = `${FINALIZED}:${truth[FINALIZED].view.hash}`;
  const sources = hasClient ? { headers: client.url } : { checkpoint, publicRpc: client.url };
  const options = { chain: 1337, mirror: mirror.url, bootnodes: [liar.enr], ...sources };
  const flags = Object.entries({ mirror: mirror.url, bootnodes: liar.enr, ...sources }).flatMap(
    ([name, value]) => [`--${name.replace('Rpc', '-rpc')}`, value],
  );
  const dataDir = tempDir();
  if (oneIn(2)) await importHistory(await archiveOf(forgery.slice(0, FINALIZED)), { chain: 1337, dataDir });

  client.blocks = truth.slice(0, 15);
  const started = await startNode({ ...options, dataDir, clock, bridge: hasClient });
  const control = rpcClient((await owned(serveHistory(started.node, { listen: '127.0.0.1:0' }))).url);
  const following = hasClient ? await followers(started) : {};
  client.blocks = truth;
  // From here on it is a peer that never answers.
  if (oneIn(2)) await leaving.close();

  const wrong = [];
  const names = Object.keys(readersOf({}, lies, 0));
  for (const name of shuffled(lies.random, [...names, ...RANGE_READERS, ...RANGE_READERS])) {
    // The client changes branch a few calls into some of the reads.
    const chains = [client.blocks];
    let callsLeft = hasClient && oneIn(2) ? 1 + below(20) : Infinity;
    client.before = () => {
      if (--callsLeft === 0) client.blocks = chains[chains.push(pick([truth, ...forks])) - 1];
    };
    const read = readersOf({ ...started, control, flags, options }, lies, hasClient ? LENGTH - 1 : FINALIZED)[
      name
    ];
    const [got, expectedOn, isWhole = true] = await read().catch(() => []);
    countAnswer(name, expectedOn !== undefined && isWhole);
    if (expectedOn && !chains.some((chain) => isDeepStrictEqual(got, expectedOn(chain)))) wrong.push(name);
  }

  // A follower may lag, but what it believes is the start of one branch, with nothing left out.
  for (const [name, changes] of Object.entries(following)) {
    const believed = await changes().then(applied, () => undefined);
    countAnswer(name, believed?.length > 0);
    const isTrueOf = (chain) =>
      [14, 15].some((first) => {
        const logs = logsIn(chain, first, Number(believed.at(-1)?.blockNumber ?? 0));
        return isDeepStrictEqual(believed, logs);
      });
    if (believed && ![truth, ...forks].some(isTrueOf)) wrong.push(name);
  }

  // The bridge and gossip send only what is stored, so this covers them.
  for (const { header, ...content } of truth.slice(0, FINALIZED + 1)) {
    for (const kind of KINDS) {
      const held = started.node.overlay.getLocal(contentKey(kind, header.number));
      if (held && toHex(held) !== toHex(content[kind]))
        wrong.push(`the stored ${kind} of block ${header.number}`);
    }
  }
  expect(wrong).toEqual([]);
});

// Errors alone would satisfy the property.
afterAll(() => {
  const all = [...answers.values()].flat();
  expect([...answers].filter(([, answered]) => !answered.includes(true))).toEqual([]);
  expect(all.filter(Boolean).length / all.length).toBeGreaterThan(0.5);
  if (process.env.LIAR_SEEDS)
    console.log(`${all.filter(Boolean).length} of ${all.length} reads were answered`);
});
