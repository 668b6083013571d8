import { hkdfSync } from 'node:crypto';
import { isPointCompressed, pointMultiply, sign } from 'tiny-secp256k1';
import { equalBytes, sha256 } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { decodeEnr, type Enr } from '../enr.ts';
import { isSignedBy, publicKeyOf } from '../identity.ts';
import { NODE_ID_BYTES, type Packet } from '../packet.ts';

export interface Identity {
  readonly privateKey: Uint8Array;
  readonly enr: Enr;
}

export interface Keys {
  readonly write: Uint8Array;
  readonly read: Uint8Array;
}

export const ID_NONCE_BYTES = 16;
export const CHALLENGE_AUTHDATA_BYTES = ID_NONCE_BYTES + 8;

const SIGNATURE_BYTES = 64;
const PUBLIC_KEY_BYTES = 33;
const SIZES = Uint8Array.of(SIGNATURE_BYTES, PUBLIC_KEY_BYTES);
const SIGNATURE_AT = NODE_ID_BYTES + SIZES.length;
const EPHEMERAL_KEY_AT = SIGNATURE_AT + SIGNATURE_BYTES;
const RECORD_AT = EPHEMERAL_KEY_AT + PUBLIC_KEY_BYTES;

const refusal = (reason: string): WaystoneError => new WaystoneError('invalid', `bad handshake: ${reason}`);

export function challengeAuthdata(idNonce: Uint8Array, knownSeq: bigint): Buffer {
  const authdata = Buffer.alloc(CHALLENGE_AUTHDATA_BYTES);
  authdata.set(idNonce);
  authdata.writeBigUInt64BE(knownSeq, ID_NONCE_BYTES);
  return authdata;
}

/** The sequence number of the challenger's copy of our record, or 0 if it has none. */
export function heldSeqOf({ authdata }: Packet): bigint {
  return authdata.readBigUInt64BE(ID_NONCE_BYTES);
}

/** The initiator's half: the handshake packet's authdata for a WHOAREYOU, and the keys that it makes. */
export function answerChallenge(
  self: Identity,
  peer: Enr,
  challenge: Packet,
  ephemeralKey: Uint8Array,
): { authdata: Buffer; keys: Keys } {
  const { nodeId, seq, bytes } = self.enr;
  const ephemeralPublicKey = publicKeyOf(ephemeralKey);
  const signature = sign(identityProof(challenge.header, ephemeralPublicKey, peer.nodeId), self.privateKey);
  // A number above ours proves nothing: @chainsafe/discv5 12 writes it in the wrong byte order.
  const peerHasRecord = heldSeqOf(challenge) === seq;
  const record = peerHasRecord ? [] : [bytes];
  const [write, read] = deriveKeys(ecdh(peer.publicKey, ephemeralKey), challenge.header, nodeId, peer.nodeId);
  return {
    authdata: Buffer.concat([nodeId, SIZES, signature, ephemeralPublicKey, ...record]),
    keys: { write, read },
  };
}

/** The recipient's half: who answered our challenge, and the keys. Throws 'invalid'. */
export function checkAnswer(
  self: Identity,
  challengeData: Uint8Array,
  known: Enr | undefined,
  authdata: Buffer,
): { enr: Enr; keys: Keys } {
  if (authdata.length < RECORD_AT || !equalBytes(authdata.subarray(NODE_ID_BYTES, SIGNATURE_AT), SIZES)) {
    throw refusal('not of the "v4" scheme');
  }
  const enr = authdata.length > RECORD_AT ? decodeEnr(authdata.subarray(RECORD_AT)) : known;
  if (!enr || !equalBytes(enr.nodeId, authdata.subarray(0, NODE_ID_BYTES))) {
    throw refusal('no record of its sender');
  }
  const ephemeralPublicKey = authdata.subarray(EPHEMERAL_KEY_AT, RECORD_AT);
  const proof = identityProof(challengeData, ephemeralPublicKey, self.enr.nodeId);
  if (!isSignedBy(enr.publicKey, proof, authdata.subarray(SIGNATURE_AT, EPHEMERAL_KEY_AT))) {
    throw refusal('the signature does not match');
  }
  const secret = ecdh(ephemeralPublicKey, self.privateKey);
  const [read, write] = deriveKeys(secret, challengeData, enr.nodeId, self.enr.nodeId);
  return { enr, keys: { write, read } };
}

/** The whole compressed point, not only its x coordinate. */
export function ecdh(publicKey: Uint8Array, privateKey: Uint8Array): Uint8Array {
  const secret = isPointCompressed(publicKey) && pointMultiply(publicKey, privateKey, true);
  if (!secret) throw refusal('the key is not on the curve');
  return secret;
}

export function deriveKeys(
  secret: Uint8Array,
  challengeData: Uint8Array,
  initiatorId: Uint8Array,
  recipientId: Uint8Array,
): [initiatorKey: Uint8Array, recipientKey: Uint8Array] {
  const info = Buffer.concat([Buffer.from('discovery v5 key agreement'), initiatorId, recipientId]);
  const keys = Buffer.from(hkdfSync('sha256', secret, challengeData, info, 32));
  return [keys.subarray(0, 16), keys.subarray(16)];
}

/** The digest that an initiator signs. */
export function identityProof(
  challengeData: Uint8Array,
  ephemeralPublicKey: Uint8Array,
  recipientId: Uint8Array,
): Uint8Array {
  const text = Buffer.from('discovery v5 identity proof');
  return sha256(Buffer.concat([text, challengeData, ephemeralPublicKey, recipientId]));
}
