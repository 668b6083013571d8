// Verified eth_getLogs through the gateway, from a client on loopback, and what it and a proof do to pings.
import { join } from 'node:path';
import { startMirrorServer } from 'waystone/testing';
import { rpcClient } from '../../../test/support/rpc.js';
import { scratchDir, sharedData } from '../lib/data.js';
import { describeRate, figure, median, timeOnce } from '../lib/measure.js';
import { CHAIN } from '../lib/ordinary-blocks.js';
import { spawnRole } from '../lib/process.js';

const BLOCKS = 500;
const ROUNDS = 3;
/** It has logs in every one of these blocks, so every body is read too. */
const USDT = '0xdac17f958d2ee523a2206206994597c13d831ec7';
const TARGET_PER_SECOND = 150;
const PING_LIMIT_MS = 50;

export async function* run(scope) {
  const [client, node] = [spawnRole(scope, 'ordinary-client'), spawnRole(scope, 'logs-node')];
  const headers = await client.call('start', BLOCKS);
  const pinger = spawnRole(scope, 'pinger');
  let rpc;
  async function restart(options) {
    const { enr, url } = await node.call('start', { dataDir: scratchDir(scope), ...options });
    await pinger.call('join', enr, options.chain);
    rpc = rpcClient(url);
  }
  const logsOf = (address) => rpc('eth_getLogs', { fromBlock: '0x1', toBlock: 'latest', address });

  for (const [methods, hasDebug] of [
    ['debug_getRawReceipts', true],
    ['only eth_ methods', false],
  ]) {
    await client.call('offerDebugMethods', hasDebug);
    const [samples, trips] = [[], []];
    let logs;
    for (let round = -1; round < ROUNDS; round++) {
      await restart({ chain: CHAIN, headers });
      await pinger.call('begin');
      const run = async () => {
        logs = await logsOf(USDT);
      };
      const sample = await timeOnce({ processes: [node], units: BLOCKS, run });
      const pings = await pinger.call('end');
      if (round >= 0) [samples[round], trips[round]] = [sample, pings];
    }
    if (new Set(logs.map(({ blockNumber }) => blockNumber)).size !== BLOCKS)
      throw new Error('logs are missing');
    const [perSecond, cpuMsEach] = ['perSecond', 'cpuMsEach'].map((name) =>
      median(samples.map((each) => each[name])),
    );
    yield {
      work: `eth_getLogs for one token over ${BLOCKS} ordinary blocks, from a client with ${methods}`,
      ours: `${describeRate({ perSecond, cpuMsEach }, 'blocks')}; ${logs.length} logs`,
      beside: `target: ${TARGET_PER_SECOND} blocks/s`,
      holds: perSecond >= TARGET_PER_SECOND,
    };
    yield pingRow('that search', trips);
  }

  await restart({ chain: CHAIN, headers });
  const before = await client.call('receiptsAskedFor');
  const run = () => logsOf(`0x${'12'.repeat(20)}`);
  const ruledOut = await timeOnce({ processes: [node], units: BLOCKS, run });
  const asked = (await client.call('receiptsAskedFor')) - before;
  yield {
    work: 'The same for an address that the blooms rule out',
    ours: `${describeRate(ruledOut, 'blocks')}; ${asked} calls for receipts`,
    beside: 'target: none',
    holds: asked === 0,
  };

  const mirror = scope.own(await startMirrorServer(join(sharedData, 'ere')));
  const trips = [];
  for (let round = 0; round < ROUNDS; round++) {
    await restart({ chain: 1, mirror: mirror.url, anchors: join(sharedData, 'anchors') });
    await pinger.call('begin');
    await node.call('prove', 100);
    trips.push(await pinger.call('end'));
  }
  yield pingRow("the proof of mainnet's first epoch", trips);
}

function pingRow(during, rounds) {
  const trips = rounds.flat().sort((a, b) => a - b);
  const at = (share) => figure(trips[Math.ceil(share * trips.length) - 1]);
  return {
    work: `A ping during ${during}`,
    ours: `${at(0.99)} ms at the 99th percentile of ${trips.length}; median ${at(0.5)}, longest ${at(1)}`,
    beside: `target: under ${PING_LIMIT_MS} ms`,
    holds: Number(at(0.99)) < PING_LIMIT_MS,
  };
}
