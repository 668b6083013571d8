import { expect, test } from 'vitest';
import { accountOf } from '../../src/api/relay.ts';
import { PUT_VALUE } from '../../src/relay/transport/messages.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { context, entryFor, failure, finalRoute, signerNamed } from './fixtures.ts';
import { alice, key, ours, startNode, startTransport, theirs } from './wire-peers.ts';

test('a write that waits for the Registry holds up no read, and is declined before its sender gives up', async () => {
  const clock = new VirtualClock(Date.now());
  let asked = 0;
  const list = async () => [entryFor(ours), entryFor(theirs)];
  const holder = await startNode({ clock, registry: { list, get: () => new Promise(() => asked++) } });
  const sender = await startNode({ clock, signer: theirs, registry: { list }, peers: [holder.multiaddr] });
  const writing = sender.putValue(holder.multiaddr, await finalRoute(alice, signerNamed('stranger')));
  await expect.poll(() => asked).toBe(1);

  // The clock stands still, so the write cannot end before this does.
  await expect(sender.resolve(accountOf(context, ours.publicKey))).rejects.toEqual(failure('not_found'));
  await clock.advance(5000);
  expect([await writing, sender.peers().length]).toEqual([false, 1]);
});

test("a write that a peer never answers times out alone, and leaves that peer's connection open", async () => {
  const clock = new VirtualClock();
  const answer = (request) => (request.value ? new Promise(() => {}) : request);
  const [client, server] = [await startTransport({ clock }), await startTransport({ seed: 3, answer })];
  const writing = client.ask(server.multiaddr, { type: PUT_VALUE, key, value: key });
  await expect.poll(() => server.traffic.requestsIn).toBe(1);
  expect(await client.ask(server.multiaddr)).toBe('ok');
  await clock.advance(10_000);
  expect([await writing, await client.ask(server.multiaddr)]).toEqual([
    expect.stringMatching(/no reply/),
    'ok',
  ]);
  expect(server.admitted).toHaveLength(1);
});

test('a refused write is sent once, and counts once against its sender', async () => {
  const holder = await startNode({ limits: { invalidPerMinute: 1 } });
  const sender = await startNode({ signer: theirs, peers: [holder.multiaddr] });
  const route = await finalRoute(alice, theirs, { revision: 1 });
  expect(await sender.putValue(holder.multiaddr, route)).toBe(true);
  const before = holder.status().traffic.requestsIn;
  await expect(sender.putValue(holder.multiaddr, { ...route, revision: 2 })).rejects.toEqual(
    failure('unreachable'),
  );
  expect(holder.status().traffic).toMatchObject({ requestsIn: before + 1, refused: 1 });
  expect(await sender.putValue(holder.multiaddr, route)).toBe(true);
});
