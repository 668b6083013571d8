import { createPublicKey, verify } from 'node:crypto';
import { expect, test } from 'vitest';
import { accountOf, relayIdOf, signerFrom, unlockWallet } from '../../src/api/relay.ts';
import { fromBigInt, fromHex, sha256 } from '../../src/base/bytes.ts';
import { magicOf } from '../../src/relay/objects/context.ts';
import { verifyDescriptor } from '../../src/relay/objects/descriptor.ts';
import { isBaseUrl } from '../../src/relay/objects/endpoints.ts';
import { bytesField, canonicalJson, fromBase64Url, parseJson } from '../../src/relay/objects/json.ts';
import { verifySignature } from '../../src/relay/objects/neo.ts';
import { checkCosignature, checkTimes, readRoute, routeKeyOf } from '../../src/relay/objects/route.ts';
import { readObject, signingInput } from '../../src/relay/objects/signed.ts';
import { FrameReader, frame, MAX_FRAME_BYTES } from '../../src/relay/transport/frames.ts';
import { decodeMessage, encodeMessage, FIND_NODE } from '../../src/relay/transport/messages.ts';
import { peerIdBytes, pointOf, relayPeer } from '../../src/relay/transport/peer.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';
import { failure, json } from './fixtures.ts';

const hex = (bytes) => Buffer.from(bytes).toString('hex');
const pointHex = (point) => hex(fromBigInt(point, 32));

describeWithData('keyspace vectors', () => {
  const {
    network_context: context,
    resource_key: resource,
    keyspace,
  } = sharedJson('relay/dht-keyspace-v1.json');

  test('an account gives its DHT key', () => {
    expect(hex(routeKeyOf(context, resource.input.resource_id))).toBe(resource.expected.expected_key_hex);
  });

  test.each(keyspace.peers)('$id has its place', ({ peer_id, bytes_hex, keyspace_hex }) => {
    expect(hex(peerIdBytes(peer_id))).toBe(bytes_hex);
    expect(pointHex(relayPeer(peer_id, []).point)).toBe(keyspace_hex);
  });

  test.each(keyspace.cases)('$id gives its distances and its framed request', ({ key_hex, expected }) => {
    const key = fromHex(key_hex);
    expect(pointHex(pointOf(key))).toBe(expected.target_position_hex);
    for (const { peer, xor_hex } of expected.distances) {
      const { peer_id } = keyspace.peers.find(({ id }) => id === peer);
      expect(pointHex(pointOf(key) ^ relayPeer(peer_id, []).point)).toBe(xor_hex);
    }
    expect(hex(frame(encodeMessage({ type: FIND_NODE, key })))).toBe(expected.framed_request_hex);
    expect(hex(decodeMessage(fromHex(expected.find_node_request_hex)).key)).toBe(expected.response_key_hex);
  });
});

