import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { signRoute } from '../../src/api/relay.ts';
import { parseTcpAddress } from '../../src/relay/objects/endpoints.ts';
import { GET_VALUE, PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { decodePeer, mayResolveTo, referredBy, relayPeer } from '../../src/relay/transport/peer.ts';
import { createRelayTestNetwork } from '../../src/testing/relay/network.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { signerNamed } from './fixtures.ts';
import { framed, key, scripted, startTransport, until } from './wire-peers.ts';

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, at) => make(at)));
const write = { type: PUT_VALUE, key, value: Buffer.alloc(600) };

describe('sending', () => {
  test('64 requests are in flight at once, and both sides count them', async () => {
    const held = [];
    const server = await startTransport({
      seed: 3,
      answer: (request) =>
        server.traffic.requestsIn > 1 ? new Promise((resolve) => held.push(() => resolve(request))) : request,
    });
    const client = await startTransport();
    await client.ask(server.multiaddr, write);
    const results = times(64, () => client.ask(server.multiaddr, write));
    await until(() => held.length === 64);
    for (const release of held.reverse()) release();
    expect(await results).toEqual(Array(64).fill('ok'));
    const bytes = 65 * framed(write).length;
    const both = { refused: 0, bytesIn: bytes, bytesOut: bytes, connections: 1 };
    expect(client.traffic).toEqual({ ...both, requestsIn: 0, requestsOut: 65 });
    expect(server.traffic).toEqual({ ...both, requestsIn: 65, requestsOut: 0 });
    client.disconnect(server.peerId);
    await until(() => server.traffic.connections + client.traffic.connections === 0);
  });

  test('the Yamux window reopens for messages of any size, far past its first 256 KiB', async () => {
    const [client, server] = [await startTransport(), await startTransport({ seed: 3 })];
    for (const kib of [1, 100, 27, 1, 127, 128, 129, 255, 256, 700, 1]) {
      expect(await client.ask(server.multiaddr, { ...write, value: Buffer.alloc(kib << 10) })).toBe('ok');
    }
    expect(client.traffic.requestsOut).toBe(11);
  });

  test('a peer that closes after one reply is soon sent one request for each stream', async () => {
    const peer = await scripted((request, stream) => {
      stream.send(framed(request));
      stream.close().catch(() => {});
    });
    const client = await startTransport();
    expect(await times(40, () => client.ask(peer.address))).toEqual(Array(40).fill('ok'));
    expect(peer.streams).toBe(40);
    // Only the first two streams may have been sent more than they would answer.
    expect(client.traffic.requestsOut).toBeLessThanOrEqual(40 + 39 + 38);
    const before = client.traffic.requestsOut;
    await times(10, () => client.ask(peer.address));
    expect(client.traffic.requestsOut - before).toBe(10);
  });

  test('64 concurrent publishes all reach every other relay', async () => {
    const { nodes, close } = await createRelayTestNetwork({ size: 4 });
    onTestFinished(close);
    const publish = async (at) =>
      nodes[0].publish(await signRoute({ ...nodes[0], signer: signerNamed(`user ${at}`) }));
    const writes = await times(64, async (at) => (await publish(at)).allWrites());
    expect(writes.flat().map(({ outcome }) => outcome)).toEqual(Array(64 * 3).fill('stored'));
  });

  test('2,500 writes at once are paced below the default limits, and a read overtakes them', async () => {
    const clock = new VirtualClock();
    const [client, server] = [await startTransport({ clock }), await startTransport({ seed: 3, clock })];
    let stored = 0;
    const results = times(2500, () => client.ask(server.multiaddr, write).finally(() => stored++));
    await until(() => stored === 500);
    expect([await client.ask(server.multiaddr), stored]).toEqual(['ok', 500]);
    while (stored < 2500) {
      await clock.advance(100);
      await until(() => stored === client.traffic.requestsOut - 1);
    }
    expect(new Set(await results)).toEqual(new Set(['ok']));
    expect(server.traffic).toMatchObject({ requestsIn: 2501, refused: 0 });
  });
});

