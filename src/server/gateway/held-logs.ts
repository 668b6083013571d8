import { equalBytes, fromHex } from '../../base/bytes.ts';
import { encodeRlp, RlpReader } from '../../base/rlp.ts';
import { Blooms } from '../../history/block/bloom.ts';
import { toQuantity } from '../../history/block/header-json.ts';
import type { BlockReader } from '../../history/block-reader.ts';
import { MAX_RANGE_BLOCKS } from '../../history/eth/log-search.ts';
import type { SourcedHeader } from '../../history/headers/source.ts';
import type { EthLog } from '../../history/views/shapes.ts';
import { decoded, type Upstream } from './upstream.ts';

/** How far past a block without logs to look for one with some. */
const LOOK_AHEAD_BLOCKS = 32;

/**
 * Finds where the client's logs begin. Some clients answer for dropped blocks with an empty list and no error,
 * so a client counts as holding a final block only if its logs for that block give the header's bloom. It is then
 * taken to hold all later ones, as it does all that are not final.
 */
export class HeldLogs {
  readonly #reader: BlockReader;
  readonly #upstream: Upstream;
  /** The oldest block that the client was seen to hold. It may have dropped it since, which `confirm` finds out. */
  #oldestSeen = Infinity;

  constructor(reader: BlockReader, upstream: Upstream) {
    this.#reader = reader;
    this.#upstream = upstream;
  }

  /** The block at which the client's part of a range should begin. All before it are final. */
  async firstBlockIn(from: number, to: number, signal: AbortSignal): Promise<number | undefined> {
    const heldFrom = async (number: number): Promise<number | undefined> => {
      const sample = await this.#sampleFrom(number, to, signal);
      return sample && (await this.#seemsHeld(sample, signal)) ? sample.header.number : undefined;
    };
    let first = await heldFrom(from);
    if (first !== undefined || from === to) return first;
    // A search of verified receipts covers no more than this, so a later start would be of no use.
    const last = Math.min(to, from + MAX_RANGE_BLOCKS);
    const lastSample = await this.#sampleFrom(last, to, signal);
    if (lastSample && !(await this.#seemsHeld(lastSample, signal))) return undefined;
    for (let low = from + 1, high = last; low <= high; ) {
      const middle = Math.floor((low + high) / 2);
      const held = await heldFrom(middle);
      if (held === undefined) low = middle + 1;
      else [first, high] = [held, middle - 1];
    }
    return first;
  }

  /** Whether the client holds, at this moment, a block that `firstBlockIn` gave. */
  async confirm(number: number, signal: AbortSignal): Promise<boolean> {
    return this.#holds(await this.#reader.headerAt(number, { signal }), signal);
  }

  /** Makes the next search ask the client afresh. */
  forget(): void {
    this.#oldestSeen = Infinity;
  }

  /** The first block from `number` on that has logs or is not final. An empty answer for any other proves nothing. */
  async #sampleFrom(number: number, to: number, signal: AbortSignal): Promise<SourcedHeader | undefined> {
    const isSample = ({ header, final }: SourcedHeader): boolean => !final || header.logsBloom.some(Boolean);
    const first = await this.#reader.headerAt(number, { signal });
    if (isSample(first)) return first;
    const length = Math.min(LOOK_AHEAD_BLOCKS, to - number);
    const next = Array.from({ length }, (_, offset) =>
      this.#reader.headerAt(number + 1 + offset, { signal }),
    );
    return (await Promise.all(next)).find(isSample);
  }

  async #seemsHeld(sample: SourcedHeader, signal: AbortSignal): Promise<boolean> {
    return sample.header.number >= this.#oldestSeen || this.#holds(sample, signal);
  }

  async #holds({ header, final }: SourcedHeader, signal: AbortSignal): Promise<boolean> {
    if (!final) return true;
    const block = toQuantity(header.number);
    try {
      const logs = await this.#upstream.call('eth_getLogs', [{ fromBlock: block, toBlock: block }], signal);
      if (!equalBytes(bloomOf(decoded(logs) as EthLog[]), header.logsBloom)) return false;
    } catch {
      // A refusal, an outage or nonsense: in each case the verified search can do without the client.
      signal.throwIfAborted();
      return false;
    }
    this.#oldestSeen = Math.min(this.#oldestSeen, header.number);
    return true;
  }
}

function bloomOf(logs: readonly EthLog[]): Uint8Array {
  const items = logs.map(({ address, topics }) => [fromHex(address), topics.map(fromHex)]);
  return new Blooms().of(RlpReader.open(encodeRlp(items)));
}
