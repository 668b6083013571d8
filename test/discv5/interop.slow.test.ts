import { Discv5 as Chainsafe } from '@chainsafe/discv5';
import { ENR, SignableENR } from '@chainsafe/enr';
import { privateKeyFromRaw } from '@libp2p/crypto/keys';
import { multiaddr } from '@multiformats/multiaddr';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { formatEnr, parseEnr } from '../../src/discv5/enr.ts';
import { generatePrivateKey } from '../../src/discv5/identity.ts';
import { createDiscv5, MAX_TALK_RESPONSE_BYTES, maxTalkRequestBytes } from '../../src/discv5/node.ts';
import { bindUdp } from '../../src/discv5/socket.ts';
import { ECHO, text, times } from './harness.ts';

const LOOPBACK = { ip: '127.0.0.1', port: 0 };
const runtime = runtimeFrom();
const theirEnr = ({ enr }) => ENR.decodeTxt(formatEnr(enr));

async function ours(options) {
  const privateKey = generatePrivateKey(runtime.random);
  const node = await createDiscv5({
    privateKey,
    socket: await bindUdp(LOOPBACK),
    runtime,
    fields: {},
    ...options,
  });
  node.handle(ECHO, (_from, request) => request);
  onTestFinished(() => node.close());
  return node;
}

async function theirs() {
  const key = generatePrivateKey(runtime.random);
  const node = Chainsafe.create({
    enr: SignableENR.createV4(key),
    privateKey: privateKeyFromRaw(key),
    bindAddrs: { ip4: multiaddr('/ip4/127.0.0.1/udp/0') },
    config: { requestTimeout: 10_000 },
  });
  await node.start();
  onTestFinished(() => node.stop());
  Object.assign(node.enr, { ip: '127.0.0.1', udp: node.sessionService.transport.ip4.socket.address().port });
  node.on('talkReqReceived', (from, _enr, { id, request }) => node.sendTalkResp(from, id, request));
  return Object.assign(node, { record: () => parseEnr(node.enr.encodeTxt()) });
}

describe('with @chainsafe/discv5 on loopback', () => {
  test('we open the session, and ping, find nodes and talk', async () => {
    const [us, them, others] = [await ours(), await theirs(), await Promise.all(times(10, () => ours()))];
    const contact = us.contactOf(them.record());
    expect(await us.ping(contact)).toEqual({ enrSeq: them.enr.seq, observed: us.enr.udp4 });
    expect(await us.findNodes(contact, [0])).toEqual([them.record()]);

    for (const other of others) them.addEnr(theirEnr(other));
    const found = await us.findNodes(
      contact,
      times(32, (n) => 225 + n),
    );
    expect(found).toEqual(expect.arrayContaining(others.map(({ enr }) => enr)));
    const responses = await Promise.all(times(30, (n) => us.talk(contact, ECHO, Buffer.from(`${n}`))));
    expect(responses.map(text)).toEqual(times(30, String));
  });

  test('they open the session, and ping, find nodes and talk', async () => {
    const [us, them, others] = [await ours(), await theirs(), await Promise.all(times(12, () => ours()))];
    for (const other of others) await us.ping(us.contactOf(other.enr));
    us.handle(Buffer.from('full'), () => Buffer.alloc(MAX_TALK_RESPONSE_BYTES));

    expect(await them.sendPing(theirEnr(us))).toMatchObject({ enrSeq: 1n, addr: { port: them.enr.udp } });
    const found = await them.sendFindNode(
      theirEnr(us),
      times(32, (n) => 225 + n),
    );
    expect(found.map((enr) => enr.encodeTxt()).sort()).toEqual(
      others.map(({ enr }) => formatEnr(enr)).sort(),
    );
    expect(text(await them.sendTalkReq(theirEnr(us), Buffer.from('hello'), 'echo'))).toBe('hello');
    expect(await them.sendTalkReq(theirEnr(us), Buffer.of(), 'full')).toHaveLength(MAX_TALK_RESPONSE_BYTES);
    expect(await them.sendTalkReq(theirEnr(us), Buffer.of(), 'unknown')).toHaveLength(0);
    expect(us.table.get(them.record().point)).toBeDefined();
  });

  test('a first message too large for a handshake arrives', async () => {
    const [us, them] = [await ours(), await theirs()];
    const largest = runtime.random.bytes(maxTalkRequestBytes(ECHO.length));
    expect(await us.talk(us.contactOf(them.record()), ECHO, largest)).toEqual(largest);
  });

  test('requests in flight survive their dropping the session, though they challenge each one anew', async () => {
    const [us, them] = [await ours(), await theirs()];
    const contact = us.contactOf(them.record());
    await us.ping(contact);
    them.sessionService.sessions.clear();
    const responses = await Promise.all(times(10, (n) => us.talk(contact, ECHO, Buffer.from(`${n}`))));
    expect(responses.map(text)).toEqual(times(10, String));
  });

  test('their request survives our dropping the session', async () => {
    const [us, them, other] = [await ours({ limits: { sessions: 1 } }), await theirs(), await ours()];
    await them.sendTalkReq(theirEnr(us), Buffer.of(1), 'echo');
    await us.ping(us.contactOf(other.enr));
    expect(text(await them.sendTalkReq(theirEnr(us), Buffer.from('again'), 'echo'))).toBe('again');
  });

  test('they get our newer record in the handshake, despite the byte order of their challenge', async () => {
    const [us, them] = [await ours(), await theirs()];
    them.addEnr(theirEnr(us));
    us.setAdvertised({ ip: '127.0.0.1', port: 30_303 }, 'tcp');
    const established = new Promise((resolve) =>
      them.sessionService.once('established', (_from, enr) => resolve(enr)),
    );
    await us.talk(us.contactOf(them.record()), ECHO, Buffer.of(1));
    expect(await established).toMatchObject({ seq: 2n, tcp: 30_303 });
  });
});
