import { byteList, container, decodeSsz, list, type Ssz, uint16, uint256 } from './ssz.ts';

export const PayloadType = { capabilities: 0, radius: 1, error: 65535 } as const;
export const PingError = { unsupported: 0, undecodable: 2 } as const;

export type PingPayload =
  | { type: typeof PayloadType.capabilities; clientInfo: string; radius: bigint; capabilities: number[] }
  | { type: typeof PayloadType.radius; radius: bigint }
  | { type: typeof PayloadType.error; code: number; message: string };

function text(maxBytes: number): Ssz<string> {
  const bytes = byteList(maxBytes);
  return {
    encode: (value) => bytes.encode(Buffer.from(value)),
    decode: (encoded) => new TextDecoder().decode(bytes.decode(encoded)),
  };
}

const SCHEMAS: Partial<Record<number, Ssz<object>>> = {
  [PayloadType.capabilities]: container({
    clientInfo: text(200),
    radius: uint256,
    capabilities: list(uint16, 400),
  }),
  [PayloadType.radius]: container({ radius: uint256 }),
  [PayloadType.error]: container({ code: uint16, message: text(300) }),
};

export interface EncodedPayload {
  payloadType: number;
  payload: Uint8Array;
}

export function encodePayload(payload: PingPayload): EncodedPayload {
  return { payloadType: payload.type, payload: (SCHEMAS[payload.type] as Ssz<object>).encode(payload) };
}

/** Undefined for a type that we do not support. Throws if a supported one is malformed. */
export function decodePayload({ payloadType, payload }: EncodedPayload): PingPayload | undefined {
  const schema = SCHEMAS[payloadType];
  return schema && ({ type: payloadType, ...decodeSsz(schema, payload) } as PingPayload);
}
