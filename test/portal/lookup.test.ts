import { expect, test } from 'vitest';
import { equalBytes } from '../../src/base/bytes.ts';
import { sleep } from '../../src/base/clock.ts';
import { logDistance } from '../../src/kademlia/keyspace.ts';
import { defineOverlay } from '../../src/portal/definition.ts';
import { SET_ASIDE_MS } from '../../src/portal/neighbours.ts';
import { blobOptions, createWorld, framed, lengthPrefix, sending, uploading } from './world.ts';

const outcomes = ({ steps }) => new Map(steps.map(({ peer, outcome }) => [peer.point, outcome]));
const asked = (peer) => peer.heard.filter(({ type }) => type === 'findContent').length;
const far = { host: { uplink: { latencyMs: 150 } } };

async function readerOf(world, peers, options) {
  const reader = await world.node(options);
  for (const { enr } of peers) reader.overlay.addPeer(enr);
  await world.clock.advance(1000);
  return reader;
}

test('of three holders one stops midway and one lies: the good content comes, and the trace shows both', async () => {
  const world = await createWorld();
  const [{ key, content }, other] = [world.blob(200_000), world.blob(200_000)];
  const quitter = await world.peer(uploading((stream) => stream.write(framed(content).subarray(0, 50_000))));
  const liar = await world.peer(uploading(sending(framed(other.content))));
  const honest = await world.peer(uploading(sending(framed(content))), far);
  const reader = await readerOf(world, [quitter, liar, honest]);

  const result = await world.run(reader.overlay.trace(key));
  expect(equalBytes(result.content, content)).toBe(true);
  expect([quitter, liar, honest].map(({ point }) => outcomes(result.trace).get(point))).toEqual([
    'utpTransferFailed',
    'invalidContent',
    'content',
  ]);
  expect([reader.overlay.storage.count, equalBytes(reader.overlay.getLocal(key), content)]).toEqual([
    1,
    true,
  ]);
});

test('a peer that sent invalid content is neither asked nor answered, for a time', async () => {
  const world = await createWorld();
  const liar = await world.peer({
    findContent: () => ({ type: 'content', form: 'inline', content: Buffer.of(1) }),
  });
  const reader = await readerOf(world, [liar]);
  const get = () => world.run(reader.overlay.get(world.blob(10).key));
  await expect(get()).rejects.toMatchObject({ code: 'invalid' });
  await expect(get()).rejects.toMatchObject({ code: 'unreachable' });
  expect([asked(liar), reader.overlay.addPeer(liar.enr)]).toEqual([1, false]);
  expect(await world.run(liar.talk(reader, Buffer.from('02040000000000', 'hex')))).toHaveLength(0);
  await world.clock.advance(SET_ASIDE_MS);
  expect(reader.overlay.addPeer(liar.enr)).toBe(true);
});

test('absent, unreachable and unverifiable are told apart', async () => {
  const world = await createWorld();
  const [first, second] = await world.joinedNodes(2);
  const { key } = world.blob(10);
  await expect(world.run(first.overlay.get(key))).rejects.toMatchObject({ code: 'not_found' });
  await second.portal.close();
  await expect(world.run(first.overlay.get(key))).rejects.toMatchObject({ code: 'unreachable' });
  const verifierFor = () => Promise.reject(new Error('no evidence'));
  const blind = await world.node({ definition: defineOverlay({ ...blobOptions, verifierFor }) });
  await expect(blind.overlay.get(key)).rejects.toMatchObject({
    code: 'unverifiable',
    message: 'no evidence',
  });
});

test('a holder that has gone silent is not mistaken for absence, though other peers answer', async () => {
  const world = await createWorld();
  const [reader, holder] = await world.joinedNodes(5);
  const { key, content } = world.blob(10);
  world.network.partition([holder.socket]);
  await holder.overlay.store(key, content);
  await expect(world.run(reader.overlay.get(key))).rejects.toMatchObject({
    code: 'unreachable',
    message: expect.stringContaining('did not answer'),
  });
});

test.each([
  ['unreachable', 1],
  ['not_found', 2],
])('with one dead referral, a miss is %s when %i others answered', async (code, answering) => {
  const world = await createWorld();
  const dead = await world.peer();
  await dead.discv5.close();
  const findContent = () => ({ type: 'content', form: 'closer', enrs: [dead.discv5.enr.bytes] });
  const guides = await Promise.all(Array.from({ length: answering }, () => world.peer({ findContent })));
  const reader = await readerOf(world, guides);
  await expect(world.run(reader.overlay.get(world.blob(10).key))).rejects.toMatchObject({ code });
});

