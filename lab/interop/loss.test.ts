import { describe, expect, test } from 'vitest';
import {
  expectContent,
  expectToArrive,
  impairedSocket,
  introduce,
  largestItems,
  nimbus,
  waystone,
} from './network.ts';

const [item] = largestItems;
const FULL_DATAGRAM_BYTES = 1200;

async function pair({ weHold = [], theyHold = [] } = {}) {
  const socket = await impairedSocket();
  const [ours, theirs] = await Promise.all([
    waystone({ socket, holding: weHold }),
    nimbus({ holding: theyHold }),
  ]);
  await introduce(ours, theirs);
  return { socket, ours, theirs };
}

describe('the largest value at 3% loss each way, with a 20 ms round trip and reordering', () => {
  /** Loss starts with the first data, since Nimbus never repeats a request. */
  async function lossyPair(holdings) {
    const { socket, ...nodes } = await pair(holdings);
    socket.link.conditions = { latencyMs: 10 };
    socket.drops = ({ length }) => {
      if (length >= FULL_DATAGRAM_BYTES) socket.link.conditions = { latencyMs: 10, jitterMs: 2, loss: 0.03 };
      return false;
    };
    return nodes;
  }

  test('we fetch', async () => {
    const { ours } = await lossyPair({ theyHold: [item] });
    expectContent(await ours.fetch(item), item);
  });

  test('Nimbus fetches', async () => {
    const { theirs } = await lossyPair({ weHold: [item] });
    expectContent(await theirs.fetch(item), item);
  });

  test('we offer', async () => {
    const { ours, theirs } = await lossyPair();
    expect(await ours.overlay.offer(theirs.enr, [item])).toEqual([0]);
    await expectToArrive(theirs, item);
  });

  test('Nimbus offers', async () => {
    const { ours, theirs } = await lossyPair();
    await theirs.gossip(item);
    await expectToArrive(ours, item);
  });
});

// Packets are encrypted, so they are told apart by size: an empty TALKRESP is 99 bytes.
describe.each([
  ['its reply to our request', { content: 103, offer: 107 }],
  ['its reply to our SYN', { content: 123, offer: 123 }],
])('when the path from Nimbus loses %s', (_, sizes) => {
  function loseFirst(socket, bytes) {
    const loss = { happened: false };
    socket.drops = ({ length }, direction) => {
      if (loss.happened || direction !== 'in' || length !== bytes) return false;
      loss.happened = true;
      return true;
    };
    return loss;
  }

  test('we still fetch', async () => {
    const { socket, ours } = await pair({ theyHold: [item] });
    const loss = loseFirst(socket, sizes.content);
    expectContent(await ours.fetch(item), item);
    expect(loss.happened).toBe(true);
  });

  test('our offer still arrives', async () => {
    const { socket, ours, theirs } = await pair();
    const loss = loseFirst(socket, sizes.offer);
    expect(await ours.overlay.offer(theirs.enr, [item])).toEqual([0]);
    await expectToArrive(theirs, item);
    expect(loss.happened).toBe(true);
  });
});
