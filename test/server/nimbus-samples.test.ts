import { expect, test } from 'vitest';
import { headersOf } from '../../src/api/testing.ts';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { parseEnr } from '../../src/discv5/enr.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { hurriedClock } from '../portal/hurried-clock.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';
import { blocks, FULL_RADIUS, silentPeer, startNode } from './nodes.ts';

const code = (code, data) => () => ({ error: { code, data } });
const result = (value) => () => ({ result: value });
/** Nimbus's reply, with changes. */
const edited = (edit) => (theirs, nodes) => {
  const ours = structuredClone(theirs);
  edit(ours.result ?? ours.error, nodes);
  return ours;
};
const anyTrace = expect.objectContaining({ receivedFrom: null });

/** Every way in which our replies depart from Nimbus's: the requests' ids, our reply, and why. */
const DIFFERENCES = [
  [[6, 7, 14, 27, 32, 33, 40, 53, 57, 71], code(-32602), 'Bad params have their own code, not -32000'],
  [[13, 25, 39, 51], code(-39001), 'An absent record has its own code'],
  [[18, 23, 44, 49, 58, 64, 65], code(-39100), 'A silent or incompatible peer has its own code'],
  [[8, 9, 28, 34, 35], code(-32601), 'These methods are not in the specification'],
  [[101, 102], code(-32602), "updateNodeInfo takes the specification's params"],
  [[100], (_, { A }) => ({ result: { enr: A.enr, nodeId: A.nodeId, localNodeId: A.nodeId } }), 'The same'],
  [[1], result(expect.stringMatching(/^waystone\//)), 'We are another client'],
  [[3, 29], edited((table) => table.buckets.pop()), 'Only occupied buckets are listed'],
  [
    [10, 36],
    edited((table, { B, C }) => Object.assign(table, { buckets: [[B.nodeId], [C.nodeId]] })),
    'We keep a bucket for each distance, and Nimbus splits one as it fills',
  ],
  [[5, 31], result(true), 'addEnr says whether the record is in the table, so it is safe to repeat'],
  [[12], (_, { A }) => ({ result: A.enr }), "A node's own id resolves to its record in both tables"],
  [[16], result(false), 'Deleting an unknown record is false in both tables'],
  [[21, 47], code(-32602), 'No peer may be sent a distance over 256'],
  [[46], (_, { C }) => ({ result: [C.enr] }), 'The specification leaves the requester out of NODES'],
  [[54, 56], ({ result }) => ({ result: `0x${result}` }), 'Hex starts with 0x'],
  [[55], result(`0x01010000000000000001000e000000${FULL_RADIUS.slice(2)}`), 'We answer pings of type 1'],
  [[60], result({ enrSeq: 1, payloadType: 1, payload: { dataRadius: FULL_RADIUS } }), 'We send them too'],
  [
    [43, 59],
    edited(({ payload }) =>
      Object.assign(payload, {
        clientInfo: expect.stringMatching(/^waystone\//),
        capabilities: [0, 1, 65535],
      }),
    ),
    'We have our own name and capabilities',
  ],
  [[61], code(-39004, { reason: 'subnetwork' }), 'Type 2 belongs to the legacy network'],
  [[63], code(-39006), 'The specification has a code for a payload with no type'],
  [[67], (_, { C }) => ({ result: { enrs: [C.enr] } }), 'Nimbus lacks FindContent'],
  [[68], result('0x06'), 'Nimbus lacks Offer. B is given its header only afterwards'],
  [[72], code(-39101), 'We store nothing unverified'],
  [[77], code(-39001), 'So the junk is not there to be found'],
  [[82], code(-39002, anyTrace), 'The same'],
  [
    [83],
    edited(({ trace }, { C }) =>
      Object.assign(trace, { metadata: { [C.nodeId]: expect.objectContaining({ enr: C.enr }) } }),
    ),
    'Every node in a trace has metadata, as the specification asks',
  ],
  [
    [84],
    edited(({ data }, { A }) =>
      data.responses[A.nodeId].respondedWith.splice(
        data.responses[A.nodeId].respondedWith.indexOf(A.nodeId),
        1,
      ),
    ),
    'A lookup does not start from the node itself',
  ],
  [
    [87, 91],
    edited(({ acceptMetadata }) =>
      Object.assign(acceptMetadata, {
        acceptedCount: acceptMetadata.acceptedCount - 1,
        genericDeclineCount: 1,
      }),
    ),
    'C has no header, so it declines rather than accepts and drops',
  ],
  [[99], code(-39001), "A caller's header causes nothing to be stored"],
];

/** The keys behind the samples' node ids. */
const KEY_BYTES = { A: '11', B: '22', C: '33' };
const BLOCK = 15537393;
const Step = { addDiscv5Enrs: 8, addHistoryEnrs: 34, store: 69, racedTrace: 81, put: 87 };

/** A node's key is the first thing that it draws. */
function startingWithKey(byte) {
  const [random, keys] = [seededRandom(byte), [fromHex(byte.repeat(32))]];
  return { bytes: (length) => keys.pop() ?? random.bytes(length) };
}

/** Nodes with the samples' ids. B and C know each other, and A knows nobody. */
async function startLikeNimbus(currentId, clock) {
  const header = fromHex(sharedJson(`blocks/${BLOCK}.json`).header);
  const headerOf = (number) => (number === BLOCK ? header : undefined);
  const options = {
    // Ours fetches only what it can verify. Nimbus's A keeps nothing that it fetches, so ours has no radius.
    A: { headers: (number) => headerOf(number) ?? headersOf(blocks)(number), maxRadius: 0n },
    B: { headers: (number) => (currentId() >= Step.put ? headerOf(number) : undefined) },
    // Nimbus's C has no headers. Ours needs one for the moment in which it is given the body.
    C: { headers: (number) => (currentId() === Step.store ? headerOf(number) : undefined) },
  };
  const nodes = {};
  for (const [name, byte] of Object.entries(KEY_BYTES)) {
    nodes[name] = await startNode({ ...options[name], chain: 0, clock, random: startingWithKey(byte) });
  }
  for (const method of ['discv5_ping', 'portal_historyPing']) {
    await nodes.B.rpc(method, nodes.C.enr);
    await nodes.C.rpc(method, nodes.B.enr);
  }
  return nodes;
}

/** The samples, with every record and port replaced by one of a socket that this test has bound. */
async function rebound({ nodes: theirs, samples }, nodes) {
  let json = JSON.stringify(samples);
  const ours = new Map(Object.entries(theirs).map(([name, { enr }]) => [enr, nodes[name].enr]));
  const hexOf = (enr) => toHex(parseEnr(enr).bytes).slice(2);
  for (const enr of new Set(json.match(/enr:-[\w-]+/g))) {
    const p = parseEnr(enr).fields.get('p');
    const standIn = ours.get(enr) ?? (await silentPeer(p ? { p } : {})).enr;
    json = json.replaceAll(enr, standIn).replaceAll(hexOf(enr), hexOf(standIn));
  }
  const { port } = parseEnr(theirs.A.enr).udp4;
  return JSON.parse(json.replaceAll(new RegExp(`:${port}\\b`, 'g'), `:${nodes.A.port}`));
}

/** Without what is free to vary: wording, times, and the order of the peers that a reply names. */
function comparable({ result, error }) {
  const data = typeof error?.data === 'object' ? error.data : undefined;
  return JSON.parse(JSON.stringify({ result, error: error && { code: error.code, data } }), (name, value) => {
    if (name === 'durationMs' || name === 'startedAtMs') return typeof value;
    return name === 'respondedWith' ? value.sort() : value;
  });
}

/** B and C are asked at once, so B either answers or is cancelled. */
function withEitherOrder(expected, { A, B, C }) {
  const { trace } = expected.result;
  trace.cancelled = expect.toBeOneOf([[], [B.nodeId]]);
  trace.responses = expect.objectContaining({
    [A.nodeId]: { durationMs: 'number', respondedWith: [B.nodeId, C.nodeId] },
    [C.nodeId]: trace.responses[C.nodeId],
  });
  return expected;
}

async function check({ request, response, node, note }, nodes) {
  const label = `${request.id} ${request.method} (${note})`;
  const ask = async () => {
    const options = {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(request),
    };
    const reply = await (await fetch(nodes[node].url, options)).json();
    expect(reply).toMatchObject({ jsonrpc: '2.0', id: request.id });
    return comparable(reply);
  };
  const [theirs, ours] = [comparable(response), await ask()];
  const [, difference] = DIFFERENCES.find(([ids]) => ids.includes(request.id)) ?? [];
  if (difference) expect.soft(ours, `${label} is listed as different`).not.toEqual(theirs);
  const expected = difference?.(theirs, nodes) ?? theirs;
  expect
    .soft(ours, label)
    .toEqual(request.id === Step.racedTrace ? withEitherOrder(expected, nodes) : expected);
}

describeWithData("Nimbus's JSON-RPC exchanges", () => {
  const recording = sharedJson('portal/nimbus-rpc-samples.json');

  test('get the same replies, but for the listed differences', async () => {
    let id = 0;
    const clock = hurriedClock();
    const nodes = await startLikeNimbus(() => id, clock);
    const samples = await rebound(recording, nodes);
    expect(samples).toHaveLength(102);
    const timingOut = [];
    for (const sample of samples) {
      const { method, params } = sample.request;
      id = sample.request.id;
      if (sample.note === 'silent peer') timingOut.push(check(sample, nodes));
      else await check(sample, nodes);
      if (id === Step.addDiscv5Enrs || id === Step.addHistoryEnrs)
        await nodes.A.rpc(method.slice(0, -1), ...params[0]);
      // An offer ends when its bytes are acknowledged, a moment before they are stored.
      if (id === Step.put)
        await expect.poll(() => nodes.B.node.overlay.getLocal(fromHex(params[0]))).toBeDefined();
    }
    clock.hurry();
    await Promise.all(timingOut);
  });
});
