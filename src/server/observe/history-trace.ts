import { toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type ContentKind, contentKey } from '../../history/content-key.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { type BlockId, toBlockId } from '../../history/range.ts';
import { type HttpRequest, readJsonBody } from '../../net/http-server.ts';
import { hex256, type LookupReport } from './status.ts';

const MAX_BODY_BYTES = 1024;
const USAGE = 'send {"blockNumber":1,"kind":"body"}, or "blockHash" in place of the number';

/** A Portal node's `POST /trace`. */
export async function traceContent(
  node: HistoryNode,
  request: HttpRequest,
): Promise<LookupReport & { blockNumber: number; contentBytes?: number }> {
  const { signal } = request;
  const { kind, block } = queryIn(await readJsonBody(request, MAX_BODY_BYTES));
  const { headers } = internalsOf(node).reader;
  const blockNumber =
    typeof block === 'number' ? block : (await headers.headerOf(block, { signal })).header.number;
  const { trace, error, content } = await node.overlay.trace(contentKey(kind, blockNumber), { signal });
  return {
    blockNumber,
    target: hex256(trace.target),
    durationMs: trace.durationMs,
    contentBytes: content?.length,
    error: error && { code: error.code, message: error.message },
    steps: trace.steps.map(({ peer, via, hop, startedMs, durationMs, outcome }) => ({
      peerId: toHex(peer.nodeId),
      point: hex256(peer.point),
      via: via && toHex(via.nodeId),
      hop,
      startedMs,
      durationMs,
      outcome,
    })),
  };
}

function queryIn(body: Buffer): { kind: ContentKind; block: BlockId } {
  try {
    const { kind, blockNumber, blockHash } = JSON.parse(body.toString());
    return { kind, block: toBlockId(blockNumber ?? blockHash) };
  } catch (cause) {
    throw new WaystoneError('misuse', USAGE, { cause });
  }
}
