import { once } from 'node:events';
import { connect } from 'node:net';
import { multiaddr } from '@multiformats/multiaddr';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FairQuota } from '../../src/base/async/fair-quota.ts';
import { PROTOCOL } from '../../src/relay/transport/messages.ts';
import { createWorld, lengthPrefix } from '../portal/world.ts';
import { startPeer, startTransport, until } from '../relay/wire-peers.ts';

describe('a full quota', () => {
  function filled(names, mayEnd = () => true) {
    const quota = new FairQuota({ total: names.length, perPeer: 1 });
    const ended = [];
    const take = (name) =>
      quota.tryTake({ key: name, group: name[0] }, 1, () => mayEnd(name) && ended.push(name) > 0);
    return { take, ended, releases: names.map(take) };
  }

  test('takes the newest share of the heaviest group, until shares are even', () => {
    const { take, ended } = filled(['a1', 'a2', 'a3', 'a4', 'a5', 'b1']);
    expect(['a6', 'c1', 'c2', 'c3', 'b2'].map((name) => take(name) !== undefined)).toEqual([
      false,
      true,
      true,
      false,
      false,
    ]);
    expect(ended).toEqual(['a5', 'a4']);
  });

  test('passes over work that cannot be ended, and counts a displaced share out only once', () => {
    const { take, ended, releases } = filled(['a1', 'a2'], (name) => name === 'a1');
    expect(take('b1')).toBeDefined();
    expect(ended).toEqual(['a1']);
    releases[0]();
    expect(take('c1')).toBeUndefined();
  });
});

describe('a Portal newcomer is served', () => {
  /** Two identities in one subnet. */
  const hogsIn = (world) =>
    Promise.all(['8.0.0.1', '8.0.0.2'].map((ip) => world.peer({}, { host: { at: { ip, port: 1 } } })));
  async function start(transfers) {
    const world = await createWorld();
    const node = await world.node({ limits: { transfers } });
    const held = world.blob(5000);
    await world.run(node.overlay.store(held.key, held.content));
    return { world, node, held, hogs: await hogsIn(world), honest: (await world.node()).overlay };
  }

  test('while offers that never connect hold every slot', async () => {
    const { world, node, hogs, honest } = await start({ offersIn: { total: 2, perPeer: 1 } });
    for (const hog of hogs)
      expect((await world.run(hog.offer(node, [world.blob(9).key]))).codes).toEqual([0]);
    expect(await world.run(honest.offer(node.enr, [world.blob(5000)]))).toEqual([0]);
  });

  test('while downloads that never connect hold every slot', async () => {
    const { world, node, held, hogs, honest } = await start({ uploads: { total: 2, perPeer: 1 } });
    for (const hog of hogs)
      expect((await world.run(hog.ask(node, { type: 'findContent', key: held.key }))).form).toBe('utp');
    expect(held.content.equals((await world.run(honest.findContent(node.enr, held.key))).content)).toBe(true);
  });

  test('at once while stalled streams hold all the memory', async () => {
    const { world, node, held, hogs, honest } = await start({ bytesForPeers: { total: 2e6, perPeer: 1e6 } });
    for (const hog of hogs) {
      const { connect } = await world.run(hog.offer(node, [world.blob(9).key]));
      await world.run(connect().write(Buffer.from(lengthPrefix(1e6))));
    }
    await world.clock.advance(100);
    const { content } = await world.clock.run(honest.findContent(node.enr, held.key), 1000);
    expect(held.content.equals(content)).toBe(true);
  });
});

describe('a relay serves a newcomer', () => {
  test('while another address stalls in every handshake', async () => {
    const server = await startTransport({ limits: { handshakes: 2 } });
    for (const _ of [1, 2]) {
      const socket = connect({ host: '127.0.0.1', port: server.port, localAddress: '127.0.0.2' }).on(
        'error',
        () => {},
      );
      onTestFinished(() => void socket.destroy());
      socket.write('\x13/multistream/1.0.0\n');
      await once(socket, 'data');
    }
    expect(await (await startTransport({ seed: 3 })).ask(server.multiaddr)).toBe('ok');
  });

  test('while half frames hold all the memory', async () => {
    const server = await startTransport({ limits: { bytesInTotal: 1 << 20 } });
    const stream = await (await startPeer()).dialProtocol(multiaddr(server.multiaddr), PROTOCOL);
    stream.send(Buffer.from('80804000', 'hex'));
    await until(() => server.traffic.bytesIn === 4);
    expect(await (await startTransport({ seed: 3 })).ask(server.multiaddr)).toBe('ok');
    expect(server.traffic.refused).toBe(1);
  });
});
