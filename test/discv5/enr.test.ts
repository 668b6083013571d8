import { ENR, SignableENR } from '@chainsafe/enr';
import { RLP } from '@ethereumjs/rlp';
import fc from 'fast-check';
import { sign } from 'tiny-secp256k1';
import { beforeAll, describe, expect, test } from 'vitest';
import { fromBigInt, fromHex, toBigInt, toHex } from '../../src/base/bytes.ts';
import { keccak256, loadKeccak } from '../../src/base/keccak.ts';
import { decodeEnr, endpointFields, formatEnr, parseEnr, signEnr } from '../../src/discv5/enr.ts';
import { generatePrivateKey, nodeIdOf, publicKeyOf } from '../../src/discv5/identity.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { runs } from '../support/fuzz.ts';

beforeAll(loadKeccak);

// The example in EIP-778.
const KEY = fromHex('b71c71a67e1177ad4e901695e1b4b9ee17ae16c6668d313eac2f96dbcda3f291');
const EXAMPLE =
  'enr:-IS4QHCYrYZbAKWCBRlAy5zzaDZXJBGkcnh4MHcBFZntXNFrdvJjX04jRzjzCBOonrkTfj499SZuOh8R33Ls8RRcy5wBgmlkgnY0gmlwhH8AAAGJc2VjcDI1NmsxoQPKY0yuDUmstAHYpMa2_oxVtw0RW_QAdpzBQA8yWM0xOIN1ZHCCdl8';
const INVALID = expect.objectContaining({ code: 'invalid' });

/** Any content at all, with a good signature. */
const signed = (...content) => RLP.encode([sign(keccak256(RLP.encode(content)), KEY), ...content]);
const identity = ['id', 'v4', 'secp256k1', publicKeyOf(KEY)];

describe('a node record', () => {
  test('the example of EIP-778 is read, and written again byte for byte', () => {
    const enr = parseEnr(` ${EXAMPLE}\r\n`);
    expect(enr).toMatchObject({ seq: 1n, udp4: { ip: '127.0.0.1', port: 30303 }, udp6: undefined });
    expect(enr.point).toBe(0xa448f24c6d18e575453db13171562b71999873db5b286df957af199ec94617f7n);
    expect(nodeIdOf(KEY)).toEqual(enr.nodeId);
    expect(formatEnr(signEnr(KEY, 1n, endpointFields(enr.udp4)))).toBe(EXAMPLE);
  });

  test('@chainsafe/enr and we read what the other writes', () => {
    const port = fc.integer({ min: 256, max: 65535 });
    const extra = fc.uint8Array({ maxLength: 70 });
    const property = fc.property(
      fc.nat(),
      fc.nat(),
      fc.ipV4(),
      port,
      port,
      extra,
      (seed, seq, ip, udp, udp6, x) => {
        const key = generatePrivateKey(seededRandom(seed));
        const at = { udp4: { ip, port: udp }, udp6: { ip: '2a01:4f8::1:0:0:9', port: udp6 } };
        const ours = signEnr(key, BigInt(seq), { ...endpointFields(at.udp4), ...endpointFields(at.udp6), x });
        const read = ENR.decodeTxt(formatEnr(ours));
        expect([`0x${read.nodeId}`, read.seq, read.ip, read.udp, read.udp6]).toEqual([
          toHex(ours.nodeId),
          BigInt(seq),
          ip,
          udp,
          udp6,
        ]);

        const theirs = SignableENR.createV4(key, { x });
        Object.assign(theirs, { ip, udp, ip6: at.udp6.ip, udp6 });
        const enr = parseEnr(theirs.encodeTxt());
        expect(enr).toMatchObject({ ...at, point: ours.point, seq: theirs.seq });
        expect(enr.fields.get('x')).toEqual(x);
      },
    );
    fc.assert(property, runs(25));
  });

  test('a nested list stays a list', () => {
    const p = [Uint8Array.of(2), Uint8Array.of(2), Uint8Array.of(1)];
    const enr = signEnr(KEY, 1n, { p });
    expect(toHex(enr.bytes)).toContain('70c3020201');
    expect(enr.fields.get('p')).toEqual(p);
  });

  test('the IPv4 port serves for IPv6 where no other is given', () => {
    const { ip6 } = endpointFields({ ip: '::1', port: 1 });
    expect(signEnr(KEY, 1n, { ip6, udp: Uint8Array.of(1, 0) }).udp6).toEqual({ ip: '::1', port: 256 });
  });

  test.each([
    ['a short address', { ip: Uint8Array.of(1, 2, 3), udp: Uint8Array.of(9) }],
    ['port 0', { ip: Uint8Array.of(1, 2, 3, 4), udp: new Uint8Array() }],
    ['a long port', { ip: Uint8Array.of(1, 2, 3, 4), udp: Uint8Array.of(1, 0, 0) }],
    ['IPv4 posing as IPv6', { ip6: fromHex(`${'00'.repeat(10)}ffff7f000001`), udp6: Uint8Array.of(9) }],
  ])('with %s, it is valid but has no endpoint', (_, fields) => {
    expect(signEnr(KEY, 1n, fields)).toMatchObject({ udp4: undefined, udp6: undefined });
  });

  test('it does not share memory with the packet that it came in', () => {
    const packet = Buffer.concat([signed(77, ...identity), Buffer.alloc(1000)]);
    const enr = decodeEnr(packet.subarray(0, -1000));
    packet.fill(0);
    expect(enr.bytes).toEqual(signed(77, ...identity));
    expect(enr.publicKey).toEqual(publicKeyOf(KEY));
  });
});

describe('a record is refused', () => {
  test('with any one bit changed, or cut short anywhere', () => {
    const { bytes } = parseEnr(EXAMPLE);
    for (let at = 0; at < bytes.length; at++) {
      expect(() => decodeEnr(bytes.with(at, bytes[at] ^ (1 << (at % 8))))).toThrow(INVALID);
      expect(() => decodeEnr(bytes.subarray(0, at))).toThrow(INVALID);
    }
  });

  test.each([
    ['unsorted keys', () => signed(1, ...identity, 'a', 1)],
    ['a repeated key', () => signed(1, ...identity, 'z', 1, 'z', 1)],
    ['a key with no value', () => signed(1, ...identity, 'z')],
    ['another scheme', () => signed(1, ...identity.with(1, 'v5'))],
    ['a sequence number of 65 bits', () => signed(2n ** 64n, ...identity)],
    ['a padded sequence number', () => signed(Uint8Array.of(0, 1), ...identity)],
    ['more than 300 bytes', () => signed(1, ...identity, 'z', Buffer.alloc(180))],
    ['bytes after its end', () => Buffer.concat([signed(1, ...identity), Buffer.alloc(1)])],
  ])('with %s, though well signed', (_, make) => {
    expect(() => decodeEnr(make())).toThrow(INVALID);
  });

  test('with the mirror image of its signature', () => {
    const order = 0xfffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141n;
    const [signature, ...content] = RLP.decode(signed(1, ...identity));
    signature.set(fromBigInt(order - toBigInt(signature.subarray(32)), 32), 32);
    expect(() => decodeEnr(RLP.encode([signature, ...content]))).toThrow(INVALID);
  });

  test.each(['', 'enr:', EXAMPLE.slice(4), `${EXAMPLE} ${EXAMPLE}`, 'enode://ab@127.0.0.1:1'])(
    'as the text %j',
    (text) => {
      expect(() => parseEnr(text)).toThrow(INVALID);
    },
  );
});
