// An execution client that has ordinary blocks. Its replies are encoded beforehand, so that it costs little.
import { json } from 'node:stream/consumers';
import { toHex } from '../../../dist/base/bytes.js';
import { decodeHeader } from '../../../dist/history/block/header.js';
import { resolveChain } from '../../../dist/history/chains.js';
import { rawBlockJson, rawReceiptsJson } from '../../../dist/history/eth/answers.js';
import { viewBlock } from '../../../dist/history/views/block.js';
import { serveOnLoopback } from '../../../dist/testing/loopback-server.js';
import { CHAIN, ordinaryBlocks } from '../lib/ordinary-blocks.js';

const encoded = (value) => Buffer.from(JSON.stringify(value));
const hex = (number) => `0x${number.toString(16)}`;

const byId = new Map();
let hasDebug = true;
let receiptCalls = 0;

export async function start(count) {
  let model;
  for await (const { number, body, receipts, ...block } of ordinaryBlocks(count)) {
    const header = decodeHeader(block.header);
    // Only the fields that a block's roots cover are read from these, and those of receipts do not vary.
    const view = viewBlock(resolveChain(CHAIN), { header, body, receipts });
    model ??= {
      debug_getRawReceipts: rawReceiptsJson(receipts),
      eth_getBlockReceipts: encoded(view.receipts),
    };
    const replies = {
      ...model,
      debug_getRawHeader: encoded(toHex(header.rlp)),
      debug_getRawBlock: rawBlockJson(header, body),
      whole: encoded(view.block),
      hashes: encoded({ ...view.block, transactions: view.block.transactions.map(({ hash }) => hash) }),
    };
    for (const id of [hex(number), toHex(header.hash), 'latest', 'finalized']) byId.set(id, replies);
  }
  const constants = { eth_chainId: hex(CHAIN), eth_blockNumber: hex(count), eth_syncing: false };

  function resultOf(method, [id, isWhole]) {
    if (method in constants) return encoded(constants[method]);
    if (method.startsWith('debug_') && !hasDebug) return undefined;
    if (method.endsWith('Receipts')) receiptCalls++;
    return byId.get(id)?.[method.startsWith('eth_getBlockBy') ? (isWhole ? 'whole' : 'hashes') : method];
  }
  function replyTo({ id, method, params }) {
    const result = resultOf(method, params);
    const start = `{"jsonrpc":"2.0","id":${id},`;
    return result
      ? [`${start}"result":`, result, '}']
      : [`${start}"error":{"code":-32601,"message":"no method"}}`];
  }
  const { url } = await serveOnLoopback(async (request, response) => {
    const message = await json(request);
    const parts = Array.isArray(message)
      ? ['[', ...message.flatMap((call) => [',', ...replyTo(call)]).slice(1), ']']
      : replyTo(message);
    response.cork();
    for (const part of parts) response.write(part);
    response.end();
  });
  return url;
}

export function offerDebugMethods(isOffered) {
  hasDebug = isOffered;
}

export const receiptsAskedFor = () => receiptCalls;
