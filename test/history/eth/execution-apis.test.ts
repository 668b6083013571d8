import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { RLP } from '@ethereumjs/rlp';
import { keccak256 } from 'viem';
import { expect, onTestFinished, test } from 'vitest';
import { fromHex } from '../../../src/base/bytes.ts';
import { loadKeccak } from '../../../src/base/keccak.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { serveHistory } from '../../../src/server/portal/history-server.ts';
import { rpcClient } from '../../support/rpc.js';
import { describeWithData, sharedJson, sharedPath } from '../../support/shared-data.ts';
import { hex, startClient, startNode } from './support.ts';

const pathOf = (name) => sharedPath(`execution-apis/${name}`);

const exchanges = () =>
  readdirSync(pathOf(''), { recursive: true })
    .filter((name) => name.endsWith('.io'))
    .sort()
    .map((name) => {
      const text = readFileSync(pathOf(name), 'utf8');
      const [request, reply] = [/^>> (.*)/m, /^<< (.*)/m].map((line) => JSON.parse(line.exec(text)[1]));
      return { name, request, reply };
    });

/** A node that holds the chain. Its client knows headers, and in which block each transaction is. */
async function start() {
  await loadKeccak();
  const blocks = JSON.parse(gunzipSync(readFileSync(pathOf('chain.json.gz')))).map((block) => ({
    header: decodeHeader(fromHex(block.header)),
    body: fromHex(block.body),
    receipts: fromHex(block.receipts),
  }));
  const hints = new Map(
    blocks.flatMap(({ header, body }) =>
      RLP.decode(body)[0].map((item) => [
        keccak256(Array.isArray(item) ? RLP.encode(item) : item),
        { blockNumber: hex(header.number) },
      ]),
    ),
  );
  const client = await startClient(blocks, {
    chainId: sharedJson('execution-apis/genesis.json').config.chainId,
    intercept(method, [hash]) {
      if (method === 'eth_syncing') return { result: false };
      return method === 'eth_getTransactionByHash' ? { result: hints.get(hash) ?? null } : undefined;
    },
  });
  return startNode({ genesis: pathOf('genesis.json'), headers: client.url }, blocks);
}

/** The wording of an error is each client's own, so only its code is compared. */
async function expectEveryExchange(call) {
  const all = exchanges();
  expect(all).toHaveLength(70);
  for (const { name, request, reply } of all) {
    const answer = await call(request.method, ...(request.params ?? [])).then(
      (result) => ({ result }),
      ({ code, message }) => (reply.error ? { code } : { code, message }),
    );
    expect.soft(answer, name).toEqual(reply.error ? { code: reply.error.code } : { result: reply.result });
  }
}

describeWithData('the recorded exchanges of ethereum/execution-apis', () => {
  test('match through the provider', async () => {
    await expectEveryExchange((await start()).call);
  });

  test('match over HTTP', async () => {
    const server = await serveHistory((await start()).node, { listen: '127.0.0.1:0' });
    onTestFinished(server.close);
    await expectEveryExchange(rpcClient(server.url));
  });
});
