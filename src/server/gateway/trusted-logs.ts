import { toHex } from '../../base/bytes.ts';
import { hasCode } from '../../base/errors.ts';
import { toQuantity } from '../../history/block/header-json.ts';
import type { AnchoredHeader } from '../../history/chain/claims.ts';
import { tooManyLogs } from '../../history/eth/log-search.ts';
import { filterParam } from '../../history/eth/params.ts';
import type { NodeInternals } from '../../history/node.ts';
import type { BlockRange } from '../../history/range.ts';
import { type Parts, RawJson } from '../../net/raw-json.ts';
import { RpcError } from '../../net/rpc-error.ts';
import type { CallContext, RpcMethod } from '../../net/serving/rpc-server.ts';
import { decoded, type Upstream } from './upstream.ts';

/**
 * `eth_getLogs` under `--trust-logs-from`: the node's `verified` search before `trustedFrom`, and the client's index
 * from it on. Where the client gives no list, or is not on the node's branch, verified receipts answer for it too.
 */
export function trustedLogs(
  { reader: { headers }, eth }: NodeInternals,
  upstream: Upstream,
  verified: RpcMethod,
  trustedFrom: number,
): RpcMethod {
  /** A client that is behind, or on another branch, would cut the range short and not say so. */
  async function askClient(
    filter: object,
    { header, final }: AnchoredHeader,
    signal: AbortSignal,
    { hold }: CallContext,
  ): Promise<RawJson | undefined> {
    const agrees = async (): Promise<boolean> => {
      const block = await upstream.call('eth_getBlockByNumber', [toQuantity(header.number), false], signal);
      return Object(decoded(block)).hash === toHex(header.hash);
    };
    if (!(await agrees())) return undefined;
    const logs = await upstream.call('eth_getLogs', [filter], signal, hold);
    if (!final && !(await agrees())) return undefined;
    if (logs instanceof RawJson) return logs;
    return Array.isArray(logs) ? new RawJson(JSON.stringify(logs)) : undefined;
  }

  return async ([filter], signal, context) => {
    const { blocks } = filterParam(filter);
    if (blocks instanceof Uint8Array) return verified([filter], signal, context);
    const { from, to } = await headers.rangeOf(blocks, { signal });
    const narrowed = (range: BlockRange): object => ({
      ...(filter as object),
      fromBlock: toQuantity(range.from),
      toBlock: toQuantity(range.to),
    });
    const search = async (range: BlockRange): Promise<RawJson> =>
      (await verified([narrowed(range)], signal, context)) as RawJson;
    if (to < trustedFrom) return search({ from, to });

    const split = Math.max(from, trustedFrom);
    const last = await headers.headerAt(to, { signal });
    const newer = await askClient(narrowed({ from: split, to }), last, signal, context).catch(
      (error: unknown) => {
        if (hasCode(error, 'limit') && from < to)
          throw tooManyLogs('the execution client can send', from, from + Math.floor((to - from) / 2));
        if (!(error instanceof RpcError) && !hasCode(error, 'unreachable', 'limit')) throw error;
      },
    );
    if (!newer) return search({ from, to });
    await eth.rememberLogs(newer, signal);
    if (split === from) return newer;
    const older = await search({ from, to: split - 1 });
    await headers.checkStillCurrent(last, { signal });
    return concatenated(older, newer);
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
