import { toHex } from '../../base/bytes.ts';
import { hasCode, WaystoneError } from '../../base/errors.ts';
import { toQuantity } from '../../history/block/header-json.ts';
import type { BlockReader } from '../../history/block-reader.ts';
import { tooManyLogs } from '../../history/eth/log-search.ts';
import { filterParam } from '../../history/eth/params.ts';
import type { EthService } from '../../history/eth/service.ts';
import { RawJson } from '../../net/raw-json.ts';
import { RpcCode, RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import { HeldLogs } from './held-logs.ts';
import { decoded, PRUNED, type Upstream } from './upstream.ts';

interface JoinParts {
  readonly reader: BlockReader;
  readonly upstream: Upstream;
  /** The node's own `eth_getLogs`, over verified receipts. */
  readonly verified: RpcMethod;
  readonly rememberLogs: EthService['rememberLogs'];
}

interface Range {
  readonly from: number;
  readonly to: number;
}

/** A reorganisation during a search starts it again. The last attempt does without the client. */
const ATTEMPTS = 3;

/**
 * Answers `eth_getLogs` in two parts: verified receipts for the blocks that the client has dropped, and the
 * client's index for the rest, which spares fetching every receipt. The first part is always final, so only the
 * second can be reorganised, and it counts only if the client's last block is ours before and after.
 */
export class JoinedLogs {
  readonly #reader: BlockReader;
  readonly #upstream: Upstream;
  readonly #verified: RpcMethod;
  readonly #remember: EthService['rememberLogs'];
  readonly #held: HeldLogs;

  constructor({ reader, upstream, verified, rememberLogs }: JoinParts) {
    this.#reader = reader;
    this.#upstream = upstream;
    this.#verified = verified;
    this.#remember = rememberLogs;
    this.#held = new HeldLogs(reader, upstream);
  }

  readonly get: RpcMethod = async ([filter], signal, caller) => {
    for (let attempt = 1; ; attempt++) {
      try {
        const joined = attempt < ATTEMPTS ? await this.#join(filter, signal, caller) : undefined;
        return joined ?? (await this.#verified([filter], signal, caller));
      } catch (error) {
        if (attempt === ATTEMPTS || !hasCode(error, 'conflict')) throw error;
      }
    }
  };

  /** Undefined if the client cannot help with this filter. */
  async #join(filter: unknown, signal: AbortSignal, caller: string): Promise<RawJson | undefined> {
    const { blocks } = filterParam(filter);
    if (blocks instanceof Uint8Array) return undefined;
    const from = await this.#reader.numberOf(blocks.from, { signal });
    const to = blocks.to === blocks.from ? from : await this.#reader.numberOf(blocks.to, { signal });
    if (from > to || !(await this.#reader.find(to, { signal }))) return undefined;
    const split = await this.#held.firstBlockIn(from, to, signal);
    if (split === undefined) return undefined;

    const { address, topics } = filter as Record<string, unknown>;
    const narrowed = (range: Range): object => ({
      address,
      topics,
      fromBlock: toQuantity(range.from),
      toBlock: toQuantity(range.to),
    });
    const older =
      split > from ? await this.#verified([narrowed({ from, to: split - 1 })], signal, caller) : [];
    try {
      const newer = await this.#askClient(narrowed({ from: split, to }), to, signal);
      if (newer === undefined) return undefined;
      await this.#remember(newer instanceof RawJson ? newer : new RawJson(JSON.stringify(newer)), signal);
      if (await this.#held.confirm(split, signal)) return concatenated(older, newer);
      throw new WaystoneError('conflict', `the execution client has just dropped block ${split}`);
    } catch (error) {
      this.#held.forget();
      const isRefusal = error instanceof RpcError;
      const isTooLarge = hasCode(error, 'limit');
      if (hasCode(error, 'unreachable') || (isTooLarge && from === to)) return undefined;
      if (isRefusal && (error.code === PRUNED || error.code === RpcCode.methodNotFound)) return undefined;
      // The client's own advice would name a range that begins at its part, and so skip ours.
      if (isTooLarge || (isRefusal && split > from)) {
        throw tooManyLogs(
          from,
          Math.max(split - 1, from + Math.floor((to - from) / 2)),
          'of the execution client',
        );
      }
      throw error;
    }
  }

  /** Undefined if the client is behind, or on another branch: it would cut the range short, and not say so. */
  async #askClient(filter: object, to: number, signal: AbortSignal): Promise<unknown> {
    const { header, final } = await this.#reader.headerAt(to, { signal });
    const agrees = async (): Promise<boolean> => {
      const block = decoded(
        await this.#upstream.call('eth_getBlockByNumber', [toQuantity(to), false], signal),
      );
      return (block as { hash?: unknown } | null)?.hash === toHex(header.hash);
    };
    if (!(await agrees())) return undefined;
    const logs = await this.#upstream.call('eth_getLogs', [filter], signal);
    if (!final && !(await agrees()))
      throw new WaystoneError('conflict', `block ${to} has just been replaced`);
    return Array.isArray(logs) || logs instanceof RawJson ? logs : undefined;
  }
}

/** Joins JSON lists, without parsing those that are encoded. */
function concatenated(...lists: unknown[]): RawJson {
  const insides = lists
    .map((list) => (list instanceof RawJson ? list : new RawJson(JSON.stringify(list))))
    .filter((list) => list.byteLength > '[]'.length)
    .flatMap(({ parts }) => [',', ...withoutBrackets(parts)]);
  return new RawJson('[', ...insides.slice(1), ']');
}

function withoutBrackets(parts: RawJson['parts']): RawJson['parts'] {
  return parts.map((part, index) => {
    const [start, end] = [index === 0 ? 1 : 0, index === parts.length - 1 ? part.length - 1 : part.length];
    return typeof part === 'string' ? part.slice(start, end) : part.subarray(start, end);
  });
}
