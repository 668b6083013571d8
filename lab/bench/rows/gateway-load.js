// A light call beside four heavy callers, and a thousand subscribers. With BENCH_RELEASED, that build runs too.
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Teardown } from '../../../dist/base/async/teardown.js';
import { serveOnLoopback } from '../../../dist/testing/loopback-server.js';
import { rpcClient } from '../../../test/support/rpc.js';
import { NO_RELEASED, RELEASED, THIS_BUILD } from '../lib/builds.js';
import { scratchDir } from '../lib/data.js';
import { figure } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const BLOCKS = 200;
const LOADED_MS = 20_000;
const SUBSCRIBERS = 1000;
const NEW_BLOCKS = 4;
const LOGS_PER_BLOCK = 510;
const LIMITS = { ms: 100, megabytes: 600 };

/** The gateway's own answer, the client's head, a header, and a forwarded call. */
const LIGHT = [['eth_chainId'], ['eth_blockNumber'], ['debug_getRawHeader', '0x5'], ['eth_call', {}, 32]];
const ONE_BLOCK = [
  [
    'eth_getLogs',
    { fromBlock: '0x5', toBlock: '0x5', address: '0xdac17f958d2ee523a2206206994597c13d831ec7' },
  ],
];

export async function* run(scope) {
  const headers = await spawnRole(scope, 'ordinary-client').call('start', BLOCKS);
  const upstream = await spawnRole(scope, 'forwarding').call('client');
  for (const [work, measure] of [
    ['A light call, while four callers each keep 64 heavy calls open', underHeavyCalls],
    [`${SUBSCRIBERS} subscribers to all logs, for ${NEW_BLOCKS} ordinary blocks`, withSubscribers],
  ]) {
    const on = (build) => Teardown.scoped((own) => measure(own, build, { headers, upstream }));
    const ours = await on(THIS_BUILD);
    const beside = RELEASED ? `The released build: ${(await on(RELEASED)).text}` : NO_RELEASED;
    yield { work, ours: ours.text, beside, holds: ours.holds };
  }
}

async function startGateway(scope, build, clients) {
  const node = spawnRole(scope, 'gateway-node');
  const url = await node.call('start', build, { dataDir: scratchDir(scope), ...clients });
  for (const call of LIGHT) await rpcClient(url)(...call);
  return { node, url, callers: spawnRole(scope, 'gateway-callers') };
}

/** Makes the calls in turn, one at a time, until `isOver`. One that is still open then counts as ending then. */
async function timeCalls(url, calls, over) {
  const times = [];
  let isOver = false;
  const ended = over.then(() => (isOver = true));
  while (!isOver) {
    const beganMs = performance.now();
    await Promise.race([rpcClient(url)(...calls[times.length % calls.length]), ended]);
    times.push(performance.now() - beganMs);
    await sleep(10);
  }
  times.sort((a, b) => a - b);
  const at = (share) => times[Math.ceil(share * times.length) - 1];
  return {
    p99: at(0.99),
    text: `${figure(at(0.99))} ms at the 99th percentile of ${times.length}, median ${figure(at(0.5))}`,
  };
}

async function underHeavyCalls(scope, build, clients) {
  const { node, url, callers } = await startGateway(scope, build, clients);
  await callers.call('keepFull', url, BLOCKS);
  const over = sleep(LOADED_MS);
  const [light, oneBlock] = await Promise.all([LIGHT, ONE_BLOCK].map((calls) => timeCalls(url, calls, over)));
  const [{ answered, refused, bytes }, peak] = [
    await callers.call('heavyCounts'),
    await node.call('peakMegabytes'),
  ];
  return {
    text: `${light.text}. One block's logs: ${oneBlock.text}. Heavy calls: ${answered} answered (${figure(bytes / 1e6)} MB), ${refused} refused. Peak ${figure(peak)} MB`,
    holds: light.p99 < LIMITS.ms && refused === 0 && peak < LIMITS.megabytes,
  };
}

/** The client, as it was when `chain.head` was its newest block. */
function clientUpTo(url, chain) {
  async function answer({ id, method, params }) {
    const head = `0x${chain.head.toString(16)}`;
    if (method === 'eth_blockNumber') return { id, result: head };
    const named = params.map((param) => (['latest', 'finalized'].includes(param) ? head : param));
    return { id, result: await rpcClient(url)(method, ...named) };
  }
  return serveOnLoopback(async (request, response) => {
    const message = await json(request);
    response.end(
      JSON.stringify(await (Array.isArray(message) ? Promise.all(message.map(answer)) : answer(message))),
    );
  });
}

async function withSubscribers(scope, build, { headers, upstream }) {
  const chain = { head: 20 };
  const client = scope.own(await clientUpTo(headers, chain));
  const { node, url, callers } = await startGateway(scope, build, { headers: client.url, upstream });
  await callers.call('subscribe', url, SUBSCRIBERS);
  const cpuBeforeMs = await node.cpuMs();
  let [progress, slowestMs] = [undefined, 0];
  async function announce() {
    for (let block = 1; block <= NEW_BLOCKS; block++) {
      const beganMs = performance.now();
      chain.head++;
      do progress = await sleep(100).then(() => callers.call('progress', block * LOGS_PER_BLOCK));
      while (progress.whole + progress.dropped < SUBSCRIBERS && performance.now() - beganMs < 24_000);
      slowestMs = Math.max(slowestMs, performance.now() - beganMs);
    }
  }
  const light = await timeCalls(url, LIGHT, announce());
  const [cpuMs, peak] = [(await node.cpuMs()) - cpuBeforeMs, await node.call('peakMegabytes')];
  return {
    text: `${progress.whole} got every log, and ${progress.dropped} were dropped. A block took up to ${figure(slowestMs / 1000)} s to reach all, and ${figure(cpuMs / NEW_BLOCKS)} CPU ms. A light call: ${light.text}. Peak ${figure(peak)} MB`,
    holds: progress.whole === SUBSCRIBERS && peak < LIMITS.megabytes,
  };
}
