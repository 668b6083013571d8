import { expect, test } from 'vitest';
import { randomFraction } from '../../src/base/random.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { DATA, FIN, PAYLOAD_BYTES, STATE } from '../../src/utp/packet.ts';
import { ALICE, BOB, content, expectSame, ofType, pair } from './harness.ts';

const ENDLESS = new Uint8Array(20_000_000);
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
  [100_000, 475],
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
    longMasks: false,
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
  const random = seededRandom('reno');
  const { latencyMs, bytesPerSecond } = link.conditions;
  let window = 10;
  let slowStart = true;
  let [next, acked, recoverAfter, ackAtMs] = [0, -1, 0, 0];
  function onAck(seq) {
    flow.bytes += 1280;
    if (seq > recoverAfter && seq > acked + 1) {
      [window, slowStart, recoverAfter] = [Math.max(2, window / 2), false, next];
    } else if (seq > recoverAfter) window += slowStart ? 1 : 1 / window;
    acked = seq;
    send();
  }
  // Acks keep their order, and vary by a packet's time so that neither flow always meets the full queue.
  function acknowledge(seq) {
    const jitterMs = (randomFraction(random) * 1280_000) / bytesPerSecond;
    ackAtMs = Math.max(ackAtMs + 1e-6, clock.nowMs() + latencyMs + jitterMs);
    clock.after(ackAtMs - clock.nowMs(), () => onAck(seq));
  }
  function send() {
    while (!flow.stopped && next - acked <= window) {
      const seq = next++;
      link.carry(1280, () => acknowledge(seq));
    }
  }
  send();
  return flow;
}

/** An endless transfer over a bottleneck. Shares are of the link, with the datagrams' headers counted. */
function bottleneck(link) {
  const { clock, links, sent, open } = pair({ link });
  const [writer, reader] = open();
  writer.write(ENDLESS);
  reader.read(ENDLESS.length);
  const ours = () => (reader.bytesMoved * (PAYLOAD_BYTES + 127)) / PAYLOAD_BYTES;
  async function shareOver(seconds, moved = ours) {
    const before = moved();
    await clock.advance(1000 * seconds);
    return (moved() - before) / seconds / link.bytesPerSecond;
  }
  return { clock, link: links.alice, sent, reader, shareOver };
}

test.each([
  ['deep', 400, 0.95],
  ['shallow', 25, 0.75],
])(
  'alone it fills a link with a %s queue; it gives way to TCP, and comes back',
  async (_, maxQueueMs, tcpShare) => {
    const { clock, link, shareOver } = bottleneck({ latencyMs: 25, bytesPerSecond: 500_000, maxQueueMs });
    await clock.advance(2000);
    expect(await shareOver(3)).toBeGreaterThan(0.95);
    expect(link.queueMs).toBeLessThan(100);

    const reno = startReno(clock, link);
    await clock.advance(3000);
    expect(await shareOver(15, () => reno.bytes)).toBeGreaterThan(tcpShare);

    reno.stopped = true;
    await clock.advance(2000);
    expect(await shareOver(2)).toBeGreaterThan(0.95);
  },
);

test.each([
  ['1%', { loss: 0.01 }, 0.9],
  ['5%', { loss: 0.05 }, 0.85],
  ['1%, with 10 ms of jitter,', { loss: 0.01, jitterMs: 10 }, 0.85],
])('random loss of %s is not taken for congestion', async (_, faults, share) => {
  const { clock, shareOver } = bottleneck({ latencyMs: 25, bytesPerSecond: 1_250_000, ...faults });
  await clock.advance(1000);
  expect(await shareOver(4)).toBeGreaterThan(share);
});

test('behind a rate limiter, which drops without queueing, under a fifth of the packets are lost', async () => {
  const { clock, sent, reader } = bottleneck({ latencyMs: 25, bytesPerSecond: 1_250_000, maxQueueMs: 1 });
  await clock.advance(4000);
  expect(reader.bytesMoved / PAYLOAD_BYTES / ofType(sent.alice, DATA).length).toBeGreaterThan(0.8);
});

test.each([
  [0.01, true, 350],
  [0.05, true, 600],
  [0.01, false, 550],
  [0.05, false, 1300],
])(
  '308 KB at 100 ms and a loss of %d, long masks %s, takes under %i ms on a known path',
  async (loss, longMasks, limitMs) => {
    const { clock, transfer } = pair({ link: { latencyMs: 50, loss }, longMasks });
    const bytes = content(308_000);
    await clock.run(transfer(bytes));
    const beganMs = clock.nowMs();
    for (let count = 0; count < 10; count++) await clock.run(transfer(bytes));
    expect((clock.nowMs() - beganMs) / 10).toBeLessThan(limitMs);
  },
);
