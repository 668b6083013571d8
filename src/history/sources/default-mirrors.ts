/** By chain id. */
export const DEFAULT_MIRRORS: Readonly<Record<number, string>> = {
  1: 'https://data.ethpandaops.io/erae/mainnet/',
};
