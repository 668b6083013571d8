import { equalBytes, fromHex } from '../../base/bytes.ts';
import type { ContentKind } from '../content-key.ts';
import type { Header } from './header.ts';

/** The root of a trie with nothing in it, and the hash of a list with nothing in it. */
const EMPTY_ROOT = fromHex('56e81f171bcc55a6ff8345e692c0f86e5b48e01b996cadc001622fb5e363b421');
const EMPTY_LIST_HASH = fromHex('1dcc4de8dec75d7aab85b567b6ccd41ad312451b948a7413f0a142fd40d49347');

/** The content, if the header's roots say that it lists nothing. */
export function emptyContent(kind: ContentKind, header: Header): Uint8Array | undefined {
  if (kind === 'receipts')
    return equalBytes(header.receiptsRoot, EMPTY_ROOT) ? Buffer.from([0xc0]) : undefined;
  const { transactionsRoot, ommersHash, withdrawalsRoot } = header;
  if (!equalBytes(transactionsRoot, EMPTY_ROOT) || !equalBytes(ommersHash, EMPTY_LIST_HASH)) return undefined;
  if (!withdrawalsRoot) return Buffer.from([0xc2, 0xc0, 0xc0]);
  return equalBytes(withdrawalsRoot, EMPTY_ROOT) ? Buffer.from([0xc3, 0xc0, 0xc0, 0xc0]) : undefined;
}
