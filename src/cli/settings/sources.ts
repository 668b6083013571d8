import type { Chain } from '../../history/chains.ts';
import { file, section, toggle } from './definition.ts';
import { listOf, readPath, readUrl } from './values.ts';

async function readCheckpoint(text: string): Promise<string> {
  (await import('../../history/chain/anchors/checkpoint.ts')).parseCheckpoint(text);
  return text;
}

async function readGenesis(text: string, directory?: string): Promise<{ path: string; chain: Chain }> {
  const path = readPath(text, directory);
  return { path, chain: await (await import('../../history/genesis.ts')).chainFrom({ genesis: path }) };
}

function readAnchors(text: string, directory?: string): string {
  if (text === 'none') return text;
  return /^[a-z]+:\/\//i.test(text) ? readUrl(text) : readPath(text, directory);
}

/** Where History's headers and content come from, besides Portal. */
export const SOURCES = section('portal.', {
  headers: { value: 'url', about: "your execution client's JSON-RPC, trusted for headers", read: readUrl },
  mirror: {
    value: 'urls',
    about:
      "ere mirrors, not trusted, or none; on mainnet, ethPandaOps's unless you give --public-rpc or --bootnodes",
    isList: true,
    read: listOf(async (text) => readUrl(text)),
  },
  publicRpc: { value: 'url', about: 'any JSON-RPC endpoint, not trusted', read: readUrl },
  anchors: {
    value: 'dir|url|none',
    about: 'where the anchor files come from; where each is published if not given',
    read: readAnchors,
  },
  genesis: {
    value: 'file',
    about: "a private chain's genesis.json, for its id and blob schedule",
    read: readGenesis,
  },
  checkpoint: {
    value: 'number:hash',
    about: 'a block that you vouch for, which proves those before it',
    read: readCheckpoint,
  },
  beacon: {
    value: 'urls',
    about: 'beacon APIs, not trusted, from which a light client proves every finalized block',
    isList: true,
    read: listOf(async (text) => readUrl(text)),
  },
  beaconCheckpoint: {
    value: 'root',
    about:
      'a beacon block root that you vouch for, where the light client starts; a built-in one if not given',
    read: async (text: string) => (await import('../../history/chain/beacon/config.ts')).parseBlockRoot(text),
  },
  beaconConfig: file("a network's config.yaml, for a private chain or a fork newer than this release"),
});

export const IMPORT = section('import.', {
  headersOnly: toggle('store no bodies or receipts'),
  indexTransactions: toggle('with --headers-only, index the transactions all the same, to find them by hash'),
  trust: toggle('take a file that nothing proves, on your word'),
});
