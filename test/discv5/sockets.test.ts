import { networkInterfaces } from 'node:os';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bindUdp } from '../../src/discv5/socket.ts';
import { text, world } from './harness.ts';

const hasIpv6 = Object.values(networkInterfaces()).some((list) =>
  list.some(({ address }) => address === '::1'),
);
const next = (socket) =>
  new Promise((resolve) => socket.onDatagram((bytes, from) => resolve([text(bytes), from])));

async function bound(ip) {
  const socket = await bindUdp({ ip, port: 0 });
  onTestFinished(() => socket.close());
  return socket;
}

describe('a UDP socket', () => {
  test('it carries a datagram, and what cannot be sent is only lost', async () => {
    const [a, b] = [await bound('127.0.0.1'), await bound('127.0.0.1')];
    a.send(Buffer.from('lost'), { ip: '127.0.0.1', port: 0 });
    a.send(Buffer.from('lost'), { ip: '::1', port: b.address.port });
    a.send(Buffer.from('hello'), b.address);
    expect(await next(b)).toEqual(['hello', a.address]);
    await Promise.all([a.close(), a.close()]);
    expect(() => a.send(Buffer.from('lost'), b.address)).not.toThrow();
  });

  test('a taken port, or a name for an address, is refused with advice', async () => {
    const { address } = await bound('127.0.0.1');
    await expect(bindUdp(address)).rejects.toMatchObject({
      code: 'misuse',
      message: expect.stringContaining('port 0'),
    });
    await expect(bindUdp({ ip: 'localhost', port: 0 })).rejects.toMatchObject({ code: 'misuse' });
  });

  test.skipIf(!hasIpv6)('on :: it speaks both families, and shows IPv4 peers as IPv4', async () => {
    const both = await bound('::');
    for (const ip of ['127.0.0.1', '::1']) {
      const peer = await bound(ip);
      peer.send(Buffer.from('there'), { ip, port: both.address.port });
      expect(await next(both)).toEqual(['there', peer.address]);
      both.send(Buffer.from('back'), peer.address);
      expect(await next(peer)).toEqual(['back', { ip, port: both.address.port }]);
    }
  });
});

describe('the in-memory network', () => {
  function hosts(optionsOfA, optionsOfB) {
    const { network, clock } = world();
    const [a, b, heard] = [network.bind(optionsOfA), network.bind(optionsOfB), []];
    b.onDatagram((_, from) => heard.push({ from, atMs: clock.nowMs() }));
    const send = () => {
      a.send(Buffer.of(1), b.address);
      return clock.advance(100);
    };
    return { network, a, b, heard, send };
  }

  test("a datagram crosses the sender's uplink and the receiver's downlink", async () => {
    const { a, heard, send } = hosts({ uplink: { latencyMs: 30 } }, { downlink: { latencyMs: 5 } });
    await send();
    expect(heard).toEqual([{ from: a.address, atMs: 35 }]);
  });

  test('nothing crosses a partition, or reaches a closed host', async () => {
    const { network, b, heard, send } = hosts();
    const heal = network.partition([b]);
    await send();
    heal();
    await send();
    await b.close();
    await send();
    expect(heard.map(({ atMs }) => atMs)).toEqual([110]);
  });

  test('a host that moves is seen at its new address, which must be free', async () => {
    const { a, b, heard, send } = hosts();
    expect(() => a.moveTo(b.address)).toThrow(expect.objectContaining({ code: 'misuse' }));
    a.moveTo({ ip: '10.9.9.9', port: 7 });
    await send();
    expect(heard[0].from).toEqual({ ip: '10.9.9.9', port: 7 });
  });
});
