import { describe, expect, test } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { decodeEnr } from '../../src/discv5/enr.ts';
import { decodeMessage, encodeMessage } from '../../src/portal/wire/messages.ts';
import { encodePayload } from '../../src/portal/wire/ping-payloads.ts';
import { createWorld, framed, PROTOCOL, sending, uploading } from './world.ts';

const closer = { type: 'content', form: 'closer', enrs: [] };
const accept = (code, connectionId = 0) => ({ type: 'accept', connectionId, codes: Uint8Array.of(code) });

/** A node that knows one scripted peer, and can lose the next datagram that it sends to it. */
async function pair(world, script) {
  const [node, peer] = [await world.node(), await world.peer(script)];
  await world.run(node.overlay.ping(peer.enr));
  await world.clock.advance(100);
  function forceResend() {
    const stop = world.network.tap(({ from }) => {
      if (from.ip !== node.socket.address.ip) return undefined;
      stop();
      return 'drop';
    });
  }
  return { node, peer, forceResend };
}

/** What Nimbus says for 15 s after the reply that held a connection id was lost, and what it says then. */
function lockedOut(world, denial, answer) {
  let untilMs;
  return (...args) => {
    untilMs ??= world.clock.nowMs() + 15_000;
    return world.clock.nowMs() < untilMs ? denial : answer(...args);
  };
}

function accepting(received) {
  return (_, { from, utp }) => {
    const { connectionId, stream } = utp.listen(from);
    stream.read(10_000).then((bytes) => received.push(toHex(bytes)));
    return accept(0, connectionId);
  };
}

const countOf = (peer, type) => peer.heard.filter((request) => request.type === type).length;

describe('a peer that runs a resent request twice', () => {
  test('is asked again before its content is called absent', async () => {
    const world = await createWorld();
    const { key, content } = world.blob(5000);
    const findContent = lockedOut(world, closer, uploading(sending(framed(content))).findContent);
    const { node, forceResend } = await pair(world, { findContent });
    forceResend();
    expect(toHex(await world.run(node.overlay.get(key)))).toBe(toHex(content));
  });

  const pong = (clientInfo, radius) => ({
    ping: () => ({
      type: 'pong',
      enrSeq: 1n,
      ...encodePayload({ type: 0, clientInfo, radius, capabilities: [0] }),
    }),
  });
  test.each([
    ['is believed the second time', true, {}, 2],
    ['is believed at once if nothing was resent', false, {}, 1],
    ['is believed at once if the content is outside its radius', true, pong('nimbus/1', 0n), 1],
    ['is not a Waystone, which is believed at once', true, pong('waystone/9', 2n ** 256n - 1n), 1],
  ])('%s', async (_, resends, script, requests) => {
    const world = await createWorld();
    const { node, peer, forceResend } = await pair(world, { ...script, findContent: () => closer });
    if (resends) forceResend();
    await expect(world.run(node.overlay.get(world.blob(1).key))).rejects.toMatchObject({ code: 'not_found' });
    expect(countOf(peer, 'findContent')).toBe(requests);
  });

  test.each([
    ['is offered to again after code 5', true, 0],
    ['means its code 5 if nothing was resent', false, 5],
  ])('%s', async (_, resends, code) => {
    const world = await createWorld();
    const [item, received] = [world.blob(5000), []];
    const { node, peer, forceResend } = await pair(world, {
      offer: lockedOut(world, accept(5), accepting(received)),
    });
    if (resends) forceResend();
    expect(await world.run(node.overlay.offer(peer.enr, [item]))).toEqual([code]);
    await world.clock.advance(100);
    expect(received).toEqual(resends ? [toHex(framed(item.content))] : []);
  });
});

test('an offer whose connection fails is made once more, and no more', async () => {
  const world = await createWorld();
  const [item, received] = [world.blob(5000), []];
  const answers = [() => accept(0, 7), accepting(received)];
  const { node, peer } = await pair(world, {
    offer: (...args) => answers.shift()?.(...args) ?? accept(0, 9),
  });
  expect(await world.run(node.overlay.offer(peer.enr, [item]))).toEqual([0]);
  await expect(world.run(node.overlay.offer(peer.enr, [item]))).rejects.toMatchObject({
    code: 'unreachable',
  });
  expect([received, countOf(peer, 'offer')]).toEqual([[toHex(framed(item.content))], 4]);
});

test('a request that a handshake carries does not count as resent, and one sent after silence does', async () => {
  const world = await createWorld({ latencyMs: 200 });
  const [asker, peer] = [await world.peer(), await world.peer({ findContent: () => closer })];
  const request = encodeMessage({ type: 'findContent', key: new Uint8Array(32) });
  let repeats = 0;
  const talk = () =>
    asker.discv5.talk(asker.discv5.contactOf(peer.discv5.enr), PROTOCOL, request, {
      onRepeat: () => repeats++,
    });
  expect([decodeMessage(await world.run(talk())).form, repeats]).toEqual(['closer', 0]);
  const stop = world.network.tap(() => 'drop');
  const answered = talk();
  stop();
  await world.run(answered);
  expect(repeats).toBe(1);
});

test('replies name local peers to a local asker, and never to a public one', async () => {
  const world = await createWorld();
  const at = (ip) => ({ host: { at: { ip, port: 9009 } } });
  const node = await world.node(at('11.0.0.1'));
  const ips = ['10.1.1.1', '12.0.0.1', '127.0.0.1'];
  for (const ip of ips) node.overlay.addPeer((await world.peer({}, at(ip))).enr);
  const distances = Array.from({ length: 32 }, (_, index) => 225 + index);
  for (const request of [
    { type: 'findNodes', distances },
    { type: 'findContent', key: new Uint8Array(32) },
  ]) {
    const namedTo = async (ip) => {
      const asker = await world.peer({}, at(ip));
      const { enrs } = await world.run(asker.ask(node, request));
      await asker.discv5.close();
      const named = enrs.map((bytes) => decodeEnr(bytes).udp4.ip);
      return ips.filter((known) => named.includes(known));
    };
    expect(await namedTo('13.0.0.1')).toEqual(['12.0.0.1']);
    expect(await namedTo('10.2.2.2')).toEqual(['10.1.1.1', '12.0.0.1']);
  }
});
