import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Interface } from 'ethers/abi';
import { id } from 'ethers/hash';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { exportHistory } from '../../src/api/history.ts';
import { toHex } from '../../src/base/bytes.ts';
import { libraryReader } from '../../src/history/export/events.ts';
import { wordsReader } from '../../src/history/export/words.ts';
import { waystone } from '../cli/in-process.ts';
import { jsonLinesIn } from '../support/json-lines.ts';
import { tempDir } from '../support/temp-dir.ts';
import { chainWith, logOf, nodeHolding, stoppingAfter, TRANSFER } from './export-fixtures.ts';
import { failure } from './fixtures.ts';
import { clientOf } from './headers/setting.ts';

const [ALICE, BOB] = ['a1', 'b2'].map((byte) => `0x${byte.repeat(20)}`);
const NFT_TRANSFER = 'Transfer(address indexed from, address indexed to, uint256 indexed tokenId)';
const APPROVAL = 'Approval(address indexed owner, address indexed spender, uint256 value)';
const MAX = 2n ** 256n - 1n;

const transfer = logOf(TRANSFER, [ALICE, BOB, MAX]);
const nftTransfer = logOf(NFT_TRANSFER, [BOB, ALICE, 7]);
const approval = logOf(APPROVAL, [BOB, ALICE, 5]);

async function run(logs, options, name = 'out.jsonl') {
  const out = join(tempDir(), name);
  const node = await nodeHolding(await chainWith([{ logs }]));
  return { ...(await exportHistory(node, { from: 0, to: 0, out, ...options })), out };
}

/** Only the decoded columns. */
async function decoded(logs, options) {
  const rows = jsonLinesIn((await run(logs, options)).out);
  return rows.map((row) => Object.fromEntries(Object.entries(row).filter(([name]) => /^event/.test(name))));
}

function fileWith(content) {
  const path = join(tempDir(), 'abi.json');
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

test.each([TRANSFER, ` event  ${TRANSFER.replace('uint256', 'uint').replaceAll(', ', ',\n\t')};`])(
  "%j chooses its logs, and decodes them exactly under cryo's names",
  async (event) => {
    expect(await decoded([approval, transfer], { event })).toEqual([
      {
        event__from: ALICE,
        event__to: BOB,
        event__value_binary: `0x${'ff'.repeat(32)}`,
        event__value_string: String(MAX),
        event__value_f64: 2 ** 256,
      },
    ]);
  },
);

test('each type has its column', async () => {
  const event =
    'All(string indexed tag, int24 indexed tick, int256 debt, uint8, bool on, bytes4 id, bytes blob, string note, (uint256 n, bytes2 b)[] items)';
  const log = logOf(event, ['x', -5, -2, 255, true, '0x01020304', '0xff00', 'žluť "\n', [[MAX, '0x0a0b']]]);
  expect(await decoded([log], { event })).toEqual([
    {
      event__tag: id('x'),
      event__tick: -5,
      event__debt_binary: `0x${'ff'.repeat(31)}fe`,
      event__debt_string: '-2',
      event__debt_f64: -2,
      event__arg3: 255,
      event__on: true,
      event__id: '0x01020304',
      event__blob: '0xff00',
      event__note: 'žluť "\n',
      event__items: `[{"n":"${MAX}","b":"0x0a0b"}]`,
    },
  ]);
});

test('events of single words are read, and refused, exactly as the ABI library does it', async () => {
  const type = fc.constantFrom(
    'address',
    'bool',
    'uint8',
    'uint160',
    'uint256',
    'int24',
    'int256',
    'bytes4',
    'bytes32',
  );
  // A few bytes at one end of a word of 00 or ff, so that most types meet values on both sides of their limits.
  const word = fc
    .tuple(
      fc.constantFrom(0, 0, 0, 255),
      fc.boolean(),
      fc.constantFrom(0, 1, 1, 3, 4, 5, 20, 21),
      fc.constantFrom(1, 2, 128),
    )
    .map(([padding, isLeft, length, byte]) =>
      Buffer.alloc(32, padding).fill(byte, isLeft ? 0 : 32 - length, isLeft ? length : 32),
    );
  const seen = new Set();
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.record({ type, indexed: fc.boolean(), word }), { minLength: 1, maxLength: 3 }),
      async (inputs) => {
        const wordsOf = (indexed) =>
          inputs.filter((input) => input.indexed === indexed).map(({ word }) => word);
        const log = [wordsOf(true).map(toHex), Buffer.concat(wordsOf(false))];
        const theirs = (await libraryReader(inputs))(...log);
        expect(wordsReader(inputs)(...log)).toEqual(
          theirs?.map((value) => (value instanceof Uint8Array ? toHex(value) : value)),
        );
        seen.add(theirs === undefined);
      },
    ),
    { numRuns: 400 },
  );
  expect(seen.size).toBe(2);
});

test('a string that is not UTF-8 does not cost its log', async () => {
  const log = { ...logOf('Note(bytes text)', ['0x61ff']), topics: [id('Note(string)')] };
  expect(await decoded([log], { event: 'Note(string text)' })).toEqual([{ event__text: 'a\ufffd' }]);
});

