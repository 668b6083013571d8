import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { generateChain } from '../../src/testing/history/chain.ts';
import { archiveOf } from '../history/fixtures.ts';
import { runCli, startCli } from '../support/cli.ts';
import { rpcClient } from '../support/rpc.js';
import { tempDir } from '../support/temp-dir.ts';
import { waystone } from './in-process.ts';

test("--genesis names a private chain and prices its blobs, and --index-transactions finds the chain's receipts", async () => {
  const genesis = join(tempDir(), 'genesis.json');
  writeFileSync(genesis, JSON.stringify({ config: { chainId: 1337, cancunTime: 0 } }));
  const flags = ['--genesis', genesis, '--data-dir', tempDir(), '--bootnodes', 'none'];
  const archive = await archiveOf(await generateChain({ length: 3, blobs: true }));
  const imported = await waystone('history', 'import', archive, '--trust', '--index-transactions', ...flags);
  expect(imported).toMatchObject({ code: 0 });

  const { receipts } = JSON.parse((await runCli(['history', 'get', '2', ...flags])).stdout);
  const receipt = receipts.find(({ type }) => type === '0x3');
  expect(receipt.blobGasPrice).toBe('0x1');

  const { ready } = await startCli([
    'portal',
    'run',
    '--listen',
    '127.0.0.1:0',
    '--rpc',
    '127.0.0.1:0',
    ...flags,
  ]);
  expect(await rpcClient(ready.rpc)('eth_getTransactionReceipt', receipt.transactionHash)).toEqual(receipt);

  expect(await waystone('history', 'get', '2', '--chain', 'mainnet', ...flags)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('is of chain 1337, and the chain is set to mainnet'),
  });
});
