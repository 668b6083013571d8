import * as ssz from '@chainsafe/ssz';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { loadKeccak } from '../../src/base/keccak.ts';
import { parseEnr, signEnr } from '../../src/discv5/enr.ts';
import { defaultBootnodes } from '../../src/portal/bootnodes.ts';
import { decodeMessage, encodeMessage } from '../../src/portal/wire/messages.ts';
import { decodePayload, encodePayload } from '../../src/portal/wire/ping-payloads.ts';
import { portalField, sharedVersion } from '../../src/portal/wire/versions.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';

beforeAll(loadKeccak);

/** Reads a vector's `name = value # comment` lines. */
function inputsOf({ input }) {
  const values = {};
  const parse = (text) => {
    if (text.startsWith('"enr:')) return parseEnr(JSON.parse(text)).bytes;
    if (text.startsWith('"')) return JSON.parse(text);
    if (text.startsWith('[')) return (text.match(/\w+/g) ?? []).map((item) => values[item] ?? Number(item));
    if (text === '2^256 - 2') return 2n ** 256n - 2n;
    return text.startsWith('0x') ? fromHex(text) : Number(text);
  };
  for (const [, name, text] of input.map((line) => /^(\w+) = (.*?)( #.*)?$/.exec(line)))
    values[name] = parse(text);
  return values;
}

const plain = (value) =>
  JSON.parse(
    JSON.stringify(value, function (key, json) {
      return this[key] instanceof Uint8Array
        ? toHex(this[key])
        : typeof json === 'bigint'
          ? String(json)
          : json;
    }),
  );

function expectBothWays(message, hex) {
  expect(toHex(encodeMessage(message))).toBe(hex);
  expect(plain(decodeMessage(fromHex(hex)))).toEqual(plain(message));
}

describeWithData('the published vectors', () => {
  const { wire, ping, mainnetBootnodes } = sharedJson('portal/wire-vectors.json');
  const id = ([high, low]) => high * 256 + low;
  const messageOf = {
    'Find Nodes Request': (v) => ({ type: 'findNodes', distances: v.distances }),
    'Nodes Response - Empty enrs': (v) => ({ type: 'nodes', total: v.total, enrs: v.enrs }),
    'Nodes Response - Multiple enrs': (v) => ({ type: 'nodes', total: v.total, enrs: v.enrs }),
    'Find Content Request': (v) => ({ type: 'findContent', key: v.content_key }),
    'Content Response - Connection id': (v) => ({
      type: 'content',
      form: 'utp',
      connectionId: id(v.connection_id),
    }),
    'Content Response - Content payload': (v) => ({ type: 'content', form: 'inline', content: v.content }),
    'Content Response - Multiple enrs': (v) => ({ type: 'content', form: 'closer', enrs: v.enrs }),
    'Offer Request': (v) => ({ type: 'offer', keys: v.content_keys }),
    'Accept Response': (v) => ({
      type: 'accept',
      connectionId: id(v.connection_id),
      codes: Uint8Array.from(v.content_keys),
    }),
  };
  test.each(wire)('$name', (vector) => {
    expectBothWays(messageOf[vector.name](inputsOf(vector)), vector.expected.message);
  });

  const payloadOf = {
    0: (v) => ({ clientInfo: v.client_info, radius: v.data_radius, capabilities: v.capabilities }),
    1: (v) => ({ radius: v.data_radius }),
    65535: (v) => ({ code: v.error_code, message: v.message }),
  };
  const pings = Object.entries(ping).flatMap(([group, vectors]) =>
    vectors.map((vector) => ({ ...vector, type: Number(group.slice('type-'.length)) })),
  );
  test.each(pings)('type $type: $name', (vector) => {
    const inputs = inputsOf(vector);
    const envelope = { type: vector.name.includes('pong') ? 'pong' : 'ping', enrSeq: BigInt(inputs.enr_seq) };
    const decoded = decodePayload(decodeMessage(fromHex(vector.expected.message)));
    if (vector.type === 2) {
      // The legacy History payload: its envelope is ours, and its payload is reported as unsupported.
      const legacy = new ssz.ContainerType({
        radius: new ssz.UintBigintType(32),
        count: new ssz.UintNumberType(2),
      });
      const payload = legacy.serialize({ radius: inputs.data_radius, count: inputs.ephemeral_header_count });
      expectBothWays({ ...envelope, payloadType: 2, payload }, vector.expected.message);
      expect(decoded).toBeUndefined();
      return;
    }
    const payload = { type: vector.type, ...payloadOf[vector.type](inputs) };
    expectBothWays({ ...envelope, ...encodePayload(payload) }, vector.expected.message);
    expect(decoded).toEqual(payload);
  });

  test('the default bootnodes are the published ones, and speak our version on mainnet alone', () => {
    expect([defaultBootnodes(1), defaultBootnodes(11155111)]).toEqual([mainnetBootnodes, []]);
    for (const enr of mainnetBootnodes.map(parseEnr)) {
      expect([sharedVersion(enr, 1), sharedVersion(enr, 5)]).toEqual([2, undefined]);
      expect(plain(enr.fields.get('p'))).toEqual(plain(portalField(1)));
    }
  });
});

const list = (...items) => items.map((item) => (item === 0 ? Uint8Array.of() : Uint8Array.of(item)));
test.each([
  ['a range that holds ours', list(0, 5, 1), 2],
  ['extra items', list(2, 2, 1, 9), 2],
  ['a list wrapped in a byte string', fromHex('c3020201'), 2],
  ['older versions only', list(0, 1, 1), undefined],
  ['newer versions only', list(3, 4, 1), undefined],
  ['another chain', list(2, 2, 0), undefined],
  ['too few items', list(2, 2), undefined],
  ['nested items', [list(2), list(2), list(1)], undefined],
  ['bytes that are not RLP', fromHex('c902'), undefined],
])('ENR key p with %s', (_, p, version) => {
  expect(sharedVersion(signEnr(Buffer.alloc(32, 1), 1n, { p }), 1)).toBe(version);
});

test('damaged messages are accepted exactly when @chainsafe/ssz accepts them, and never otherwise throw', () => {
  const [u8, u16] = [1, 2].map((size) => new ssz.UintNumberType(size));
  const blob = new ssz.ByteListType(2048);
  const blobs = (limit) => new ssz.ListCompositeType(blob, limit);
  const two = new ssz.ByteVectorType(2);
  const fields = (shape) => new ssz.ContainerType(shape);
  const ping = fields({ seq: new ssz.UintBigintType(8), type: u16, payload: new ssz.ByteListType(1100) });
  const oracle = new ssz.UnionType([
    ping,
    ping,
    fields({ distances: new ssz.ListBasicType(u16, 256) }),
    fields({ total: u8, enrs: blobs(32) }),
    fields({ key: blob }),
    new ssz.UnionType([two, blob, blobs(32)]),
    fields({ keys: blobs(64) }),
    fields({ id: two, codes: new ssz.ByteListType(64) }),
  ]);
  const oracleAccepts = (bytes) => {
    try {
      const value = oracle.deserialize(bytes);
      const { distances = [] } = value.value;
      const distancesHold = new Set(distances).size === distances.length && distances.every((d) => d <= 256);
      return distancesHold && Buffer.compare(oracle.serialize(value), bytes) === 0;
    } catch {
      return false;
    }
  };

  const some = fc.uint8Array({ maxLength: 6 });
  const many = fc.array(some, { maxLength: 4 });
  const shaped = (constants, rest) => fc.record(rest).map((fields) => ({ ...constants, ...fields }));
  const messages = fc.oneof(
    shaped({ type: 'ping', enrSeq: 7n }, { payloadType: fc.nat(65535), payload: some }),
    shaped({ type: 'findNodes' }, { distances: fc.array(fc.nat(260), { maxLength: 5 }) }),
    shaped({ type: 'nodes', total: 1 }, { enrs: many }),
    shaped({ type: 'findContent' }, { key: some }),
    shaped({ type: 'content', form: 'utp' }, { connectionId: fc.nat(65535) }),
    shaped({ type: 'content', form: 'closer' }, { enrs: many }),
    shaped({ type: 'offer' }, { keys: many }),
    shaped({ type: 'accept' }, { connectionId: fc.nat(65535), codes: some }),
  );
  fc.assert(
    fc.property(messages, fc.nat(), fc.nat(20), (message, place, byte) => {
      const whole = Uint8Array.from(encodeMessage(message));
      const at = place % whole.length;
      for (const bytes of [whole, whole.with(at, byte), whole.slice(0, at), Uint8Array.of(...whole, byte)]) {
        if (oracleAccepts(bytes)) expect(toHex(encodeMessage(decodeMessage(bytes)))).toBe(toHex(bytes));
        else expect(() => decodeMessage(bytes)).toThrow(expect.objectContaining({ code: 'invalid' }));
      }
    }),
  );
});
