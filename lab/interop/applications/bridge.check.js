// A real client's block goes through `portal run --bridge` to a peer, and out of that peer as tables.
import { join } from 'node:path';
import { createWalletClient, http, zeroHash } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { foundry } from 'viem/chains';
import { expect, onTestFinished, test } from 'vitest';
import { createHistoryNode, exportHistory } from '../../../dist/api/history.js';
import { Teardown } from '../../../dist/base/async/teardown.js';
import { headerRlpFromJson } from '../../../dist/history/block/header-json.js';
import { jsonLinesIn } from '../../../test/support/json-lines.ts';
import { rpcClient } from '../../../test/support/rpc.js';
import { tempDir } from '../../../test/support/temp-dir.ts';
import { startAnvil, startWaystone } from './programs.js';

/** A constructor that emits a log with one topic, and one that fails. */
const [EMITS, FAILS] = ['0x6001600052600760206000a1', '0xfe'];

/** Puts transactions of types 0, 1, 2 and 4 in block 1, and makes it the finalized block. */
async function mineFinalBlock(url) {
  const anvil = rpcClient(url);
  const account = privateKeyToAccount(generatePrivateKey());
  const wallet = createWalletClient({ account, chain: foundry, transport: http(url) });
  const to = `0x${'11'.repeat(20)}`;
  await anvil('anvil_setBalance', account.address, `0x1${'0'.repeat(30)}`);
  await anvil('evm_setAutomine', false);
  const transactions = [
    { to, type: 'legacy', value: 2n ** 100n + 1n },
    { to, type: 'eip2930', accessList: [{ address: to, storageKeys: [zeroHash] }] },
    { data: EMITS },
    { data: FAILS },
    { to, authorizationList: [await wallet.signAuthorization({ contractAddress: to, nonce: 99 })] },
  ];
  for (const [nonce, transaction] of transactions.entries())
    await wallet.sendTransaction({ ...transaction, nonce, gas: 200_000n });
  await anvil('anvil_mine', '0x9');
  return {
    block: await anvil('eth_getBlockByNumber', 'finalized', true),
    receipts: await anvil('eth_getBlockReceipts', '0x1'),
  };
}

test("a bridge feeds a peer from anvil, and that peer's tables say what anvil does", async () => {
  const scope = new Teardown();
  onTestFinished(() => scope.run());
  const url = await startAnvil(scope);
  const { block, receipts } = await mineFinalBlock(url);
  expect(block.transactions.map(({ type }) => Number(type))).toEqual([0, 1, 2, 2, 4]);

  // The peer has the header alone, so all its content comes from the bridge.
  const headers = (number) => (number === 1 ? headerRlpFromJson(block) : undefined);
  const peer = scope.own(
    await createHistoryNode({ chain: foundry.id, listen: '127.0.0.1:0', bootnodes: [], headers }),
  );
  const flags = ['--chain', String(foundry.id), '--headers', url, '--bootnodes', peer.portal.enr];
  const { rpc } = await startWaystone(scope, [...flags, '--bridge']);
  const bridgeStatus = async () => (await (await fetch(`${rpc}/status`)).json()).bridge;
  await expect.poll(bridgeStatus).toMatchObject({ nextBlock: 2, items: { placed: 2 } });
  await expect.poll(() => peer.overlay.storage.count).toBe(2);

  async function rowsOf(table) {
    const out = join(tempDir(), 'rows.jsonl');
    await exportHistory(peer, { table, from: 1, to: 1, out });
    return jsonLinesIn(out);
  }
  expect(await rowsOf('transactions')).toMatchObject(
    block.transactions.map(({ hash, from, value }) => ({
      transaction_hash: hash,
      from_address: from,
      value_string: String(BigInt(value)),
    })),
  );
  expect(await rowsOf('receipts')).toMatchObject(
    receipts.map(({ status, gasUsed, effectiveGasPrice, contractAddress }) => ({
      success: status === '0x1',
      gas_used: Number(gasUsed),
      effective_gas_price: Number(effectiveGasPrice),
      contract_address: contractAddress,
    })),
  );
  const [{ transactionHash, address, topics, data }] = receipts.flatMap(({ logs }) => logs);
  expect(await rowsOf('logs')).toMatchObject([
    { transaction_hash: transactionHash, address, topic0: topics[0], topic1: null, data },
  ]);
});
