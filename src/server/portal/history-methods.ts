import { fromHex, hexDigits, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { formatEnr } from '../../discv5/enr.ts';
import { decodeHeader } from '../../history/block/header.ts';
import { type ContentKind, contentKey, parseContentKey } from '../../history/content-key.ts';
import { type HistoryNode, internalsOf } from '../../history/node.ts';
import { ContentVerifier } from '../../history/read/verifier.ts';
import { RawJson } from '../../net/raw-json.ts';
import { asRpcError, RpcError } from '../../net/rpc-error.ts';
import type { RpcMethod } from '../../net/serving/rpc-server.ts';
import type { ContentItem } from '../../portal/content.ts';
import type { Found } from '../../portal/lookup/trace.ts';
import type { PingRequest } from '../../portal/neighbours.ts';
import { AcceptCode, MAX_OFFERED_KEYS } from '../../portal/wire/messages.ts';
import { PayloadType, type PingPayload } from '../../portal/wire/ping-payloads.ts';
import { hex256 } from '../observe/status.ts';
import { badParam, bytesParam, distancesParam, enrParam, textParam } from './rpc-params.ts';
import { tableMethods } from './table-methods.ts';
import { traceJson } from './trace-json.ts';

/** The last two are Nimbus's. */
const PortalCode = {
  notFoundWithTrace: -39002,
  payloadTypeUnsupported: -39004,
  payloadTypeRequired: -39006,
  payloadBlocked: -39007,
  badKey: -39008,
  badHeader: -39010,
} as const;

/** The `portal_history*` methods, without their prefix. */
export function historyMethods(node: HistoryNode): Record<string, RpcMethod> {
  const { overlay } = node;
  const { discv5 } = node.portal;
  const verifier = new ContentVerifier(internalsOf(node).reader.work);
  const byCallersHeader =
    (kind: ContentKind): RpcMethod =>
    async ([rlp], signal) => {
      const header = textParam('header', rlp, (text) => decodeHeader(fromHex(text)), PortalCode.badHeader);
      const key = contentKey(kind, header.number);
      return hexJson(await overlay.get(key, { verifier: verifier.of(kind, header), signal }));
    };

  return {
    ...tableMethods(overlay, () => discv5.enr),

    async ping([enr, type, payload], signal) {
      const [peer, payloadType] = [enrParam(enr), payloadTypeParam(type, payload)];
      const { enrSeq, payload: answer } = await overlay.ping(peer, { payloadType, signal });
      return { enrSeq: Number(enrSeq), payloadType: answer.type, payload: payloadJson(answer) };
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
      const { content, error } = retrieval;
      if (!error) return { content: toHex(content), utpTransfer: retrieval.overUtp, trace };
      const { code, message } = asRpcError(error) as RpcError;
      throw new RpcError(error.code === 'not_found' ? PortalCode.notFoundWithTrace : code, message, trace);
    },

    store: ([key, value], signal) => overlay.store(keyParam(key), contentParam(value), { signal }),

    async localContent([key], signal) {
      const content = await overlay.getLocalChecked(keyParam(key), { signal });
      if (!content) throw new WaystoneError('not_found', 'content not found');
      return hexJson(content);
    },

    async putContent([key, value], signal) {
      const { codes, ...result } = await overlay.put(keyParam(key), contentParam(value), { signal });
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
  return textParam('contentKey', value, parse, PortalCode.badKey);
}

const contentParam = (value: unknown): Uint8Array => bytesParam('contentValue', value);

function itemsParam(value: unknown): ContentItem[] {
  const pairs = Array.isArray(value) && value.every(Array.isArray) ? value : [];
  if (pairs.length < 1 || pairs.length > MAX_OFFERED_KEYS) {
    throw badParam('contentItems', `expected 1 to ${MAX_OFFERED_KEYS} [key, value] pairs`);
  }
  return pairs.map(([key, content]) => ({ key: keyParam(key), content: contentParam(content) }));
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
