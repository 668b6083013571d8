import type { ConnectionEncrypter, MessageStream, SecureConnectionOptions } from '@libp2p/interface';
import { type ICryptoInterface, type NoiseComponents, noise } from '@libp2p/noise';
import { defaultCrypto } from '@libp2p/noise/crypto';
import { writer } from 'protons-runtime';
import { EMPTY } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { bytesTag, readFields } from '../protobuf.ts';
import { tuneConnection } from './tuning.ts';

export interface Admission {
  /** Ours, to show to the peer. */
  descriptor(): Uint8Array;
  /** Called once Noise has proved `peerId`. A rejection ends the connection before it carries any stream. */
  admit(peerId: string, descriptor: Uint8Array, socket: MessageStream): Promise<void>;
}

const PAYLOAD = { identityKey: 1, identitySig: 2, extensions: 4 };
type Payload = Record<keyof typeof PAYLOAD, Uint8Array>;

const RELAY_DESCRIPTOR = 1025;
/** In an XX handshake each side seals two things: its static key, then its payload. */
const PAYLOAD_CALL = 2;

/**
 * Standard `/noise`, with each side's descriptor in extension field 1025. The package drops extensions that
 * it does not know, so each handshake gets a cipher that edits the payload as it passes.
 */
export function relayNoise(admission: Admission): (components: NoiseComponents) => ConnectionEncrypter {
  return (components) => {
    const secure =
      (direction: 'secureInbound' | 'secureOutbound') =>
      async (socket: MessageStream, options?: SecureConnectionOptions) => {
        let theirs: Uint8Array | undefined;
        const crypto = carrying(admission.descriptor(), (descriptor) => (theirs = descriptor));
        const secured = await noise({ crypto })(components)[direction](socket, options);
        tuneConnection(socket, secured.connection);
        if (!theirs) throw new WaystoneError('invalid', 'the handshake carried no relay descriptor');
        await admission.admit(secured.remotePeer.toString(), theirs, socket);
        return secured;
      };
    return {
      protocol: '/noise',
      secureInbound: secure('secureInbound'),
      secureOutbound: secure('secureOutbound'),
    };
  };
}

function carrying(ours: Uint8Array, onTheirs: (descriptor: Uint8Array) => void): ICryptoInterface {
  let [sealed, opened] = [0, 0];
  return {
    ...defaultCrypto,
    chaCha20Poly1305Encrypt(pieces, nonce, ad, key) {
      // Joined, since each piece would cost a call into OpenSSL.
      const plaintext = pieces.subarray();
      const edited = ++sealed === PAYLOAD_CALL ? withDescriptor(plaintext, ours) : plaintext;
      return defaultCrypto.chaCha20Poly1305Encrypt(edited, nonce, ad, key);
    },
    chaCha20Poly1305Decrypt(pieces, nonce, ad, key, destination) {
      const plaintext = defaultCrypto.chaCha20Poly1305Decrypt(pieces.subarray(), nonce, ad, key, destination);
      if (++opened !== PAYLOAD_CALL) return plaintext;
      const payload = decodePayload(plaintext.subarray());
      readFields(payload.extensions, { bytes: { [RELAY_DESCRIPTOR]: onTheirs } });
      // Noise gets our reading of the payload, so that the identity and the descriptor come from one parse.
      return encodePayload(payload);
    },
  };
}

function withDescriptor(bytes: Uint8Array, descriptor: Uint8Array): Uint8Array {
  const payload = decodePayload(bytes);
  const field = writer().uint32(bytesTag(RELAY_DESCRIPTOR)).bytes(descriptor).finish();
  return encodePayload({ ...payload, extensions: Buffer.concat([payload.extensions, field]) });
}

function decodePayload(bytes: Uint8Array): Payload {
  let [identityKey, identitySig] = [EMPTY, EMPTY];
  const extensions: Uint8Array[] = [];
  readFields(bytes, {
    bytes: {
      [PAYLOAD.identityKey]: (value) => (identityKey = value),
      [PAYLOAD.identitySig]: (value) => (identitySig = value),
      [PAYLOAD.extensions]: (value) => {
        readFields(value, {});
        extensions.push(value);
      },
    },
  });
  // Joining well-formed messages is how protobuf merges them.
  return { identityKey, identitySig, extensions: Buffer.concat(extensions) };
}

function encodePayload(payload: Payload): Uint8Array {
  const output = writer();
  for (const name of ['identityKey', 'identitySig', 'extensions'] as const) {
    output.uint32(bytesTag(PAYLOAD[name])).bytes(payload[name]);
  }
  return output.finish();
}
