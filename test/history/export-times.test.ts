import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { exportHistory, WaystoneError } from '../../src/api/history.ts';
import { firstBlockFrom, headerReaching } from '../../src/history/export/bounds.ts';
import { waystone } from '../cli/in-process.ts';
import { tempDir } from '../support/temp-dir.ts';
import { chainWith, nodeFlags } from './export-fixtures.ts';
import { failure } from './fixtures.ts';
import { clientOf, nodeWith } from './headers/setting.ts';

const TIMES = [
  '02-29T23:59:59',
  '03-01T00:00:00',
  '03-01T09:30:00',
  '03-01T23:59:59',
  '03-02T00:00:00',
  '03-04T12:00:00',
];
const blocks = await chainWith(TIMES.map((time) => ({ timestamp: Date.parse(`2024-${time}Z`) / 1000 })));

async function rangeOf(from, to) {
  const node = await nodeWith({ headers: (await clientOf(blocks)).url });
  const report = await exportHistory(node, { table: 'blocks', from, to, out: join(tempDir(), 'out.csv') });
  return [report.from, report.to];
}

test.each([
  ['2024-03-01', '2024-03-01', [1, 3]],
  ['2020-01-01', '2024-03-03', [0, 4]],
  ['2024-03-01T00:00:00.001', '2024-03-01 09:30', [2, 2]],
  ['2024-03-01T01:00+01:00', '2024-03-01T19:00:00-0500', [1, 4]],
  [new Date('2024-03-01T09:30Z'), 'finalized', [2, 5]],
  [2n, '2024-03-04T11:59:59Z', [2, 4]],
])('%s..%s is blocks %j', async (from, to, expected) => {
  expect(await rangeOf(from, to)).toEqual(expected);
});

test.each([
  ['2024-03-01', '2024-03-04', /is 5, of 2024-03-04T12:00:00Z, so the range is not complete/],
  ['2024-03-05', 'latest', /begins later/],
  ['2024-03-03', '2024-03-03', /holds no block/],
  ['2024-03-02', '2024-02-29', /runs backwards/],
  ['2024-02-30', 5, /nor a date or time such as/],
  ['01/03/2024', 5, /nor a date or time such as/],
  ['2024-03-01T25:00', 5, /nor a date or time such as/],
])('%s..%s is refused', async (from, to, reason) => {
  await expect(rangeOf(from, to)).rejects.toEqual(failure('misuse', reason));
});

test.each([
  ['2024-03-01', 'from blocks 1 to 3'],
  ['2024-03-01T09:30Z..4', 'from blocks 2 to 4'],
  ['0x0 .. 2024-03-01T09:30', 'from blocks 0 to 2'],
])('the command reads %s', async (range, said) => {
  const flags = ['--table', 'blocks', '--out', join(tempDir(), 'a.csv'), ...(await nodeFlags(blocks))];
  const { stdout } = await waystone('history', 'export', range, ...flags);
  expect(stdout).toContain(said);
});

/** Gives the answer, and the blocks that were asked for. */
async function search(time, length, timeOf, oldest = 0) {
  const asked = [];
  const header = (number) => ({ number, timestamp: BigInt(timeOf(number)) });
  const found = await firstBlockFrom(time, header(length - 1), async (number) => {
    asked.push(number);
    if (number < oldest) throw new WaystoneError('unverifiable', `there is no header for block ${number}`);
    return header(number);
  });
  return { found, asked };
}

test('the search finds the first block from any time, however uneven the chain', () => {
  const gaps = fc.array(fc.oneof(fc.nat(13), fc.nat(10 ** 7)), { minLength: 1, maxLength: 300, size: 'max' });
  return fc.assert(
    fc.asyncProperty(gaps, fc.nat(), fc.nat(1), async (gaps, pick, earlier) => {
      let total = 0;
      const times = gaps.map((gap) => {
        total += gap;
        return total;
      });
      const time = times[pick % times.length] - earlier;
      const { found } = await search(time, times.length, (number) => times[number]);
      expect(found).toBe(times.findIndex((other) => other >= time));
    }),
  );
});

test('on a chain like mainnet, it needs headers from only a few epochs', async () => {
  // A block every 14 seconds until the merge, and then one slot in a hundred missed, give or take.
  const MERGE = 15_537_394;
  const drift = (number) => Math.round(200_000 * Math.sin(number / 700_000));
  const timeOf = (number) =>
    drift(number) + 14 * Math.min(number, MERGE) + Math.floor(12.12 * Math.max(0, number - MERGE));
  for (const block of [1_234_567, 15_000_000, 19_336_607, 24_000_000]) {
    const { found, asked } = await search(timeOf(block), 24_500_000, timeOf);
    expect(found).toBe(block);
    expect(new Set(asked.map((number) => Math.floor(number / 8192))).size).toBeLessThanOrEqual(6);
  }
});

test('a guess below the oldest header at hand is no failure, but an answer that rests on one is', async () => {
  const timeOf = (number) => 600 * number;
  expect(await search(timeOf(9900), 10_000, timeOf, 9800)).toMatchObject({ found: 9900 });
  await expect(search(timeOf(9800), 10_000, timeOf, 9800)).rejects.toEqual(
    failure('unverifiable', /block 9799/),
  );
});

test("where a mirror ends before the last anchor, the search begins at the mirror's end or near it", async () => {
  async function headerAt(number) {
    if (number > 24_518_655)
      throw new WaystoneError('unverifiable', `there is no header for block ${number}`);
    return { number, timestamp: BigInt(12 * number) };
  }
  const reached = async (block) => (await headerReaching(12 * block, 24_784_163, headerAt)).number;
  expect(await reached(19_000_000)).toBeGreaterThan(24_000_000);
  expect(await reached(24_518_655)).toBe(24_518_655);
  expect(await reached(24_600_000)).toBe(24_518_655);
  await expect(headerReaching(0, 24_784_163, () => headerAt(Infinity))).rejects.toEqual(
    failure('unverifiable'),
  );
});
