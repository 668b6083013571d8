import { createConfig } from 'ponder';
import { parseAbi } from 'viem';

export default createConfig({
  chains: { anvil: { id: Number(process.env.CHAIN_ID ?? 31337), rpc: process.env.GATEWAY } },
  contracts: {
    Ticker: {
      chain: 'anvil',
      address: process.env.TICKER,
      abi: parseAbi(['event Tick(uint256 left)']),
      startBlock: 1,
    },
  },
});
