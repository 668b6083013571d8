import { equalBytes } from '../../../base/bytes.ts';
import type { Database, Table } from '../../../base/store/database.ts';
import type { Header } from '../../block/header.ts';
import type { Claim, Trust } from '../claims.ts';
import { type AnchorIds, decodeTrust, encodeTrust } from './page.ts';
import { numberIn, numberKey } from './tables.ts';

/** A proven hash is kept for good at this spacing, so that no later walk is longer. */
export const WAYPOINT_SPACING = 256;

/** Proven hashes that outlast their headers. They are keyed by their anchor, and then by their block's number. */
export class Waypoints {
  readonly #table: Table;
  readonly #anchorIds: AnchorIds;

  constructor(database: Database, anchorIds: AnchorIds) {
    this.#table = database.table('waypoints');
    this.#anchorIds = anchorIds;
  }

  /** The first of an anchor's waypoints from a block on, upwards or downwards. */
  nearest(trust: Trust, blockNumber: number, { reverse = false } = {}): Claim | undefined {
    const basis = encodeTrust(trust, this.#anchorIds);
    const [key] = this.#table.keys({ from: Buffer.concat([basis, numberKey(blockNumber)]), reverse });
    const hash = key && equalBytes(key.subarray(0, basis.length), basis) ? this.#table.get(key) : undefined;
    return key && hash && { number: numberIn(key), hash, trust };
  }

  /** Only inside a write. */
  mark(headers: readonly Header[], trust: Trust): void {
    const basis = encodeTrust(trust, this.#anchorIds);
    if (decodeTrust(basis, this.#anchorIds) === 'vouched') return;
    for (const { number, parentHash } of headers) {
      if (number > 0 && number % WAYPOINT_SPACING === 0)
        this.#table.put(Buffer.concat([basis, numberKey(number - 1)]), parentHash);
    }
  }
}
