import { describe, expect, test } from 'vitest';
import { sleep } from '../../src/base/clock.ts';
import { ECHO, publicAt, times, world } from './harness.ts';

const APP = Buffer.from('app');
const HELLO = Buffer.from('hello');
const outcome = (work) =>
  work.then(
    () => 'ok',
    ({ code }) => code,
  );

describe('limits', () => {
  test('requests past the caps are refused at once, and the places come back', async () => {
    const { start, clock } = world();
    const a = await start({ limits: { pendingRequests: 3, pendingRequestsPerPeer: 2 } });
    const [b, c] = [await start(), await start()];
    const round = () =>
      Promise.all([b, b, b, c, c].map(({ contact }) => outcome(a.talk(contact, ECHO, HELLO))));
    for (let n = 0; n < 2; n++)
      expect(await clock.run(round())).toEqual(['ok', 'ok', 'limit', 'ok', 'limit']);
  });

  test('handshakes past the cap are refused, while open sessions go on', async () => {
    const { start, clock } = world();
    const a = await start({ limits: { handshakes: 2 } });
    const peers = await Promise.all(times(4, () => start()));
    await clock.run(a.ping(peers[3].contact));
    const round = () => Promise.all(peers.map(({ contact }) => outcome(a.ping(contact))));
    expect(await clock.run(round())).toEqual(['ok', 'ok', 'limit', 'ok']);
    expect(await clock.run(round())).toEqual(['ok', 'ok', 'ok', 'ok']);
  });

  test('a peer keeps only so many handlers busy, and its other requests are served when it resends them', async () => {
    const { start, clock } = world();
    const [a, b] = [await start(), await start({ limits: { pendingRequestsPerPeer: 4 } })];
    let [busy, most] = [0, 0];
    b.handle(APP, async () => {
      most = Math.max(most, ++busy);
      await sleep(clock, 100);
      busy--;
      return HELLO;
    });
    const responses = await clock.run(Promise.all(times(12, () => a.talk(b.contact, APP, HELLO))));
    expect([responses, most]).toEqual([times(12, () => HELLO), 4]);
  });

  test('sessions past the cap are forgotten, and opened again on demand', async () => {
    const { start, clock } = world();
    const hub = await start({ limits: { sessions: 5 } });
    const peers = await Promise.all(times(12, () => start()));
    for (const peer of [...peers, ...peers]) await clock.run(peer.ping(hub.contact));
    expect(hub.sessionCount).toBe(5);
  });

  test("one subnet cannot push out others' sessions", async () => {
    const { start, clock, timed } = world();
    const hub = await start({ at: publicAt(0), limits: { sessions: 6, sessionsPerSubnet: 3 } });
    const friend = await start({ at: publicAt(1) });
    await clock.run(friend.ping(hub.contact));
    for (let n = 1; n <= 10; n++)
      await clock.run((await start({ at: { ip: `12.0.0.${n}`, port: 1 } })).ping(hub.contact));
    expect(hub.sessionCount).toBe(4);
    expect(await timed(friend.ping(hub.contact))).toMatchObject({ status: 'fulfilled', elapsedMs: 20 });
  });

  test.each([
    ['from one subnet', { handshakesPerSecondPerSubnet: 2 }, (n) => ({ ip: `12.0.0.${n + 1}`, port: 1 })],
    ['in all', { handshakesPerSecond: 2 }, (n) => publicAt(n + 1)],
  ])('a rush of handshakes %s is paced', async (_, limits, at) => {
    const { start, clock } = world();
    const hub = await start({ at: publicAt(0), limits });
    for (const peer of await Promise.all(times(20, (n) => start({ at: at(n) }))))
      outcome(peer.ping(hub.contact));
    await clock.advance(400);
    expect(hub.sessionCount).toBe(4);
    await clock.advance(1000);
    expect(hub.sessionCount).toBe(6);
  });

  test('a limit that is not a positive number is refused', async () => {
    await expect(world().start({ limits: { sessions: Number.NaN } })).rejects.toMatchObject({
      code: 'misuse',
    });
  });
});
