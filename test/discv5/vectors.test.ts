import { createCipheriv } from 'node:crypto';
import { sign } from 'tiny-secp256k1';
import { beforeAll, expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { loadKeccak } from '../../src/base/keccak.ts';
import { signEnr } from '../../src/discv5/enr.ts';
import { decodeMessage, encodeMessage } from '../../src/discv5/messages.ts';
import {
  decodePacket,
  encodeHeader,
  encodePacket,
  Flag,
  HeaderMask,
  seal,
  unseal,
} from '../../src/discv5/packet.ts';
import {
  answerChallenge,
  challengeAuthdata,
  checkAnswer,
  deriveKeys,
  ecdh,
  identityProof,
} from '../../src/discv5/session/handshake.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';

beforeAll(loadKeccak);

/** The same fields, with hex as bytes and decimals as bigints. */
const parsed = (vector) =>
  Object.fromEntries(
    Object.entries(vector).map(([name, value]) => [
      name,
      value.startsWith('0x') ? fromHex(value) : /^\d+$/.test(value) ? BigInt(value) : value,
    ]),
  );

describeWithData('the published discv5 vectors', () => {
  const { keys, packets, primitives } = sharedJson('portal/discv5-vectors.json');
  const [ping, whoareyou, ...handshakes] = packets.map(parsed);
  const IV = Buffer.alloc(16);
  const maskOf = (vector) => new HeaderMask(vector['dest-node-id']);
  const pingOf = (vector) => ({ type: 'ping', id: vector['ping.req-id'], enrSeq: vector['ping.enr-seq'] });
  const identity = (name) => {
    const privateKey = fromHex(keys[name]);
    return { privateKey, enr: signEnr(privateKey, 1n, { ip: Uint8Array.of(127, 0, 0, 1) }) };
  };

  function packetOf(vector, flag, authdata, key) {
    const header = encodeHeader(IV, flag, vector.nonce, authdata);
    return encodePacket(
      maskOf(vector),
      header,
      seal(key, vector.nonce, header, encodeMessage(pingOf(vector))),
    );
  }

  function challengeOf(vector) {
    const authdata = challengeAuthdata(vector['whoareyou.id-nonce'], vector['whoareyou.enr-seq']);
    return {
      authdata,
      header: encodeHeader(IV, Flag.whoareyou, vector['whoareyou.request-nonce'], authdata),
    };
  }

  test(ping.name, () => {
    expect(packetOf(ping, Flag.message, ping['src-node-id'], ping['read-key'])).toEqual(ping.packet);
    const packet = decodePacket(maskOf(ping), ping.packet);
    expect(packet).toMatchObject({ flag: Flag.message, nonce: ping.nonce, authdata: ping['src-node-id'] });
    expect(decodeMessage(unseal(ping['read-key'], packet))).toEqual(pingOf(ping));
  });

  test(whoareyou.name, () => {
    expect(encodePacket(maskOf(whoareyou), challengeOf(whoareyou).header)).toEqual(whoareyou.packet);
    expect(decodePacket(maskOf(whoareyou), whoareyou.packet)).toMatchObject({
      flag: Flag.whoareyou,
      nonce: whoareyou['whoareyou.request-nonce'],
      header: whoareyou['whoareyou.challenge-data'],
    });
  });

  test.each(handshakes)('$name', (vector) => {
    const [a, b] = [identity('node-a-key'), identity('node-b-key')];
    const answer = answerChallenge(a, b.enr, challengeOf(vector), vector['ephemeral-key']);
    expect(packetOf(vector, Flag.handshake, answer.authdata, answer.keys.write)).toEqual(vector.packet);

    const packet = decodePacket(maskOf(vector), vector.packet);
    const known = vector['whoareyou.enr-seq'] > 0n ? a.enr : undefined;
    const { enr, keys } = checkAnswer(b, vector['whoareyou.challenge-data'], known, packet.authdata);
    expect(toHex(enr.nodeId)).toBe(toHex(vector['src-node-id']));
    expect(keys).toEqual({ read: vector['read-key'], write: answer.keys.read });
    expect(decodeMessage(unseal(keys.read, packet))).toEqual(pingOf(vector));
  });

  test('ECDH', () => {
    const vector = parsed(primitives.ECDH);
    expect(toHex(ecdh(vector['public-key'], vector['secret-key']))).toBe(toHex(vector['shared-secret']));
  });

  test('key derivation', () => {
    const vector = parsed(primitives['Key Derivation']);
    const secret = ecdh(vector['dest-pubkey'], vector['ephemeral-key']);
    expect(deriveKeys(secret, vector['challenge-data'], vector['node-id-a'], vector['node-id-b'])).toEqual([
      vector['initiator-key'],
      vector['recipient-key'],
    ]);
  });

  test('the identity signature', () => {
    const vector = parsed(primitives['ID Nonce Signing']);
    const proof = identityProof(vector['challenge-data'], vector['ephemeral-pubkey'], vector['node-id-B']);
    expect(toHex(sign(proof, vector['static-key']))).toBe(toHex(vector['id-signature']));
  });

  test('encryption', () => {
    const {
      'encryption-key': key,
      nonce,
      ad,
      pt,
      'message-ciphertext': sealed,
    } = parsed(primitives['Encryption/Decryption']);
    expect(Buffer.concat(seal(key, nonce, ad, pt))).toEqual(sealed);
    expect(unseal(key, { nonce, header: ad, sealed })).toEqual(pt);
  });
});

test.each(['ff'.repeat(16), `${'00'.repeat(8)}${'ff'.repeat(7)}fe`, '5a'.repeat(16)])(
  'the header mask is AES-CTR, carries included, from the IV %s',
  (hex) => {
    const [nodeId, iv, plain] = [Buffer.alloc(32, 7), fromHex(hex), Buffer.alloc(1200, 9)];
    const masked = createCipheriv('aes-128-ctr', nodeId.subarray(0, 16), iv).update(plain);
    expect(encodePacket(new HeaderMask(nodeId), Buffer.concat([iv, plain]))).toEqual(
      Buffer.concat([iv, masked]),
    );
  },
);