describeWithData('common vectors', () => {
  const common = sharedJson('relay/common-v1.subset.json');
  const { network_context: context, canonical_json, unsigned_varint, network_binding } = common;

  test.each(canonical_json.vectors)('$id', ({ operation, input_utf8_hex, expected }) => {
    const value = parseJson(fromHex(input_utf8_hex));
    const bytes = operation === 'canonical_json' ? canonicalJson(value) : signingInput(context, value);
    expect(hex(bytes)).toBe(expected.utf8_hex);
    expect(hex(sha256(bytes))).toBe(expected.sha256_hex);
  });

  test.each(canonical_json.rejection_vectors)('$id is refused', ({ input_json }) => {
    expect(() => parseJson(Buffer.from(input_json))).toThrow(failure('invalid'));
  });

  // Prefixes mark device and message ids, which the DHT never reads.
  const encodings = common.base64url.cases.filter(({ id }) => id !== 'wrong-prefix');
  test.each(encodings)('base64url: $id', (vector) => {
    const text = vector.input.slice(vector.prefix?.length);
    const read = () =>
      hex(bytesField({ text }, 'text', vector.decoded_length ?? fromBase64Url(text)?.length ?? 0));
    if (vector.expected_accepted) expect(read()).toBe(vector.decoded_hex);
    else expect(read).toThrow(failure('invalid'));
  });

  test.each(unsigned_varint.prefix_cases)('length prefix: $id', (vector) => {
    const frames = new FrameReader();
    const prefix = fromHex(vector.input_hex);
    const limit = unsigned_varint.length_limit_cases.find(({ prefix_case }) => prefix_case === vector.id);
    if (limit) expect(limit.max_payload_bytes).toBe(MAX_FRAME_BYTES);
    if (limit?.expected_within_limit) {
      const payload = Buffer.alloc(Number(vector.decoded_value_decimal));
      const framed = Buffer.concat([prefix, payload]);
      expect([...frames.read(framed)].map(({ length }) => length)).toEqual([payload.length]);
      expect(framed.equals(frame(payload))).toBe(true);
    } else if (/^(80){0,2}$/.test(vector.input_hex)) {
      expect([...frames.read(prefix)]).toEqual([]);
      expect(frames.isBetweenFrames).toBe(prefix.length === 0);
    } else {
      expect(() => [...frames.read(prefix)]).toThrow(failure('invalid'));
    }
  });

  test.each(network_binding.format_cases)('context: $name', ({ input, expected_accepted }) => {
    if (expected_accepted) expect(magicOf(input)).toBe(Number(input.split(':')[1]));
    else expect(() => magicOf(input)).toThrow(failure('misuse'));
  });

  const wireCases = network_binding.binding_cases.filter(({ operation }) => operation !== 'local_input');
  test.each(wireCases)('binding: $name', (vector) => {
    const received = JSON.parse(vector.input_json);
    const nested = (vector.nested_protocol_object_paths ?? []).map(([name, index]) => received[name][index]);
    const read = () =>
      [received, ...nested].map((object) => readObject(json(object), object.$type, Infinity));
    if (vector.expected !== 'accepted') return expect(read).toThrow(failure('invalid', /\$context/));
    expect(hex(signingInput(context, read()[0], [vector.operation]))).toBe(vector.utf8_hex);
  });

  const localCases = network_binding.binding_cases.filter(({ operation }) => operation === 'local_input');
  test.each(localCases)('binding: $name', ({ input_json, expected }) => {
    const input = JSON.parse(input_json);
    const isOurs = hex(routeKeyOf(context, input.resource_id)) === hex(sha256(canonicalJson(input)));
    expect(isOurs).toBe(expected === 'accepted');
  });

  // Devices sign with Ed25519, which a relay's DHT never verifies. The input that they sign is ours.
  const { public_key: x, envelope, cases } = common.object_types.signed_envelope;
  const deviceKey = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x } });
  test.each([...cases, ...network_binding.signature_context.cases])('signed envelope: $name', (vector) => {
    const $type = vector.remove_type ? undefined : (vector.type_override ?? envelope.$type);
    const bound = vector.candidate_network_context ?? context;
    const input = signingInput(bound, { ...envelope, $type }, ['device_signature']);
    const signature = fromBase64Url(envelope.device_signature);
    expect(verify(null, input, deviceKey, signature)).toBe(vector.expected_signature_valid);
  });
});

