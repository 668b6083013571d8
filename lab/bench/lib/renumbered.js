import { RLP } from '@ethereumjs/rlp';

const NUMBER_FIELD = 8;

/** The same header under another number, so that one real value can be fetched and stored again and again. */
export const renumbered = (header, number) => RLP.encode(RLP.decode(header).with(NUMBER_FIELD, number));