test('a holder that no full reply has room to name is still found', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(100);
  const nodes = (enrs) => ({ type: 'nodes', total: 1, enrs });
  const holder = await world.peer({
    findContent: () => ({ type: 'content', form: 'inline', content }),
    findNodes: () => nodes([]),
  });
  const peers = [];
  while (peers.length < 7) {
    const peer = await world.peer({
      findContent: () => ({
        type: 'content',
        form: 'closer',
        enrs: peers.map(({ discv5 }) => discv5.enr.bytes),
      }),
      // Only once the lookup has begun, or the reader would meet the holder as it joins.
      findNodes: ({ distances }) =>
        nodes(
          asked(peer) && distances.includes(logDistance(peer.point ^ holder.point))
            ? [holder.discv5.enr.bytes]
            : [],
        ),
    });
    peers.push(peer);
  }
  expect(await world.run((await readerOf(world, peers)).overlay.get(key))).toEqual(content);
});

test('a holder too busy to upload is not mistaken for absence', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(5000);
  const holder = await world.node({ limits: { transfers: { uploads: { total: 1, perPeer: 1 } } } });
  await holder.overlay.store(key, content);
  const reader = await readerOf(world, [holder]);
  await world.run((await world.peer()).ask(holder, { type: 'findContent', key }));
  await expect(world.run(reader.overlay.get(key))).rejects.toMatchObject({ code: 'unreachable' });
  await world.clock.advance(6000);
  expect(await world.run(reader.overlay.get(key))).toHaveLength(5000);
});

test('a silent peer does not slow a lookup', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(100);
  const silent = await world.peer({ findContent: () => new Promise(() => {}) });
  const holder = await world.peer({ findContent: () => ({ type: 'content', form: 'inline', content }) });
  const enrs = [holder.discv5.enr.bytes];
  const guide = await world.peer({ findContent: () => ({ type: 'content', form: 'closer', enrs }) });
  const { trace } = await world.run((await readerOf(world, [silent, guide])).overlay.trace(key));
  expect(trace.steps.find(({ outcome }) => outcome === 'content')).toMatchObject({
    hop: 2,
    via: { point: guide.point },
  });
  expect(trace.durationMs).toBeLessThan(100);
});

test('a trickling holder gets a rival, and is waited for if alone', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(100_000);
  let [open, mostOpen] = [0, 0];
  const counted = (write) => async (stream) => {
    mostOpen = Math.max(mostOpen, ++open);
    await Promise.race([write(stream), stream.read(1)]).finally(() => open--);
  };
  const slow = await world.peer(
    uploading(
      counted(async (stream) => {
        for (let at = 0; at < 100_003; at += 4000) {
          await Promise.all([
            stream.write(framed(content).subarray(at, at + 4000)),
            sleep(world.clock, 1000),
          ]);
        }
        await stream.end();
      }),
    ),
  );
  const quick = await world.peer(uploading(counted(sending(framed(content)))), far);

  const both = await world.run((await readerOf(world, [slow, quick])).overlay.trace(key));
  expect([outcomes(both.trace).get(quick.point), mostOpen]).toEqual(['content', 2]);
  expect(both.trace.durationMs).toBeLessThan(4000);
  const alone = await world.run((await readerOf(world, [slow])).overlay.trace(key));
  expect(equalBytes(alone.content, content)).toBe(true);
});

test('a fetch whose SYN is ignored is tried again with a new request', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(5000);
  const real = uploading(sending(framed(content)));
  const holder = await world.peer({
    findContent: (...args) =>
      asked(holder) === 1 ? { type: 'content', form: 'utp', connectionId: 7 } : real.findContent(...args),
  });
  expect(await world.run((await readerOf(world, [holder])).overlay.get(key))).toHaveLength(5000);
  expect(asked(holder)).toBe(2);
});

