import { RLP } from '@ethereumjs/rlp';
import { keccak256, loadKeccak } from '../../../dist/base/keccak.js';

const NUMBER_FIELD = 8;

/** The same header under another number, so that one real value can be fetched and stored again and again. */
export const renumbered = (header, number) => RLP.encode(RLP.decode(header).with(NUMBER_FIELD, number));

/** Such headers by number, each the child of the one before, as a range needs them. */
export async function linked(header, from, count) {
  await loadKeccak();
  const chain = new Map([[from, renumbered(header, from)]]);
  for (let number = from + 1; number < from + count; number++) {
    const child = RLP.decode(header).with(0, keccak256(chain.get(number - 1)));
    chain.set(number, RLP.encode(child.with(NUMBER_FIELD, number)));
  }
  return chain;
}