describe('a log with the same topic and another shape', () => {
  test.each([
    ["ERC-721's Transfer", nftTransfer],
    ['too little data', { ...transfer, data: '0x01' }],
    ['too much data', { ...transfer, data: transfer.data + '00'.repeat(32) }],
    ['a topic that is no address', { ...transfer, topics: transfer.topics.with(1, id('x')) }],
  ])('is counted and left out: %s', async (_, log) => {
    expect(await run([log, transfer, approval], { event: TRANSFER })).toMatchObject({
      rows: 1,
      undecoded: 1,
    });
  });

  test('is refused at once if it claims a huge list, or points many times at one string', async () => {
    const event = 'List(string[] items)';
    const words = (...values) => `0x${values.map((value) => value.toString(16).padStart(64, '0')).join('')}`;
    const topics = [id('List(string[])')];
    const huge = { ...transfer, topics, data: words(32, 2 ** 40) };
    const repeated = { ...transfer, topics, data: words(32, 2, 64, 64, 32, 1) };
    expect(await run([huge, repeated], { event })).toMatchObject({ rows: 0, undecoded: 2 });
  });

  test('is decoded if that shape was asked for too', async () => {
    expect(await decoded([nftTransfer, transfer], { event: [TRANSFER, NFT_TRANSFER] })).toMatchObject([
      { event__from: BOB, event__tokenId_string: '7', event__value_string: null },
      { event__from: ALICE, event__tokenId_string: null, event__value_string: String(MAX) },
    ]);
  });

  test('stays counted across an interruption', async () => {
    const node = await nodeHolding(await chainWith(Array(4).fill({ logs: [nftTransfer] })));
    const options = { from: 0, to: 3, event: TRANSFER, out: join(tempDir(), 'out.csv') };
    await expect(exportHistory(node, { ...options, ...stoppingAfter(2) })).rejects.toThrow();
    expect(await exportHistory(node, options)).toMatchObject({ resumedAt: 2, rows: 0, undecoded: 4 });
  });
});

describe('an ABI', () => {
  const declarations = [`event ${TRANSFER}`, `event ${APPROVAL}`, 'function f()'];
  const hidden = { type: 'event', name: 'Hidden', anonymous: true, inputs: [] };
  const abi = [...JSON.parse(new Interface(declarations).formatJson()), hidden];

  test.each([
    ['an array', () => fileWith(abi)],
    ["Hardhat's artifact", () => fileWith({ _format: 'hh-sol-artifact-1', abi, bytecode: '0x' })],
    ["Foundry's artifact", () => fileWith({ abi, bytecode: { object: '0x' }, methodIdentifiers: {} })],
    ['saved on Windows', () => fileWith(`\ufeff${JSON.stringify(abi, null, 2).replaceAll('\n', '\r\n')}`)],
    ['a list of declarations', () => declarations],
  ])('gives all its events when it is %s', async (_, given) => {
    expect(await decoded([transfer, approval], { abi: given() })).toMatchObject([
      { event_name: 'Transfer', event__from: ALICE, event__owner: null, event__value_string: String(MAX) },
      { event_name: 'Approval', event__from: null, event__owner: BOB, event__value_string: '5' },
    ]);
  });

  test('gives one event by its name', async () => {
    const rows = await decoded([transfer, approval], { abi, event: 'Approval', columns: ['event__owner'] });
    expect(rows).toEqual([{ event__owner: BOB }]);
  });

  test.each([
    [() => ({ abi, event: 'Swap' }), /no event "Swap": it has Transfer, Approval/],
    [() => ({ abi, event: 'Hidden' }), /anonymous/],
    [() => ({ abi: fileWith('[{"type": "event",]') }), /abi.json is not JSON/],
    [() => ({ abi: fileWith({ status: '1' }) }), /neither an ABI/],
    [() => ({ abi: ['function f()'] }), /declares no events/],
    [
      () => ({ abi: [{ type: 'event', name: 'E', inputs: [{ type: 'bool', name: '=1+1' }] }] }),
      /wrong token/,
    ],
    [() => ({ event: 'Transfer' }), /give all of "Transfer"/],
    [() => ({ event: 'Transfer(adress from)' }), /unknown type "adress"/],
    [() => ({ event: 'E(bool a, bool a)' }), /two parameters/],
    [() => ({ event: ['A(bool id)', 'B(string id)'] }), /event__id has one type in A and another in B/],
    [() => ({ event: TRANSFER, table: 'blocks' }), /only logs have events/],
    [() => ({ event: TRANSFER, topics: [id('x')] }), /leave out --topic/],
  ])('a mistake is named: %#', async (options, reason) => {
    await expect(run([], options())).rejects.toEqual(failure('misuse', reason));
  });
});

test("other people's text is never a formula in CSV, and a negative number stays a number", async () => {
  const event = 'Note(string text, int256 n)';
  const texts = ['=1+1', ' @SUM(A1)', '-2', 'a;+cmd', 'a\n=b', 'plain, "quoted"', ''];
  const logs = texts.map((text) => logOf(event, [text, -1]));
  const { out } = await run(logs, { event, columns: ['event__text', 'event__n_string'] }, 'out.csv');
  const cells = [`"'=1+1"`, `"' @SUM(A1)"`, `"'-2"`, `"a;'+cmd"`, `"a\n'=b"`, '"plain, ""quoted"""', '""'];
  expect(readFileSync(out, 'utf8')).toBe(
    `event__text,event__n_string\n${cells.map((cell) => `${cell},-1\n`).join('')}`,
  );
});

test('the command takes several events, and says what it left out', async () => {
  const blocks = await chainWith([{ logs: [transfer, nftTransfer, approval] }]);
  const [holder, client, out] = [
    await nodeHolding(blocks),
    await clientOf(blocks),
    join(tempDir(), 'out.csv'),
  ];
  const node = [
    '--chain',
    '1337',
    '--bootnodes',
    holder.portal.enr,
    '--headers',
    client.url,
    '--data-dir',
    tempDir(),
  ];
  const { stdout } = await waystone(
    'history',
    'export',
    '0',
    '--event',
    TRANSFER,
    '--event',
    APPROVAL,
    '--out',
    out,
    ...node,
  );
  expect(stdout).toMatch(/2 rows of logs.*\nLeft out: 1 log with the event's topic and another shape/);
});
