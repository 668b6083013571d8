import { RLP } from '@ethereumjs/rlp';
import { expect, onTestFinished } from 'vitest';
import { RlpReader } from '../../../src/base/rlp.ts';
import { Blooms } from '../../../src/history/block/bloom.ts';
import { bodyRoots } from '../../../src/history/block/body.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { receiptsRoot } from '../../../src/history/block/receipts.ts';
import { contentKey } from '../../../src/history/content-key.ts';
import { createHistoryNode } from '../../../src/history/node.ts';
import { startHeaderServer } from '../../support/header-server.js';

/** A block like `model`, with other transactions and receipts. */
export function blockWith(model, transactions, receiptList) {
  const body = RLP.encode([transactions, [], []]);
  const receipts = RLP.encode(receiptList);
  const { transactionsRoot, withdrawalsRoot } = bodyRoots(body);
  const bloom = new Blooms().of(RlpReader.open(RLP.encode(receiptList.flatMap(([, , , logs]) => logs))));
  const fields = RLP.decode(model.header.rlp);
  Object.assign(fields, { 4: transactionsRoot, 5: receiptsRoot(receipts), 6: bloom, 16: withdrawalsRoot });
  return { header: decodeHeader(RLP.encode(fields)), body, receipts };
}

export const hex = (number) => `0x${number.toString(16)}`;

/** Matches a JSON-RPC error. */
export const refusal = (code, pattern) =>
  expect.objectContaining({ code, message: expect.stringMatching(pattern) });

/** A lone node that holds `held`, and lasts until the current test ends. */
export async function startNode(options, held = []) {
  const node = await createHistoryNode({ listen: '127.0.0.1:0', bootnodes: [], ...options });
  onTestFinished(node.close);
  const items = held.flatMap((block) => ['body', 'receipts'].map((kind) => ({ block, kind })));
  await Promise.all(
    items.map(({ block, kind }) => node.overlay.store(contentKey(kind, block.header.number), block[kind])),
  );
  return { node, call: (method, ...params) => node.provider.request({ method, params }) };
}

/** A stand-in for an execution client that has the headers of `blocks`. */
export async function startClient(blocks, settings) {
  const headers = blocks.map(({ header }) => header.rlp);
  const client = await startHeaderServer({ chainId: 1, headers, ...settings });
  onTestFinished(client.close);
  return client;
}
