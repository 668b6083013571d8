import { join } from 'node:path';
import { toHex } from '../../../dist/base/bytes.js';
import { decodeList } from '../../../dist/base/rlp.js';
import { THIS_BUILD } from '../lib/builds.js';
import { scratchDir, sharedBlock } from '../lib/data.js';
import { figure } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const BLOCKS = 2000;
const LIMIT_MS = 50;

const hex = (number) => `0x${number.toString(16)}`;

/** An address with one log in each block, so that every block is read and the answer is within the limit. */
function rareAddress() {
  const logs = decodeList(sharedBlock(17034870).receipts).flatMap((receipt) => receipt[3]);
  const addresses = logs.map(([address]) => toHex(address));
  return addresses.find((address) => addresses.indexOf(address) === addresses.lastIndexOf(address));
}

export async function* run(scope) {
  const [holder, pinger] = [spawnRole(scope, 'ordinary-holder'), spawnRole(scope, 'pinger')];
  const { enr } = await holder.call('start', THIS_BUILD, scratchDir(scope), BLOCKS);
  const url = await holder.call('serve');
  await pinger.call('join', enr);

  async function post(calls) {
    const body = JSON.stringify(
      calls.map(([method, ...params], id) => ({ jsonrpc: '2.0', id, method, params })),
    );
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body,
    });
    const reply = Buffer.from(await response.arrayBuffer());
    if (!response.ok || reply.includes('"error"')) throw new Error(`${calls[0][0]} failed`);
  }
  const exporting = (table, to) => () =>
    holder.call('exportTable', { table, from: 1, to, out: join(scratchDir(scope), `${table}.parquet`) });
  const loads = {
    'a batch of 100 eth_getBlockReceipts': () =>
      post(Array.from({ length: 100 }, (_, index) => ['eth_getBlockReceipts', hex(1 + index)])),
    'eth_getLogs over 2,000 stored blocks': () =>
      post([['eth_getLogs', { fromBlock: '0x1', toBlock: hex(BLOCKS), address: rareAddress() }]]),
    "an export of 200 blocks' transactions to Parquet": exporting('transactions', 200),
    "an export of 500 blocks' logs to Parquet": exporting('logs', 500),
  };

  for (const [name, load] of Object.entries(loads)) {
    await pinger.call('begin');
    const beganMs = performance.now();
    await load();
    const seconds = (performance.now() - beganMs) / 1000;
    const trips = await pinger.call('end');
    const at = (share) => trips[Math.ceil(share * trips.length) - 1];
    yield {
      work: `A ping during ${name}, which took ${figure(seconds)} s`,
      ours: `${figure(at(0.99))} ms at the 99th percentile of ${trips.length}; median ${figure(at(0.5))}, longest ${figure(at(1))}`,
      beside: `goal: under ${LIMIT_MS} ms`,
      holds: at(0.99) < LIMIT_MS,
    };
  }
}
