const CALL = ['gas', 'to', 'value', 'input'] as const;
const LEGACY = ['nonce', 'gasPrice', ...CALL] as const;
const FEE_MARKET = [
  'chainId',
  'nonce',
  'maxPriorityFeePerGas',
  'maxFeePerGas',
  ...CALL,
  'accessList',
] as const;

/**
 * JSON-RPC's names for the fields before a transaction's signature, in the order of its RLP. The index is
 * the type: legacy, EIP-2930, EIP-1559, EIP-4844 and EIP-7702.
 */
export const TRANSACTION_LAYOUTS = [
  LEGACY,
  ['chainId', ...LEGACY, 'accessList'],
  FEE_MARKET,
  [...FEE_MARKET, 'maxFeePerBlobGas', 'blobVersionedHashes'],
  [...FEE_MARKET, 'authorizationList'],
] as const;

export type TransactionField = (typeof TRANSACTION_LAYOUTS)[number][number];
