import { expect, onTestFinished, test } from 'vitest';
import { contentKey, createHistoryNode } from '../../src/api/history.ts';
import { createHistoryTestNetwork, headersOf } from '../../src/api/testing.ts';
import { inParallel } from '../../src/base/async/in-parallel.ts';
import { equalBytes } from '../../src/base/bytes.ts';
import { sleep } from '../../src/base/clock.ts';
import { WaystoneError } from '../../src/base/errors.ts';
import { readArchive } from '../../src/history/archive/read.ts';
import { parseBlockRange, readRange } from '../../src/history/range.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { describeWithData, sharedPath } from '../support/shared-data.ts';

test.each([
  ['15537394', 15537394, 15537394],
  [' 15,537,394 ', 15537394, 15537394],
  ['1,55,37,394', 15537394, 15537394],
  ['15_537_394..0xED14F3', 15537394, 15537395],
  ['0 .. 010', 0, 10],
])('%j is read as blocks %d to %d', (text, from, to) => {
  expect(parseBlockRange(text)).toEqual({ from, to });
});

test.each([
  '',
  '1,5',
  '1.5',
  '15.537.394',
  '1e6',
  '-1',
  '5..',
  '..5',
  '1...5',
  '1..2..3',
  '9..8',
  '0x',
  '99999999999999999',
])('%j is refused', (text) =>
  expect(() => parseBlockRange(text)).toThrow(expect.objectContaining({ code: 'misuse' })),
);

async function collect(clock, blocks, into = []) {
  await clock.run(
    (async () => {
      for await (const block of blocks) into.push(block);
    })(),
  );
  return into;
}

test('blocks come in order, fetched concurrently but never far ahead, and leaving aborts the rest', async () => {
  const clock = new VirtualClock();
  const signals = [];
  const blocks = readRange({ from: 10, to: 1e9 }, { clock, concurrency: 4 }, async (number, { signal }) => {
    signals.push(signal);
    await sleep(clock, 100 - number, signal);
    return number;
  });
  expect([(await clock.run(blocks.next())).value, clock.nowMs()]).toEqual([10, 90]);
  await clock.advance(10_000);
  expect(signals).toHaveLength(4);
  for (const number of [11, 12, 13, 14]) expect((await clock.run(blocks.next())).value).toBe(number);
  await blocks.return();
  expect([signals.at(-1).aborted, clock.pendingTimers]).toEqual([true, 0]);
});

test('a passing failure is retried, and a lasting one ends the range after the blocks before it', async () => {
  const clock = new VirtualClock();
  const got = [];
  const blocks = readRange({ from: 1, to: 9 }, { clock }, async (number) => {
    await sleep(clock, number);
    if (number === 5 || (number === 3 && clock.nowMs() < 500))
      throw new WaystoneError('unreachable', `block ${number}`);
    return number;
  });
  await expect(collect(clock, blocks, got)).rejects.toThrow('block 5');
  expect(got).toEqual([1, 2, 3, 4]);
});

describeWithData('the Sepolia archive', () => {
  test('its first 128 blocks come back verified from a network of eight to an empty node', async () => {
    const blocks = [];
    for await (const block of readArchive(sharedPath('era1/sepolia-00021-b8814b14.era1'))) {
      if (blocks.push(block) === 128) break;
    }
    const chain = 'sepolia';
    const network = await createHistoryTestNetwork({ size: 8, chain, blocks });
    onTestFinished(network.close);
    const local = { chain, listen: '127.0.0.1:0', bootnodes: network.bootnodes };
    const { overlay: holder } = network.nodes.at(-1);
    await inParallel(blocks, 64, async (block) => {
      for (const kind of ['body', 'receipts'])
        await holder.store(contentKey(kind, block.header.number), block[kind]);
    });

    const reader = await createHistoryNode({
      ...local,
      headers: headersOf(blocks),
      visitor: true,
      storageBytes: 0,
    });
    onTestFinished(reader.close);
    // A range needs no network for an empty item, so each is first asked for by its key.
    await inParallel(blocks, 64, async (block) => {
      for (const kind of ['body', 'receipts']) {
        const { content, trace } = await reader.overlay.trace(contentKey(kind, block.header.number));
        expect([content && equalBytes(content, block[kind]), trace.steps.length > 0]).toEqual([true, true]);
      }
    });
    let index = 0;
    for await (const { header, body, receipts } of reader.blocks(172_032, 172_159)) {
      const expected = blocks[index++];
      expect([
        header.number,
        equalBytes(body, expected.body),
        equalBytes(receipts, expected.receipts),
      ]).toEqual([expected.header.number, true, true]);
    }
    expect(index).toBe(128);
  });
});
