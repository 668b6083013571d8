import { ignoring } from '../../../base/errors.ts';
import type { Logger } from '../../../base/runtime.ts';
import { locate } from '../../../portal/content.ts';
import type { ContentStore } from '../../../portal/store/content-store.ts';
import { verifyContent } from '../../block/verify.ts';
import type { HeaderStore } from '../../chain/store/header-store.ts';
import { contentKey, parseContentKey } from '../../content-key.ts';
import type { Work } from '../../work.ts';
import { HISTORY } from '../overlay.ts';
import { ALL_BACKFILLED, type NumberedBody, type TransactionIndex } from './transaction-index.ts';

interface Parts {
  readonly index: TransactionIndex;
  readonly headers: HeaderStore;
  readonly content: ContentStore;
  readonly work: Work;
  readonly log: Logger;
}

/** Listing a key takes about as long as hashing this many bytes. */
const KEY_COST_BYTES = 1000;
/** Several hundred transactions. Each changes a page of the index, on the thread that handles packets. */
const BYTES_PER_WRITE = 2 ** 17;

/** Releases up to 0.2 indexed an import only on request. This indexes the rest, once, and continues after a kill. */
export async function backfill({ index, headers, content, work, log }: Parts): Promise<void> {
  const from = headers.highestImported === undefined ? ALL_BACKFILLED : await index.backfilledTo();
  if (from === ALL_BACKFILLED) return;
  log.info({}, 'indexing the transactions of earlier imports, once');

  const numbers: number[] = [];
  for (const key of content.keys()) {
    const { kind, blockNumber } = parseContentKey(key);
    if (kind === 'body' && blockNumber >= from) numbers.push(blockNumber);
    await work.pace(KEY_COST_BYTES);
  }

  const batch: NumberedBody[] = [];
  let bytes = 0;
  for (const number of Float64Array.from(numbers).sort()) {
    await work.pace(KEY_COST_BYTES);
    const stored = headers.get(number);
    const body = stored?.isImported && content.get(locate(HISTORY, contentKey('body', number)));
    if (!body) continue;
    // Release 0.1 kept no checksums, and a damaged body cannot be taken apart.
    const checking = work.run(verifyContent, ['body', stored.header, body], { bytes: body.length / 3 });
    if (!(await checking.then(() => true, ignoring('invalid')))) continue;
    batch.push({ number, body });
    bytes += body.length;
    if (bytes < BYTES_PER_WRITE) continue;
    await index.add(batch.splice(0), number + 1);
    bytes = 0;
  }
  await index.add(batch, ALL_BACKFILLED);
}