test('concurrent callers share one lookup, and one that leaves does not end it', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(50_000);
  const holder = await world.peer(uploading(sending(framed(content))));
  const { overlay } = await readerOf(world, [holder]);
  const leaving = new AbortController();
  world.clock.after(15, () => leaving.abort(new Error('left')));
  const calls = [overlay.get(key, { signal: leaving.signal }), overlay.get(key), overlay.get(key)];
  const results = await world.run(Promise.allSettled(calls));
  expect(results.map(({ value, reason }) => value?.length ?? reason.message)).toEqual([
    'left',
    50_000,
    50_000,
  ]);
  expect(asked(holder)).toBe(1);
});

test("a length prefix over the overlay's limit is refused without waiting for the content", async () => {
  const world = await createWorld();
  const boaster = await world.peer(
    uploading((stream) => stream.write(Buffer.from(lengthPrefix(2 ** 32 - 1)))),
  );
  const { error, trace } = await world.run(
    (await readerOf(world, [boaster])).overlay.trace(world.blob(1).key),
  );
  expect(error).toMatchObject({ code: 'invalid', message: expect.stringContaining('limit of 4000000') });
  expect(trace.durationMs).toBeLessThan(100);
});

test("POKE offers found content to those on the path that lacked it, but not under a caller's own verifier", async () => {
  const world = await createWorld();
  const { key, content } = world.blob(3000);
  const holder = await world.peer(uploading(sending(framed(content))), far);
  const lacking = await world.node();
  const reader = await readerOf(world, [lacking, holder]);
  const held = () => [reader, lacking].map(({ overlay }) => overlay.getLocal(key) !== undefined);

  await world.run(reader.overlay.get(key, { verifier: { verify: () => true } }));
  await world.clock.advance(1000);
  expect(held()).toEqual([false, false]);
  await world.run(reader.overlay.get(key));
  await world.clock.advance(1000);
  expect(held()).toEqual([true, true]);
  await expect(reader.overlay.get(key, { verifier: { verify: () => false } })).rejects.toMatchObject({
    code: 'invalid',
  });
});

test('a hundred aborted lookups give back every slot and socket', async () => {
  const world = await createWorld();
  const limits = { transfers: { uploads: { total: 100, perPeer: 100 }, lookups: 100 } };
  const holder = await world.node({ limits });
  const items = Array.from({ length: 100 }, () => world.blob(30_000));
  for (const { key, content } of items) await holder.overlay.store(key, content);
  const reader = await readerOf(world, [holder], { limits });
  const getAll = (signal) =>
    world.run(Promise.allSettled(items.map(({ key }) => reader.overlay.get(key, { signal }))));

  for (const afterMs of [5, 25, 45]) {
    const controller = new AbortController();
    world.clock.after(afterMs, () => controller.abort());
    expect((await getAll(controller.signal)).filter(({ value }) => value)).toEqual([]);
    await world.clock.advance(200);
  }
  expect((await getAll()).filter(({ reason }) => reason)).toEqual([]);
  await Promise.all([holder.portal.close(), reader.portal.close()]);
  await world.clock.advance(200);
  expect(world.clock.pendingTimers).toBe(0);
});

test('1 MB crosses a 100 ms round trip in under 3 s, handshake included', async () => {
  const world = await createWorld({ latencyMs: 50 });
  const { key, content } = world.blob(1_000_000);
  const [holder, reader] = [await world.node(), await world.node()];
  await holder.overlay.store(key, content);
  reader.overlay.addPeer(holder.enr);
  const result = await world.run(reader.overlay.trace(key));
  expect(equalBytes(result.content, content)).toBe(true);
  expect(result.trace.durationMs).toBeLessThan(3000);
});

test('content that an offer brings while a lookup is finding its holder is not downloaded again', async () => {
  const world = await createWorld();
  const { key, content } = world.blob(5000);
  let downloads = 0;
  const holder = await world.peer(
    uploading((stream) => stream.write(framed(content)).then(() => stream.end().then(() => downloads++))),
    { host: { uplink: { latencyMs: 300 } } },
  );
  const [offerer, reader] = [await world.node(), await readerOf(world, [holder])];
  const getting = reader.overlay.trace(key);
  await world.run(offerer.overlay.offer(reader.enr, [{ key, content }]));
  const { content: found, trace } = await world.run(getting);
  await world.clock.advance(5000);
  expect([equalBytes(found, content), outcomes(trace).get(holder.point), downloads]).toEqual([
    true,
    'cancelled',
    0,
  ]);
});
