const { provider } = require('hardhat').network;

const { TICKER } = process.env;

async function main() {
  const accounts = await provider.send('eth_accounts');
  const { hash: oldBlock } = await provider.send('eth_getBlockByNumber', ['0x3', false]);
  const logs = await provider.send('eth_getLogs', [{ address: TICKER, fromBlock: '0x1b', toBlock: '0x1d' }]);
  const places = logs.map((log) =>
    [log.blockHash, log.transactionHash, Number(log.logIndex), BigInt(log.data)].join(),
  );
  // Hardhat finds the nonce, gas and fees, and signs.
  const twoTicks = { from: accounts[0], to: TICKER, data: `0x${'2'.padStart(64, '0')}` };
  const sent = accounts[0] && (await provider.send('eth_sendTransaction', [twoTicks]));
  while (sent && !(await provider.send('eth_getTransactionReceipt', [sent])));
  console.log(JSON.stringify({ accounts, oldBlock, places, sent }));
}

main();
