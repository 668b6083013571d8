import { fromHex, hexDigits, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { formatEnr } from '../../discv5/enr.ts';
import { decodeHeader } from '../../history/block/header.ts';
import { type ContentKind, contentKey, parseContentKey } from '../../history/content-key.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { ContentVerifier } from '../../history/read/verifier.ts';
import { RawJson } from '../../net/raw-json.ts';
import { asRpcError, RpcCode, RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import type { ContentItem } from '../../portal/content.ts';
import type { Found } from '../../portal/lookup/trace.ts';
import type { PingRequest } from '../../portal/neighbours.ts';
import { AcceptCode, MAX_OFFERED_KEYS } from '../../portal/wire/messages.ts';
import { PayloadType, type PingPayload } from '../../portal/wire/ping-payloads.ts';
import { hex256 } from '../observe/status.ts';
import { bytesParam, distancesParam, enrParam, textParam } from './rpc-params.ts';
import { tableMethods } from './table-methods.ts';
import { traceJson } from './trace-json.ts';

/** The last two are Nimbus's. */
const PortalCode = {
  notFoundWithTrace: -39002,
  payloadTypeUnsupported: -39004,
  payloadTypeRequired: -39006,
  payloadBlocked: -39007,
  invalidKey: -39008,
  invalidHeader: -39010,
} as const;

/** The `portal_history*` methods, without their prefix. */
export function historyMethods(node: HistoryNode): Record<string, RpcMethod> {
  const {
    overlay,
    portal: { discv5 },
  } = node;
  const verifier = new ContentVerifier(internalsOf(node).reader.work);
  const byCallersHeader =
    (kind: ContentKind): RpcMethod =>
    async ([rlp], signal) => {
      const header = textParam(
        'header',
        rlp,
        (text) => decodeHeader(fromHex(text)),
        PortalCode.invalidHeader,
      );
      return hexJson(
        await overlay.get(contentKey(kind, header.number), { verifier: verifier.of(kind, header), signal }),
      );
    };

  return {
    ...tableMethods({
      table: overlay.table,
      ownEnr: () => discv5.enr,
      addPeer: (enr) => overlay.addPeer(enr),
      closestPeers: (target, options) => overlay.closestPeers(target, options),
      findNodes: (enr, distances, options) => overlay.findNodes(enr, distances, options),
    }),

    async ping([enr, type, payload], signal) {
      const pong = await overlay.ping(enrParam(enr), {
        payloadType: payloadTypeParam(type, payload),
        signal,
      });
      return {
        enrSeq: Number(pong.enrSeq),
        payloadType: pong.payload.type,
        payload: payloadJson(pong.payload),
      };
    },

    async findNodes([enr, distances], signal) {
      return (await overlay.findNodes(enrParam(enr), distancesParam(distances), { signal })).map(formatEnr);
    },

    async findContent([enr, key], signal) {
      const reply = await overlay.findContent(enrParam(enr), keyParam(key), { signal });
      return 'closer' in reply ? { enrs: reply.closer.map(formatEnr) } : foundJson(reply);
    },

    async offer([enr, items], signal) {
      return toHex(Uint8Array.from(await overlay.offer(enrParam(enr), itemsParam(items), { signal })));
    },

    async getContent([key], signal) {
      const retrieval = await overlay.trace(keyParam(key), { signal });
      if (retrieval.error) throw retrieval.error;
      return foundJson(retrieval);
    },

    async traceGetContent([key], signal) {
      const retrieval = await overlay.trace(keyParam(key), { signal });
      const trace = traceJson(retrieval, discv5.enr, overlay.definition.distance);
      if (!retrieval.error)
        return { content: toHex(retrieval.content), utpTransfer: retrieval.overUtp, trace };
      const { code, message } = asRpcError(retrieval.error) as RpcError;
      throw new RpcError(
        retrieval.error.code === 'not_found' ? PortalCode.notFoundWithTrace : code,
        message,
        trace,
      );
    },

    store: ([key, value], signal) =>
      overlay.store(keyParam(key), bytesParam('contentValue', value), { signal }),

    async localContent([key], signal) {
      const content = await overlay.getLocalChecked(keyParam(key), { signal });
      if (!content) throw new WaystoneError('not_found', 'content not found');
      return hexJson(content);
    },

    async putContent([key, value], signal) {
      const { codes, ...result } = await overlay.put(keyParam(key), bytesParam('contentValue', value), {
        signal,
      });
      return { ...result, acceptMetadata: acceptMetadata(codes) };
    },

    getBlockBody: byCallersHeader('body'),
    getReceipts: byCallersHeader('receipts'),
  };
}

function keyParam(value: unknown): Uint8Array {
  const parse = (text: string): Uint8Array => {
    const key = fromHex(text);
    parseContentKey(key);
    return key;
  };
  return textParam('contentKey', value, parse, PortalCode.invalidKey);
}

function itemsParam(value: unknown): ContentItem[] {
  if (
    !Array.isArray(value) ||
    value.length < 1 ||
    value.length > MAX_OFFERED_KEYS ||
    !value.every(Array.isArray)
  ) {
    throw new RpcError(
      RpcCode.invalidParams,
      `contentItems: expected 1 to ${MAX_OFFERED_KEYS} [key, value] pairs`,
    );
  }
  return value.map(([key, content]) => ({
    key: keyParam(key),
    content: bytesParam('contentValue', content),
  }));
}

/** A caller may not supply the payload: a false radius would mislead the peer about this node. */
function payloadTypeParam(type: unknown, payload: unknown): PingRequest['payloadType'] {
  if (type == null && payload != null) {
    throw new RpcError(PortalCode.payloadTypeRequired, 'a payload needs its payloadType');
  }
  const chosen = type ?? PayloadType.capabilities;
  if (chosen !== PayloadType.capabilities && chosen !== PayloadType.radius) {
    throw new RpcError(PortalCode.payloadTypeUnsupported, 'History pings are of type 0 or 1', {
      reason: 'subnetwork',
    });
  }
  if (payload != null)
    throw new RpcError(PortalCode.payloadBlocked, 'this node writes its own ping payloads');
  return chosen;
}

function payloadJson(payload: PingPayload): object {
  if (payload.type === PayloadType.error) return { errorCode: payload.code, message: payload.message };
  const dataRadius = hex256(payload.radius);
  if (payload.type === PayloadType.radius) return { dataRadius };
  return { clientInfo: payload.clientInfo, dataRadius, capabilities: payload.capabilities };
}

function hexJson(content: Uint8Array): RawJson {
  return new RawJson('"0x', hexDigits(content), '"');
}

function foundJson({ content, overUtp }: Found): RawJson {
  return new RawJson('{"content":"0x', hexDigits(content), `","utpTransfer":${overUtp}}`);
}

function acceptMetadata(codes: number[]): Record<string, number> {
  const count = (wanted: number): number => codes.filter((code) => code === wanted).length;
  const named = {
    acceptedCount: count(AcceptCode.accepted),
    alreadyStoredCount: count(AcceptCode.alreadyStored),
    notWithinRadiusCount: count(AcceptCode.outsideRadius),
    rateLimitedCount: count(AcceptCode.rateLimited),
    transferInProgressCount: count(AcceptCode.transferInProgress),
  };
  return {
    ...named,
    genericDeclineCount: Object.values(named).reduce((rest, some) => rest - some, codes.length),
  };
}
