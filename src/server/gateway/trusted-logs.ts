import { toHex } from '../../base/bytes.ts';
import { hasCode } from '../../base/errors.ts';
import { toQuantity } from '../../history/block/header-json.ts';
import type { AnchoredHeader } from '../../history/chain/claims.ts';
import { type Hold, type LogSearch, tooManyLogs } from '../../history/eth/log-search.ts';
import type { EthService } from '../../history/eth/service.ts';
import type { BlockRange } from '../../history/range.ts';
import { placesOfLogs } from '../../history/read/transactions/recent.ts';
import type { Choices, LogCriteria } from '../../history/views/log-filter.ts';
import { type Parts, RawJson } from '../../net/raw-json.ts';
import { RpcError } from '../../net/rpc-error.ts';
import type { Upstream } from './upstream.ts';

/**
 * `eth_getLogs` under `--trust-logs-from`: the node's `verified` search before `trustedFrom`, and the client's index
 * from it on. Where the client gives no list, or is not on the node's branch, verified receipts answer for it too.
 */
export function trustedLogs(
  { reader: { headers, work }, recent }: EthService,
  upstream: Upstream,
  verified: LogSearch,
  trustedFrom: number,
): LogSearch {
  /** A client that is behind, or on another branch, would cut the range short and not say so. */
  async function askClient(
    filter: object,
    { header, final }: AnchoredHeader,
    signal: AbortSignal,
    hold: Hold | undefined,
  ): Promise<RawJson | undefined> {
    const agrees = async (): Promise<boolean> => {
      const block = await upstream.call('eth_getBlockByNumber', [toQuantity(header.number), false], signal);
      return Object(block instanceof RawJson ? JSON.parse(block.text) : block).hash === toHex(header.hash);
    };
    if (!(await agrees())) return undefined;
    const logs = await upstream.call('eth_getLogs', [filter], signal, hold);
    if (!final && !(await agrees())) return undefined;
    if (logs instanceof RawJson) return logs;
    return Array.isArray(logs) ? new RawJson(JSON.stringify(logs)) : undefined;
  }

  /** A client may hold logs of blocks that its index of transactions has left behind, and would then deny their receipts. */
  async function rememberBlocksOf({ parts, byteLength: bytes }: RawJson, signal: AbortSignal): Promise<void> {
    const pairs = await work.run(placesOfLogs, [parts], { bytes, signal });
    for (let at = 0; at < pairs.length; at += 2) recent.add(pairs[at] as number, [pairs[at + 1] as number]);
  }

  return async (filter, signal, hold) => {
    if (filter.blocks instanceof Uint8Array) return verified(filter, signal, hold);
    const { from, to } = await headers.rangeOf(filter.blocks, { signal });
    const search = (blocks: BlockRange): Promise<RawJson> => verified({ ...filter, blocks }, signal, hold);
    if (to < trustedFrom) return search({ from, to });

    const split = Math.max(from, trustedFrom);
    const last = await headers.headerAt(to, { signal });
    const newer = await askClient(filterJson(filter, split, to), last, signal, hold).catch(
      (error: unknown) => {
        if (hasCode(error, 'limit') && from < to)
          throw tooManyLogs('the execution client can send', from, from + Math.floor((to - from) / 2));
        if (!(error instanceof RpcError) && !hasCode(error, 'unreachable', 'limit')) throw error;
      },
    );
    if (!newer) return search({ from, to });
    await rememberBlocksOf(newer, signal);
    if (split === from) return newer;
    const older = await search({ from, to: split - 1 });
    await headers.checkStillCurrent(last, { signal });
    return concatenated(older, newer);
  };
}

function filterJson({ addresses, topics }: LogCriteria, from: number, to: number): object {
  const jsonOf = (choices: Choices): unknown => (choices.size > 1 ? [...choices] : [...choices][0]);
  return {
    fromBlock: toQuantity(from),
    toBlock: toQuantity(to),
    address: jsonOf(addresses),
    topics: topics.length > 0 ? topics.map(jsonOf) : undefined,
  };
}

/** Joins JSON lists without parsing them. */
function concatenated(...lists: RawJson[]): RawJson {
  const insides = lists
    .filter((list) => list.byteLength > '[]'.length)
    .flatMap(({ parts }) => [',', ...withoutBrackets(parts)]);
  return new RawJson('[', ...insides.slice(1), ']');
}

function withoutBrackets(parts: Parts): Parts {
  return parts.map((part, index) => {
    const [start, end] = [index === 0 ? 1 : 0, index === parts.length - 1 ? part.length - 1 : part.length];
    return typeof part === 'string' ? part.slice(start, end) : part.subarray(start, end);
  });
}
