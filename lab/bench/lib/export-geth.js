// go-ethereum in development mode, with no peers, and a chain of busy blocks that it mined.
import { setTimeout as sleep } from 'node:timers/promises';
import { concat, getBytes, getCreateAddress, id, toBeHex, Wallet, zeroPadValue } from 'ethers';
import * as secp256k1 from 'tiny-secp256k1';
import { toBigInt, toHex } from '../../../dist/base/bytes.js';
import { keccak256, loadKeccak } from '../../../dist/base/keccak.js';
import { encodeTyped } from '../../../dist/base/rlp.js';
import { newGeth } from '../../interop/geth/geth.js';

const TRANSACTIONS_PER_BLOCK = 150;
const TRANSFER_TOPIC = id('Transfer(address,address,uint256)');

/** Copies its input to memory, and logs a Transfer three times: from the caller, to the first word, of the second. */
const logTransfer = (operands, log) => `${operands}600051337f${TRANSFER_TOPIC.slice(2)}${log}`.repeat(3);
const CODE = {
  erc20: `365f5f37${logTransfer('', '60206020a3')}`,
  // The value is a fourth topic.
  erc721: `365f5f37${logTransfer('602051', '5f5fa4')}`,
};
/** Returns the code that follows its own nine bytes. */
const deploying = (code) => `0x60${toBeHex(code.length / 2).slice(2)}8060095f395ff3${code}`;

/** Gives the client's URL, the range of the busy blocks, and the ERC-20 token's address. */
export async function busyChain(scope, blockCount) {
  await loadKeccak();
  const geth = await newGeth(scope, [
    '--dev',
    '--dev.gaslimit',
    '60000000',
    '--txpool.accountqueue',
    '1000',
    '--cache',
    '1024',
  ]);
  await geth.start();
  async function batch(calls) {
    const body = JSON.stringify(
      calls.map(([method, ...params], id) => ({ jsonrpc: '2.0', id, method, params })),
    );
    const reply = await fetch(geth.url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body,
    });
    return (await reply.json()).map(({ result, error }) => {
      if (error) throw new Error(error.message);
      return result;
    });
  }
  const call = async (...request) => (await batch([request]))[0];
  async function mined(hash) {
    while (!(await call('eth_getTransactionReceipt', hash).catch(() => null))) await sleep(10);
    return Number(await call('eth_blockNumber'));
  }

  const wallet = new Wallet(id('a key for this benchmark'));
  const [rich] = await call('eth_accounts');
  await mined(
    await call('eth_sendTransaction', { from: rich, to: wallet.address, value: `0x1${'0'.repeat(24)}` }),
  );
  let nonce = 0;
  function signed(to, data) {
    const fields = [1337, nonce++, 10 ** 9, 10 ** 12, 300_000, getBytes(to), 0, getBytes(data), []];
    const { signature, recoveryId } = secp256k1.signRecoverable(
      keccak256(encodeTyped(2, fields)),
      getBytes(wallet.privateKey),
    );
    const [r, s] = [signature.subarray(0, 32), signature.subarray(32)].map(toBigInt);
    return ['eth_sendRawTransaction', toHex(encodeTyped(2, [...fields, recoveryId, r, s]))];
  }
  /** The client mines as soon as it can, so the lowest nonce goes last, and all land in one block. */
  const mine = async (transactions) => mined((await batch(transactions.toReversed()))[0]);

  const contracts = [CODE.erc20, CODE.erc20, CODE.erc721];
  const addresses = contracts.map((_, nonce) => getCreateAddress({ from: wallet.address, nonce }));
  const from = 1 + (await mine(contracts.map((code) => signed('0x', deploying(code)))));
  const transfer = () => {
    const noise = id(String(nonce));
    const value = zeroPadValue(noise.slice(0, 4 + 2 * (nonce % 32)), 32);
    return signed(addresses[nonce % 3], concat([zeroPadValue(noise.slice(0, 42), 32), value]));
  };
  let to = from;
  for (let count = 0; count < blockCount; count++)
    to = await mine(Array.from({ length: TRANSACTIONS_PER_BLOCK }, transfer));
  return { url: geth.url, from, to, token: addresses[0] };
}
