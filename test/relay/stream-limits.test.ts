import { once } from 'node:events';
import { connect } from 'node:net';
import { multiaddr } from '@multiformats/multiaddr';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fromHex } from '../../src/base/bytes.ts';
import { GET_VALUE, PROTOCOL, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { failure } from './fixtures.ts';
import {
  exchange,
  framed,
  get,
  key,
  startPeer,
  startPeerBelowYamux,
  startTransport,
  until,
} from './wire-peers.ts';

const put = framed({ type: PUT_VALUE, key, value: Buffer.alloc(10) });
const ping = framed({ type: 5, key });
/** The start of a frame of 1 MiB. */
const halfFrame = fromHex('80804000');
const open = (peer, server) => peer.dialProtocol(multiaddr(server.multiaddr), PROTOCOL);

async function start(options) {
  const clock = new VirtualClock();
  return { clock, server: await startTransport({ clock, ...options }), peer: await startPeer() };
}

async function flood(peer, server, request, count) {
  const { replies, status } = await exchange(peer, server, ...Array(count).fill(request));
  return [replies.length, status];
}

describe('rates', () => {
  test('a peer past its rate loses the stream, for PUTs sooner, and others are unaffected', async () => {
    const { clock, server, peer } = await start({ limits: { requestsPerSecond: 20, putsPerSecond: 5 } });
    expect(await flood(peer, server, put, 50)).toEqual([10, 'reset']);
    expect(await flood(peer, server, get, 50)).toEqual([30, 'reset']);
    expect(await (await startTransport({ seed: 3 })).ask(server.multiaddr)).toBe('ok');
    await clock.advance(1000);
    expect(await flood(peer, server, put, 5)).toEqual([5, 'closed']);
    expect(server.traffic.refused).toBe(2);
  });

  test('Infinity lifts the rates on both sides', async () => {
    const options = {
      clock: new VirtualClock(),
      limits: { requestsPerSecond: Infinity, putsPerSecond: Infinity },
    };
    const [client, server] = [await startTransport(options), await startTransport({ ...options, seed: 3 })];
    const write = () => client.ask(server.multiaddr, { type: PUT_VALUE, key, value: key });
    expect(new Set(await Promise.all(Array.from({ length: 1200 }, write)))).toEqual(new Set(['ok']));
  });

  test('a peer is set aside only past 100 invalid requests in a minute, and only for a time', async () => {
    const { clock, server, peer } = await start();
    for (const _ of [1, 2]) {
      await clock.advance(60_000);
      for (let count = 0; count < 100; count++) await exchange(peer, server, ping);
      expect(await flood(peer, server, get, 1)).toEqual([1, 'closed']);
    }
    await exchange(peer, server, ping);
    await until(() => peer.getConnections().length === 0);
    await expect(open(peer, server)).rejects.toThrow();
    expect(await server.ask(peer.address)).toMatch(/set aside/);
    await until(() => peer.getConnections().length === 0);
    await clock.advance(300_000);
    expect(await flood(peer, server, get, 1)).toEqual([1, 'closed']);
  });

  test.each([{ putsPerSecond: 0 }, { stallMs: Infinity }, { connections: '5' }, { puts: 5 }])(
    '%o is refused',
    (limits) => expect(startTransport({ limits })).rejects.toEqual(failure('misuse', /^limits\./)),
  );
});

describe('memory', () => {
  async function sendHalfFrames(peer, server, count) {
    const bytesIn = server.traffic.bytesIn + count * halfFrame.length;
    for (let sent = 0; sent < count; sent++) (await open(peer, server)).send(halfFrame);
    await until(() => server.traffic.bytesIn === bytesIn);
  }

  test.each([
    ['their peer', {}, 4],
    ['the total', { bytesInTotal: 2 << 20 }, 2],
  ])('half frames count against %s, and are dropped when they stall', async (_, limits, kept) => {
    const { clock, server, peer } = await start({ limits });
    await sendHalfFrames(peer, server, 10);
    await clock.advance(29_999);
    expect(server.traffic.refused).toBe(10 - kept);
    await clock.advance(1);
    expect(server.traffic.refused).toBe(10);
    await sendHalfFrames(peer, server, kept);
    expect(server.traffic.refused).toBe(10);
  });

  test('a peer that has used up its share leaves room for others', async () => {
    const { server, peer } = await start();
    await sendHalfFrames(peer, server, 10);
    expect(await (await startTransport({ seed: 3 })).ask(server.multiaddr)).toBe('ok');
  });

  test('an idle stream is kept', async () => {
    const { clock, server, peer } = await start();
    const stream = await open(peer, server);
    for (const _ of [1, 2]) {
      stream.send(get);
      await once(stream, 'message');
      await clock.advance(100_000);
    }
    expect(server.traffic.refused).toBe(0);
  });

  test('unanswered requests are capped before work on them starts', async () => {
    let started = 0;
    const { server, peer } = await start({ answer: () => new Promise(() => started++) });
    expect(await flood(peer, server, get, 3000)).toEqual([0, 'reset']);
    expect(started).toBeLessThanOrEqual(1024);
  });

  test('work on a request counts against its sender until it ends, though the stream was reset', async () => {
    const unfinished = [];
    const answer = (request) => new Promise((resolve) => unfinished.push(() => resolve(request)));
    const { server, peer } = await start({ answer, limits: { bytesPerPeer: 100_000 } });
    async function sendAndReset() {
      const seen = () => unfinished.length + server.traffic.refused;
      const [stream, before] = [await open(peer, server), seen()];
      stream.send(framed({ type: PUT_VALUE, key, value: Buffer.alloc(40_000) }));
      await until(() => seen() > before);
      stream.abort(new Error('reset'));
    }
    for (let count = 0; count < 6; count++) await sendAndReset();
    expect(unfinished).toHaveLength(2);
    for (const finish of unfinished) finish();
    await sendAndReset();
    expect(unfinished).toHaveLength(3);
  });

  test.each([
    ['at its limit', 200, 0],
    ['when it stalls', 30, 30_000],
  ])('a peer that never reads its replies loses the stream %s', async (_, count, waitMs) => {
    const value = Buffer.alloc(32 << 10);
    const { clock, server, peer } = await start({ answer: () => ({ type: GET_VALUE, key, value }) });
    const stream = await open(peer, server);
    stream.pause();
    for (let sent = 1; sent <= count && server.traffic.refused === 0; sent++) {
      stream.send(get);
      await until(() => server.traffic.requestsIn === sent);
    }
    await clock.advance(waitMs);
    expect(server.traffic.refused).toBe(1);
    expect(server.traffic.bytesOut).toBeLessThan(4.5 * 2 ** 20);
  });

  test('a Yamux frame longer than the window ends the connection at its header', async () => {
    const peer = await startPeerBelowYamux();
    const server = await startTransport();
    const large = framed({ type: PUT_VALUE, key, value: Buffer.alloc(900_000, 0xff) });
    expect(await flood(peer, server, large, 1)).toEqual([1, 'closed']);
    peer.encrypted.send(fromHex('00000000000000017fffffff'));
    await until(() => server.traffic.connections === 0);
  });
});

describe('connections', () => {
  test.each(['connections', 'handshakesPerSecond'])('one more than %s is refused', async (name) => {
    const server = await startTransport({ limits: { [name]: 2 } });
    const clients = await Promise.all([3, 4, 5].map((seed) => startTransport({ seed })));
    const results = [];
    if (name === 'connections')
      for (const client of clients) results.push(await client.ask(server.multiaddr));
    else results.push(...(await Promise.all(clients.map((client) => client.ask(server.multiaddr)))));
    expect(results.sort()).toEqual(['ok', 'ok', expect.stringMatching(/^unreachable/)]);
  });

  test('libp2p remembers no Peer ID that it has met, since anyone can make more of them', async () => {
    const [peer, server] = [await startPeer(), await startTransport()];
    expect(await flood(peer, server, get, 1)).toEqual([1, 'closed']);
    expect(await peer.peerStore.all()).toEqual([]);
  });

  test('handshakes in progress are capped', async () => {
    const [server, client] = [
      await startTransport({ limits: { handshakes: 1 } }),
      await startTransport({ seed: 3 }),
    ];
    const silent = connect(server.port, '127.0.0.1').on('error', () => {});
    onTestFinished(() => silent.destroy());
    await once(silent, 'connect');
    expect(await client.ask(server.multiaddr)).toMatch(/^unreachable/);
    expect(server.admitted).toEqual([]);
  });
});
