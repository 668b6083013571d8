import { SharedWork } from '../../../base/async/shared-work.ts';
import { equalBytes } from '../../../base/bytes.ts';
import { ignoring } from '../../../base/errors.ts';
import type { Header } from '../../block/header.ts';
import { fromQuantity, toQuantity } from '../../block/header-json.ts';
import type { BlobFork, Chain } from '../../chains.ts';
import { blobParametersFrom } from '../../genesis.ts';
import type { BlockReader } from '../../read/reader.ts';
import type { Signal } from '../../sources/source.ts';
import {
  certainBlobGasPrice,
  certainFork,
  excessAfter,
  GAS_PER_BLOB,
  priceUnder,
  scheduledFork,
  unknownBlobPrice,
} from '../../views/blob-gas.ts';

export interface BlobFees {
  /** Wei for each unit of blob gas, in the block and in its child. */
  readonly price: bigint;
  readonly nextPrice: bigint;
  /** The share of the block's room for blobs that it used. */
  readonly usedRatio: number;
}

/** What the client said of the fork that it is on. */
interface ClientFork {
  readonly fork: BlobFork | undefined;
  readonly endsAt: number;
  readonly staleAtMs: number;
}

/** The client may be upgraded while we run, and learn of another fork. */
const CLIENT_FORK_LIFETIME_MS = 60_000;
/** Headers read in search of one that confirms the schedule. */
const MAX_HEADERS_TESTED = 256;

/**
 * Finds the price of blob gas. It depends on fork parameters that no header states, so it comes from the
 * chain's schedule where that is certain, else from the user's client, else from the schedule once headers
 * confirm it. Otherwise it is an error.
 */
export class BlobMarket {
  readonly #chain: Chain;
  readonly #reader: BlockReader;
  readonly #asking = new SharedWork<'config', ClientFork>();
  #clientFork: ClientFork | undefined;
  /** Headers have shown that the schedule holds up to this timestamp. */
  #confirmedUntil = 0n;

  constructor(chain: Chain, reader: BlockReader) {
    this.#chain = chain;
    this.#reader = reader;
  }

  /** Undefined for a block with no blobs. */
  async priceIn(header: Header, signal: Signal): Promise<bigint | undefined> {
    if (!header.blobGasUsed) return undefined;
    return certainBlobGasPrice(this.#chain, header) ?? (await this.feesIn(header, signal)).price;
  }

  /** Also undefined if it cannot be found, since such a block is still good as RLP. */
  priceIfKnown(header: Header, signal: Signal): Promise<bigint | undefined> {
    return this.priceIn(header, signal).catch(ignoring('unverifiable', 'invalid'));
  }

  /** For a block from Cancun on. */
  async feesIn(header: Header, signal: Signal): Promise<BlobFees> {
    const fork = certainFork(this.#chain, header);
    if (fork) return feesUnder(fork, header);
    const reported = await this.#askClient(header, signal).catch(ignoring('unverifiable', 'invalid'));
    return reported ?? feesUnder(await this.#confirmedFork(header, signal), header);
  }

  async #askClient(header: Header, signal: Signal): Promise<BlobFees | undefined> {
    const { client } = this.#reader.sources;
    if (!client) return undefined;
    const known = this.#clientFork;
    const isFresh = known && this.#reader.runtime.clock.nowMs() < known.staleAtMs;
    const { fork, endsAt } =
      isFresh && header.timestamp < known.endsAt
        ? known
        : await this.#asking.run('config', (shared) => this.#askConfig(shared), signal);
    if (fork && fork.fromTimestamp <= header.timestamp && header.timestamp < endsAt)
      return feesUnder(fork, header);
    // eth_config says nothing of past forks, and not every client has it.
    const { result } = await client.call('eth_feeHistory', ['0x1', toQuantity(header.number), []], signal);
    return feesFromHistory(header, result);
  }

  async #askConfig(signal: AbortSignal): Promise<ClientFork> {
    const outcome = await this.#reader.sources.client?.call('eth_config', [], signal);
    const { current, next } = Object(outcome?.result);
    const { activationTime, blobSchedule, precompiles } = Object(current);
    const parameters = blobParametersFrom(blobSchedule);
    // The reply names no fork. Osaka, which brought the reserve price, also brought this precompile.
    const hasReservePrice = 'P256VERIFY' in Object(precompiles);
    this.#clientFork = {
      fork: parameters && { ...parameters, hasReservePrice, fromTimestamp: Number(activationTime) },
      endsAt: Number(next?.activationTime ?? Infinity),
      staleAtMs: this.#reader.runtime.clock.nowMs() + CLIENT_FORK_LIFETIME_MS,
    };
    return this.#clientFork;
  }

  /**
   * Each block's excess blob gas follows from its parent's, by the fork's parameters. Most steps come out
   * the same under any fork, but when the excess falls it falls by an amount that gives the target away.
   * So the schedule holds for a block if it explains every step from there up to such a fall.
   */
  async #confirmedFork(header: Header, signal: Signal): Promise<BlobFork> {
    const fork = scheduledFork(this.#chain, header);
    if (!fork) throw unknownBlobPrice(this.#chain, header, 'the block does not fit the schedule');
    if (header.timestamp <= this.#confirmedUntil) return fork;
    const headerAt = async (number: number): Promise<Header | undefined> =>
      number < 0
        ? undefined
        : (await this.#reader.headers.find(number, { signal }).catch(ignoring('unverifiable')))?.header;

    let parent = (await headerAt(header.number - 1)) ?? header;
    for (let tested = 0; tested < MAX_HEADERS_TESTED; tested++) {
      const child = parent.number < header.number ? header : await headerAt(parent.number + 1);
      if (!child || !equalBytes(child.parentHash, parent.hash)) break;
      const excess = child.excessBlobGas;
      if (excess !== excessAfter(fork, parent)) {
        throw unknownBlobPrice(this.#chain, header, `the schedule does not explain block ${child.number}`);
      }
      if (excess > 0n && excess < (parent.excessBlobGas ?? 0n)) {
        if (child.timestamp > this.#confirmedUntil) this.#confirmedUntil = child.timestamp;
        return fork;
      }
      parent = child;
    }
    throw unknownBlobPrice(this.#chain, header, 'no header at hand confirms the schedule');
  }
}

function feesUnder(fork: BlobFork, header: Header): BlobFees {
  return {
    price: priceUnder(fork, header.excessBlobGas ?? 0n),
    nextPrice: priceUnder(fork, excessAfter(fork, header)),
    usedRatio: fork.maxBlobs && Number(header.blobGasUsed ?? 0n) / (fork.maxBlobs * GAS_PER_BLOB),
  };
}

/** Throws 'invalid' if the reply is malformed. */
function feesFromHistory(header: Header, history: unknown): BlobFees | undefined {
  const { oldestBlock, baseFeePerGas, baseFeePerBlobGas, blobGasUsedRatio } = Object(history);
  // It was asked for by number, and a reorganisation may have put another block there.
  const isOfHeader =
    Number(oldestBlock) === header.number &&
    fromQuantity(baseFeePerGas?.[0], 'base fee') === header.baseFeePerGas;
  if (!isOfHeader || typeof blobGasUsedRatio?.[0] !== 'number') return undefined;
  const price = fromQuantity(baseFeePerBlobGas?.[0], 'blob gas price');
  const nextPrice = fromQuantity(baseFeePerBlobGas?.[1], 'blob gas price');
  return price > 0n ? { price, nextPrice, usedRatio: blobGasUsedRatio[0] } : undefined;
}
