/** Blocks are capped at 10 MiB (EIP-7934), and receipts of this size would take over 260 million gas. */
export const MAX_CONTENT_BYTES = 32 * 1024 * 1024;

/** Transactions, receipts or withdrawals in one block. So many transfers would take over 1.3 billion gas. */
export const MAX_LIST_ITEMS = 65_536;

/** Mainnet's are under 1 KB. Proof-of-authority chains list their signers in theirs. */
export const MAX_HEADER_BYTES = 64 * 1024;
