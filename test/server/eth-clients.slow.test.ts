import { RLP } from '@ethereumjs/rlp';
import { BrowserProvider, getCreateAddress, JsonRpcProvider, Transaction } from 'ethers';
import {
  createPublicClient,
  custom,
  http,
  keccak256,
  parseAbiItem,
  parseTransaction,
  recoverTransactionAddress,
  serializeTransaction,
  toEventSelector,
} from 'viem';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { toBigInt, toHex } from '../../src/base/bytes.ts';
import { contentKey } from '../../src/history/content-key.ts';
import { createHistoryNode } from '../../src/history/node.ts';
import { serveHistory } from '../../src/server/portal/history-server.ts';
import { realBlocks } from '../history/fixtures.ts';
import { startHeaderServer } from '../support/header-server.js';
import { describeWithData } from '../support/shared-data.ts';

const TRANSFER = parseAbiItem('event Transfer(address indexed from, address indexed to, uint256 value)');
const TRANSFER_TOPIC = toEventSelector(TRANSFER);
const WETH = '0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2';
const TIMEOUT_MS = 120_000;

/** Each block as another RLP decoder reads it. */
const decodeAll = () =>
  realBlocks().map(({ number, rlp, body, receipts }) => {
    const parts = RLP.decode(body);
    const raw = parts[0].map((item) => toHex(Array.isArray(item) ? RLP.encode(item) : item));
    const hashes = raw.map((one) => keccak256(one));
    const decoded = RLP.decode(receipts);
    const logs = decoded
      .flatMap(([, , , logs], at) =>
        logs.map(([address, topics, data]) => ({
          address: toHex(address),
          topics: topics.map(toHex),
          data: toHex(data),
          transactionHash: hashes[at],
        })),
      )
      .map((log, index) => ({ ...log, index }));
    return {
      number,
      hash: keccak256(rlp),
      size: RLP.encode([RLP.decode(rlp), ...parts]).length,
      uncles: parts[1].map((uncle) => keccak256(RLP.encode(uncle))),
      withdrawn: parts[2]?.map(([, , , amount]) => toHex(RLP.encode(amount))),
      statuses: decoded.map(([, status]) => Number(toBigInt(status))),
      raw,
      hashes,
      logs,
    };
  });

/** A node that holds nothing, beside one that holds the nine blocks. */
async function emptyNode() {
  const blocks = realBlocks();
  const client = await startHeaderServer({ chainId: 1, headers: blocks.map(({ rlp }) => rlp) });
  onTestFinished(client.close);
  const options = { listen: '127.0.0.1:0', headers: client.url };
  const holder = await createHistoryNode({ ...options, bootnodes: [] });
  onTestFinished(holder.close);
  for (const block of blocks) {
    for (const kind of ['body', 'receipts'])
      await holder.overlay.store(contentKey(kind, block.number), block[kind]);
  }
  const node = await createHistoryNode({ ...options, bootnodes: [holder.portal.enr] });
  onTestFinished(node.close);
  const server = await serveHistory(node, { listen: '127.0.0.1:0' });
  onTestFinished(server.close);
  expect(node.overlay.storage.count).toBe(0);
  return { node, url: server.url };
}

const sum = (values) => values.reduce((total, value) => total + BigInt(value ?? 0), 0n);
const essentials = ({ address, topics, data, transactionHash, logIndex, index }) => ({
  address: address.toLowerCase(),
  topics: [...topics],
  data,
  transactionHash,
  index: logIndex ?? index,
});
const wethTransfers = ({ logs }) =>
  logs.filter(({ address, topics }) => address === WETH && topics[0] === TRANSFER_TOPIC);

