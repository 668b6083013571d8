import { expect, test } from 'vitest';
import { DATA, FIN, PAYLOAD_BYTES, STATE } from '../../src/utp/packet.ts';
import { ALICE, BOB, content, expectSame, ofType, pair } from './harness.ts';

const packetsIn = (bytes) => Math.ceil(bytes.length / PAYLOAD_BYTES);
/** A reader that takes 25 µs a packet, behind a UDP buffer of 69 datagrams: three quarters of Linux's default. */
const loopback = { latencyMs: 0.05, bytesPerSecond: 1280 / 25e-6, maxQueueMs: 69 * 0.025 };

test('100 of 100 transfers of 100 KB finish at 5% loss', async () => {
  const bytes = content(100_000);
  for (let seed = 0; seed < 100; seed++) {
    const { clock, transfer } = pair({ seed, link: { latencyMs: 50, loss: 0.05 } });
    expectSame(await clock.run(transfer(bytes, seed % 2 ? ALICE : BOB), 6000), bytes);
  }
});

test.each([
  [1_000_000, 1100],
  [100_000, 450],
])('%i bytes cross a 100 ms round trip within %i ms', async (length, limitMs) => {
  const { clock, transfer } = pair({ link: { latencyMs: 50, bytesPerSecond: 12_500_000 } });
  const bytes = content(length);
  expectSame(await clock.run(transfer(bytes), limitMs), bytes);
});

test.each([
  ['in the middle', [3], 2],
  ['twice', [3, 3], 4],
  ['in a run', [3, 4, 5, 6], 2],
  ['at the tail, with the FIN', [9, 10], 5],
])(
  'a packet lost %s costs a few round trips, and only it is sent again',
  async (_name, losses, roundTrips) => {
    const toLose = [...losses];
    const { clock, sent, transfer } = pair({
      link: { latencyMs: 50 },
      intercept({ type, seq }) {
        if ((type !== DATA && type !== FIN) || seq - sent.alice[0].seq - 1 !== toLose[0]) return true;
        toLose.shift();
        return false;
      },
    });
    // Alice connects, so that the handshake has timed the path.
    const bytes = content(10 * PAYLOAD_BYTES);
    expectSame(await clock.run(transfer(bytes, BOB), 200 + 100 * roundTrips), bytes);
    expect(toLose).toEqual([]);
    expect(ofType(sent.alice, DATA)).toHaveLength(10 + losses.filter((index) => index < 10).length);
  },
);

test('a run of losses longer than a selective ack is mended a mask at a time', async () => {
  let packets = 0;
  const { clock, sent, transfer } = pair({
    link: { latencyMs: 50 },
    intercept: ({ type }) => type !== DATA || ++packets < 300 || packets >= 400,
  });
  const bytes = content(1_000_000);
  expectSame(await clock.run(transfer(bytes), 2500), bytes);
  expect(ofType(sent.alice, DATA)).toHaveLength(packetsIn(bytes) + 100);
});

test('reordering is not taken for loss', async () => {
  const { clock, sent, transfer } = pair({ link: { latencyMs: 45, jitterMs: 10 } });
  const bytes = content(1_000_000);
  await clock.run(transfer(bytes, BOB), 1500);
  expect(ofType(sent.alice, DATA)).toHaveLength(packetsIn(bytes));
});

test('a transfer outlasts five seconds of outage', async () => {
  const { clock, links, transfer } = pair({ link: { latencyMs: 10 } });
  const bytes = content(1_000_000);
  const done = transfer(bytes);
  await clock.advance(80);
  links.alice.conditions = { loss: 1 };
  await clock.advance(5000);
  links.alice.conditions = { latencyMs: 10 };
  expectSame(await clock.run(done, 3000), bytes);
});

test.each([
  [1, 1_590_000, 12],
  [64, 100_000, 5],
])(
  '%i of %i bytes fill a fast path without overflowing a small UDP buffer',
  async (count, length, perAck) => {
    const { clock, sent, transfer } = pair({ link: loopback });
    const bytes = content(length);
    const packets = count * packetsIn(bytes);
    await clock.run(
      Promise.all(Array.from({ length: count }, () => transfer(bytes))),
      (packets * 0.025) / 0.9,
    );
    expect(ofType(sent.alice, DATA)).toHaveLength(packets);
    expect(ofType(sent.bob, STATE).length).toBeLessThan(packets / perAck);
  },
);

test('on a slow path, none of 64 transfers is left silent', async () => {
  const { clock, open } = pair({ link: { latencyMs: 20, bytesPerSecond: 50_000 } });
  const readers = Array.from({ length: 64 }, () => {
    const [writer, reader] = open();
    writer.write(content(100_000));
    return reader;
  });
  await clock.advance(5000);
  expect(Math.min(...readers.map(({ bytesMoved }) => bytesMoved))).toBeGreaterThan(0);
});

/** A flow like TCP Reno, which backs off only on loss. */
function startReno(clock, link) {
  const flow = { bytes: 0, stopped: false };
  let window = 10;
  let slowStart = true;
  let [next, acked, recoverAfter] = [0, -1, 0];
  function onAck(seq) {
    flow.bytes += 1280;
    if (seq > acked + 1 && seq > recoverAfter) [window, slowStart, recoverAfter] = [window / 2, false, next];
    else window += slowStart ? 1 : 1 / window;
    acked = seq;
    send();
  }
  function send() {
    while (!flow.stopped && next - acked <= window) {
      const seq = next++;
      link.carry(1280, () => clock.after(link.conditions.latencyMs, () => onAck(seq)));
    }
  }
  send();
  return flow;
}

test('alone it fills a bottleneck with a short queue; it gives way to TCP, and comes back', async () => {
  const bytesPerSecond = 250_000;
  const { clock, links, open } = pair({ link: { latencyMs: 20, bytesPerSecond, maxQueueMs: 400 } });
  const [writer, reader] = open();
  writer.write(content(20_000_000));
  reader.read(20_000_000);
  async function shareOver(seconds, moved) {
    const before = moved();
    await clock.advance(1000 * seconds);
    return (moved() - before) / seconds / bytesPerSecond;
  }
  // Payload is 90% of a datagram.
  const ours = () => reader.bytesMoved / 0.9;

  await clock.advance(2000);
  expect(await shareOver(5, ours)).toBeGreaterThan(0.95);
  expect(links.alice.queueMs).toBeLessThan(100);

  const reno = startReno(clock, links.alice);
  await clock.advance(2000);
  expect(await shareOver(10, ours)).toBeLessThan(0.07);
  expect(await shareOver(10, () => reno.bytes)).toBeGreaterThan(0.9);

  reno.stopped = true;
  await clock.advance(2000);
  expect(await shareOver(3, ours)).toBeGreaterThan(0.95);
});
