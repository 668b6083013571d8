// A contract that emits as many events as it is asked to.
import { parseAbi, toEventSelector } from 'viem';

export const ABI = ['event Tick(uint256 left)'];
export const [event] = parseAbi(ABI);
/** Reads a number from its call data, emits a Tick for each step down to 0, and returns the block number. */
export const TICKER_CODE = [
  '0x600035', // left = calldata[0]
  '5b8015603a57', // loop: if left == 0, go to end
  '6001900380600052', // memory[0] = --left
  `7f${toEventSelector(event).slice(2)}60206000a1`, // emit Tick(left)
  '6003565b', // go to loop; end:
  '4360005260206000f3', // return block.number
].join('');

/** What tells one log from any other. */
export const placeOf = ({ blockHash, transactionHash, logIndex, data }) =>
  [blockHash, transactionHash, Number(logIndex), BigInt(data)].join();