describeWithData('mainnet blocks that the node must fetch', () => {
  let blocks = [];
  beforeAll(() => {
    blocks = decodeAll();
  }, TIMEOUT_MS);

  test('viem reads them through the provider', { timeout: TIMEOUT_MS }, async () => {
    const client = createPublicClient({ transport: custom((await emptyNode()).node.provider) });
    expect(blocks).toHaveLength(9);
    expect(blocks.flatMap(wethTransfers)).not.toHaveLength(0);
    expect([await client.getChainId(), await client.getBlockNumber()]).toEqual([1, 22_869_878n]);

    for (const expected of blocks) {
      const blockNumber = BigInt(expected.number);
      const logs = await client.getLogs({
        address: WETH,
        event: TRANSFER,
        fromBlock: blockNumber,
        toBlock: blockNumber,
      });
      expect(logs.map(essentials)).toEqual(wethTransfers(expected));

      const block = await client.getBlock({ blockNumber, includeTransactions: true });
      expect(block).toMatchObject({
        hash: expected.hash,
        size: BigInt(expected.size),
        uncles: expected.uncles,
      });
      expect(block.withdrawals?.map(({ amount }) => toHex(RLP.encode(BigInt(amount))))).toEqual(
        expected.withdrawn,
      );
      expect(block.transactions.map(({ hash }) => hash)).toEqual(expected.hashes);
      for (const [index, transaction] of block.transactions.entries()) {
        const serializedTransaction = expected.raw[index];
        expect(transaction.from).toBe(
          (await recoverTransactionAddress({ serializedTransaction })).toLowerCase(),
        );
        expect(transaction.type).toBe(parseTransaction(serializedTransaction).type);
        expect(serializeTransaction({ ...transaction, data: transaction.input }, transaction)).toBe(
          serializedTransaction,
        );
      }

      const receipts = await client.getBlockReceipts({ blockNumber });
      expect(receipts.flatMap(({ logs }) => logs).map(essentials)).toEqual(expected.logs);
      expect(receipts.map(({ status }) => Number(status === 'success'))).toEqual(expected.statuses);
      expect(sum(receipts.map(({ gasUsed }) => gasUsed))).toBe(block.gasUsed);
      expect(sum(receipts.map(({ blobGasUsed }) => blobGasUsed))).toBe(block.blobGasUsed ?? 0n);
      expect(receipts.reduce((bloom, { logsBloom }) => bloom | BigInt(logsBloom), 0n)).toBe(
        BigInt(block.logsBloom),
      );
    }
  });

  test('ethers reads them through the URL', { timeout: TIMEOUT_MS }, async () => {
    const provider = new JsonRpcProvider((await emptyNode()).url);
    onTestFinished(() => provider.destroy());

    for (const expected of blocks) {
      const logs = await provider.getLogs({
        blockHash: expected.hash,
        address: WETH,
        topics: [TRANSFER_TOPIC, null],
      });
      expect(logs.map(essentials)).toEqual(wethTransfers(expected));

      const block = await provider.getBlock(expected.hash, true);
      const receipts = await provider.send('eth_getBlockReceipts', [expected.hash]);
      expect([block.number, block.length, receipts.length]).toEqual([
        expected.number,
        expected.raw.length,
        expected.raw.length,
      ]);
      for (const [index, raw] of expected.raw.entries()) {
        const { hash, from, to, nonce, gasPrice, maxFeePerGas, maxPriorityFeePerGas } = Transaction.from(raw);
        const offered = gasPrice ?? block.baseFeePerGas + maxPriorityFeePerGas;
        const paid = offered > (maxFeePerGas ?? offered) ? maxFeePerGas : offered;
        expect(block.prefetchedTransactions[index]).toMatchObject({
          hash,
          from,
          to,
          nonce,
          index,
          gasPrice: paid,
        });
        expect(receipts[index]).toMatchObject({
          transactionHash: hash,
          from: from.toLowerCase(),
          contractAddress: to ? null : getCreateAddress({ from, nonce }).toLowerCase(),
          effectiveGasPrice: `0x${paid.toString(16)}`,
        });
      }
    }
  });

  test('each library works the other way too, and tells a gap from a block to come', {
    timeout: TIMEOUT_MS,
  }, async () => {
    const { node, url } = await emptyNode();
    const viem = createPublicClient({ transport: http(url, { batch: true }) });
    const ethers = new BrowserProvider(node.provider);
    onTestFinished(() => ethers.destroy());
    const [{ number, hash, hashes, uncles }] = blocks;

    expect(
      await Promise.all([
        viem.getBlock({ blockHash: hash }),
        viem.getBlockTransactionCount({ blockNumber: BigInt(number) }),
      ]),
    ).toMatchObject([{ transactions: hashes }, hashes.length]);
    expect((await ethers.getBlock('finalized')).number).toBe(22_869_878);
    expect(await ethers.send('eth_getUncleByBlockHashAndIndex', [hash, '0x0'])).toMatchObject({
      hash: uncles[0],
      uncles: [],
    });

    expect(await ethers.getBlock(30_000_000)).toBeNull();
    await expect(viem.getBlock({ blockNumber: 30_000_000n })).rejects.toMatchObject({
      name: 'BlockNotFoundError',
    });
    await expect(ethers.getBlock(5)).rejects.toThrow('no header for block 5');
    await expect(viem.getBlock({ blockNumber: 5n })).rejects.toThrow('no header for block 5');
  });
});