describe('backoff', () => {
  test('streams that keep failing are opened ever more slowly, until a reply comes', async () => {
    let isWorking = false;
    const peer = await scripted((request, stream) =>
      isWorking ? stream.send(framed(request)) : stream.abort(new Error('refused')),
    );
    const clock = new VirtualClock();
    const client = await startTransport({ clock });
    expect(await client.ask(peer.address)).toMatch(/without a reply/);
    for (const waitMs of [100, 200, 400]) {
      const result = client.ask(peer.address);
      await clock.advance(waitMs - 1);
      expect(peer.getConnections()[0].streams).toEqual([]);
      await clock.advance(1);
      expect(await result).toMatch(/without a reply/);
    }
    isWorking = true;
    const result = client.ask(peer.address);
    await clock.advance(801);
    expect(await result).toBe('ok');
    client.resetStream(peer.peerId.toString(), GET_VALUE);
    expect([await client.ask(peer.address), peer.streams]).toEqual(['ok', 6]);
  });

  test.each([
    ['resets', (stream) => stream.abort(new Error('too many'))],
    ['closes', (stream) => stream.close().catch(() => {})],
  ])('a read is sent again only after a pause, when a peer %s the stream as a rate limit', async (_, end) => {
    let requests = 0;
    const peer = await scripted((request, stream) =>
      ++requests === 3 ? end(stream) : stream.send(framed(request)),
    );
    const clock = new VirtualClock();
    const client = await startTransport({ clock });
    for (const _ of [1, 2]) expect(await client.ask(peer.address)).toBe('ok');
    const result = client.ask(peer.address);
    await until(() => requests === 3 && peer.getConnections()[0].streams.length === 0);
    // A round trip on the stream for writes, in which a read that was sent again would arrive too.
    await client.ask(peer.address, write);
    await clock.advance(99);
    expect(requests).toBe(4);
    await clock.advance(1);
    expect([await result, requests]).toEqual(['ok', 5]);
  });

  test('requests do not queue for ever behind a peer that refuses them all', async () => {
    const peer = await scripted((_, stream) => stream.abort(new Error('refused')));
    const clock = new VirtualClock();
    const client = await startTransport({ clock });
    let settled = 0;
    const results = times(100, () => client.ask(peer.address).finally(() => settled++));
    await until(() => settled >= 1);
    for (let waitMs = 100, before = settled; settled < 100; waitMs *= 2, before = settled) {
      await clock.advance(waitMs);
      await until(() => settled > before);
    }
    expect((await results).at(-1)).toMatch(/keep failing/);
    expect(peer.streams).toBe(7);
  });

  async function failedThrice() {
    const clock = new VirtualClock();
    const [client, gone] = [await startTransport({ clock }), await startTransport({ seed: 3 })];
    await gone.close();
    for (let round = 0; round < 3; round++) {
      expect(await times(5, () => client.ask(gone.multiaddr))).toEqual(
        Array(5).fill(expect.stringMatching(/ECONNREFUSED/)),
      );
    }
    expect(await client.ask(gone.multiaddr)).toMatch(/^unreachable.*backing off for 100 ms/);
    return {
      clock,
      client,
      gone,
      restart: () => startTransport({ seed: 3, address: `/ip4/127.0.0.1/tcp/${gone.port}` }),
    };
  }

  test('failed dials back off, and a peer that comes back is reached after the wait', async () => {
    const { clock, client, gone, restart } = await failedThrice();
    await restart();
    await clock.advance(100);
    expect(await client.ask(gone.multiaddr)).toBe('ok');
  });

  test('a peer that dials us is usable at once, and may be dialled again', async () => {
    const { client, gone, restart } = await failedThrice();
    await (await restart()).ask(client.multiaddr);
    client.disconnect(gone.peerId);
    expect(await client.ask(gone.multiaddr)).toBe('ok');
  });

  test('an address that stalls does not hold back another of the same peer', async () => {
    const sockets = [];
    const stalling = createServer((socket) => sockets.push(socket.on('error', () => {})));
    await once(stalling.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void stalling.close());
    const [client, server] = [await startTransport(), await startTransport({ seed: 3 })];
    const falsely = client.ask(`/ip4/127.0.0.1/tcp/${stalling.address().port}/p2p/${server.peerId}`);
    await until(() => sockets.length === 1);
    expect(await client.ask(server.multiaddr)).toBe('ok');
    sockets[0].destroy();
    // A merged dial would have ended well for both, once the first address had timed out.
    expect(await falsely).toMatch(/^unreachable/);
  });

  test('a dead address does not hold back another of the same peer', async () => {
    const { client } = await failedThrice();
    expect(await client.ask((await startTransport({ seed: 3 })).multiaddr)).toBe('ok');
  });
});

describe('names in referrals', () => {
  const PUBLIC_REFERRER = '93.184.216.34';
  const named = (server, name) =>
    decodePeer(relayPeer(server.peerId, [parseTcpAddress(`/dns4/${name}/tcp/${server.port}`)]).encoded);

  test('a name leads to loopback only if a loopback peer or the user gave it', async () => {
    const asked = [];
    const resolveName = async (name) => asked.push(name) && ['127.0.0.1'];
    const [client, server] = [await startTransport({ resolveName }), await startTransport({ seed: 3 })];
    const peer = named(server, 'relay.test');
    for (const heard of [referredBy(PUBLIC_REFERRER, peer), referredBy('10.0.0.1', peer), peer]) {
      expect(await client.ask(heard)).toMatch(/no address .* that we may dial/);
    }
    expect(server.admitted).toEqual([]);

    expect(await client.ask(referredBy('127.0.0.1', peer))).toBe('ok');
    client.disconnect(server.peerId);
    expect(await client.ask(`/dns/relay.test/tcp/${server.port}/p2p/${server.peerId}`)).toBe('ok');
    // One resolution for each dial, and the connection is to its answer.
    expect(asked).toHaveLength(5);
    expect(client.admitted.map(({ ip }) => ip)).toEqual(['127.0.0.1', '127.0.0.1']);
  });

  test.each(['localhost', '2130706433', '127.1'])(
    "the system's resolver does not turn %s into a dial",
    async (name) => {
      const [client, server] = [await startTransport(), await startTransport({ seed: 3 })];
      expect(
        await client.ask(referredBy(PUBLIC_REFERRER, named(server, name)), { type: GET_VALUE, key }),
      ).toMatch(/may dial/);
      expect(server.admitted).toEqual([]);
    },
  );

  test("a public peer's name may resolve only to public addresses", () => {
    const ips = [
      '10.0.0.1',
      '192.168.1.1',
      '169.254.0.1',
      '::1',
      '::ffff:127.0.0.1',
      'fd00::1',
      '0.0.0.0',
      PUBLIC_REFERRER,
    ];
    const name = { ...parseTcpAddress('/dns/relay.test/tcp/1'), reach: 'public' };
    expect(ips.filter((ip) => mayResolveTo(name, ip))).toEqual([PUBLIC_REFERRER]);
  });
});