describeWithData('Neo identity vectors', () => {
  const vectors = sharedJson('relay/identity-auth-v1.json');
  const { network_context: context, device_certificate: certificate, session_auth: session } = vectors;
  const publicKey = fromBase64Url(certificate.public_key);

  test('a private key gives its public key, its account and signatures that verify', () => {
    const signer = signerFrom(fromBase64Url(certificate.private_key));
    expect(hex(signer.publicKey)).toBe(hex(publicKey));
    expect(accountOf(context, publicKey)).toBe(certificate.account);
    expect(verifySignature(publicKey, publicKey, signer.sign(publicKey))).toBe(true);
  });

  test("a certificate's account signature covers the device's", () => {
    const { unsigned_object, device_signature, account_signature } = certificate;
    const input = signingInput(context, { ...unsigned_object, device_signature }, ['account_signature']);
    expect(hex(input)).toBe(certificate.account_signing_input_utf8_hex);
    expect(verifySignature(publicKey, input, fromBase64Url(account_signature))).toBe(true);
  });

  test.each(session.verification_cases)('account signature: $name', (vector) => {
    const { auth_payload: signed } = session.account_auth;
    const input = signingInput(vector.network_context, {
      ...signed,
      relay_id: vector.trusted_relay_id,
      origin: new URL(vector.endpoint.replace(/^wss/, 'https')).origin,
      nonce: vector.nonce_override ?? signed.nonce,
    });
    const signature = fromBase64Url(session.account_auth[vector.signature_field]);
    expect(verifySignature(publicKey, input, signature)).toBe(vector.expected_signature_valid);
  });

  test.each(vectors.relay_origin.normalization_cases)('endpoint $name is well formed', ({ endpoint }) => {
    expect(isBaseUrl(endpoint, endpoint.split(':')[0])).toBe(true);
  });
});

test('an international host name stays well formed once the check has been optimised', () => {
  const verdicts = Array.from({ length: 30_000 }, () => isBaseUrl('https://bücher.example/v1', 'https'));
  expect(verdicts.indexOf(false)).toBe(-1);
});

describeWithData('NEP-6 wallets', () => {
  const { vectors } = sharedJson('relay/nep6-wallets.json');

  test.each(vectors)('$name unlocks', async ({ wallet, password, publicKeys }) => {
    const signers = await Promise.all(
      wallet.accounts.map(({ address }) => unlockWallet(wallet, { password, address })),
    );
    expect(signers.map(({ publicKey }) => hex(publicKey))).toEqual(publicKeys);
  });

  const [{ wallet, password, publicKeys }] = vectors;

  test('the default account is chosen, however the password composes its accents', async () => {
    const { publicKey } = await unlockWallet(wallet, { password: password.normalize('NFD') });
    expect(hex(publicKey)).toBe(publicKeys[1]);
  });

  test('a wrong password, a missing account and a damaged wallet are told apart', async () => {
    await expect(unlockWallet(wallet, { password: 'no' })).rejects.toEqual(failure('misuse', /password/));
    await expect(unlockWallet(wallet, { password, address: 'N1' })).rejects.toEqual(failure('invalid', /N1/));
    await expect(unlockWallet([], { password })).rejects.toEqual(failure('invalid', /list of accounts/));
    const quoted = { ...wallet, scrypt: { ...wallet.scrypt, n: '16' } };
    await expect(unlockWallet(quoted, { password })).rejects.toEqual(failure('invalid', /n, r and p/));
    const greedy = { ...wallet, scrypt: { n: 2 ** 30, r: 8, p: 1 } };
    await expect(unlockWallet(greedy, { password })).rejects.toEqual(failure('invalid', /scrypt/));
  });
});

describeWithData('signed objects', () => {
  const { context, now, home, owner, descriptors, routes } = sharedJson('relay/signed-objects.json');
  const homeKey = signerFrom(fromBigInt(BigInt(home.privateScalar), 32)).publicKey;

  test("a relay id is its key's script hash, reversed", () => {
    expect(relayIdOf(homeKey)).toBe(home.relayId);
  });

  test.each(descriptors)('descriptor: $name', ({ json, valid }) => {
    const read = () => verifyDescriptor(context, Buffer.from(json), now * 1000).relayId;
    if (valid) expect(read()).toBe(home.relayId);
    else expect(read).toThrow(failure('invalid'));
  });

  test.each(routes)('route: $name', ({ json, valid }) => {
    function read() {
      const route = readRoute(context, Buffer.from(json));
      checkTimes(route, now * 1000);
      checkCosignature(context, route, homeKey);
      return hex(route.key);
    }
    if (valid) expect(read()).toBe(owner.dhtKey);
    else expect(read).toThrow(failure('invalid'));
  });
});
