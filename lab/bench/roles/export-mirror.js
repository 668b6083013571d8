// A mirror of ere files that answers after a delay. It keeps their entries in memory and cuts ranges out of them,
// since 30,000 ordinary blocks would be 3 GB on disk.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { toHex } from '../../../dist/base/bytes.js';
import { keccak256 } from '../../../dist/base/keccak.js';
import { decodeList, encodeRlp, RlpReader } from '../../../dist/base/rlp.js';
import { EPOCH_BLOCKS } from '../../../dist/history/archive/accumulator.js';
import { ENTRY_TYPES } from '../../../dist/history/archive/e2store.js';
import { dynamicBlockIndex } from '../../../dist/history/archive/ere.js';
import { Blooms } from '../../../dist/history/block/bloom.js';
import { receiptsRoot } from '../../../dist/history/block/receipts.js';
import { frame } from '../../../dist/testing/history/e2store-writer.js';
import { ordinaryBlocks } from '../lib/ordinary-blocks.js';

/** Content comes round again after this many blocks, or 120 MB, which is more than any cache of ours holds. */
const DISTINCT_BLOCKS = 512;
const FIELD = { parentHash: 0, receiptsRoot: 5, logsBloom: 6, number: 8, timestamp: 11 };

const files = new Map();
let delayMs = 0;
let served = { requests: 0, bytes: 0 };

function entry(name, data) {
  const head = Buffer.alloc(8);
  head.writeUInt16BE(ENTRY_TYPES[name]);
  head.writeUInt32LE(data.length, 2);
  return Buffer.concat([head, data]);
}

/** The same contracts and events, with other accounts and amounts. What repeats within the block still repeats. */
function variedReceipts(encoded, salt) {
  const vary = (word) => {
    const noise = createHash('sha256').update(`${salt}`).update(word).digest();
    const start = word.findIndex(Boolean);
    return start < 0 || word[start] === 0xff ? word : word.map((byte, at) => (at > start ? noise[at] : byte));
  };
  const wordsOf = (data) =>
    Array.from({ length: Math.ceil(data.length / 32) }, (_, at) => data.subarray(32 * at, 32 * at + 32));
  const varyLog = ([address, topics, data]) => [
    address,
    topics.map((topic, at) => (at === 0 ? topic : vary(topic))),
    Buffer.concat(wordsOf(data).map(vary)),
  ];
  return decodeList(encoded).map((receipt) => receipt.with(3, receipt[3].map(varyLog)));
}

async function distinctBlocks() {
  const blocks = [];
  for await (const block of ordinaryBlocks(DISTINCT_BLOCKS)) {
    const list = variedReceipts(block.receipts, block.number);
    const [fields, receipts] = [decodeList(block.header), encodeRlp(list)];
    fields[FIELD.receiptsRoot] = receiptsRoot(receipts);
    fields[FIELD.logsBloom] = new Blooms().of(
      RlpReader.open(encodeRlp(list.flatMap((receipt) => receipt[3]))),
    );
    blocks.push({
      fields,
      body: entry('body', frame(block.body)),
      receipts: entry('slim receipts', frame(receipts)),
    });
  }
  return blocks;
}

function addFile(first, blocks) {
  const file = { entries: [], offsets: [], size: 0 };
  function add(bytes) {
    file.entries.push(bytes);
    file.offsets.push(file.size);
    file.size += bytes.length;
    return file.size - bytes.length;
  }
  add(entry('version', Buffer.alloc(0)));
  const columns = ['header', 'body', 'receipts'].map((name) => blocks.map((block) => add(block[name])));
  add(entry('dynamic block index', dynamicBlockIndex(first, columns, file.size)));
  files.set(`/bench-${String(first / EPOCH_BLOCKS).padStart(5, '0')}-00000000.ere`, file);
}

async function serve(request, response) {
  await sleep(delayMs);
  served.requests++;
  if (request.url === '/checksums_sha256.txt') return response.end([...files.keys()].join('\n'));
  const file = files.get(request.url);
  if (!file) return response.writeHead(404).end();
  const [, from, to] = /^bytes=(\d*)-(\d+)$/.exec(request.headers.range);
  const [start, end] = from
    ? [Number(from), Number(to) + 1]
    : [Math.max(0, file.size - Number(to)), file.size];
  served.bytes += end - start;
  response.writeHead(206, {
    'content-range': `bytes ${start}-${end - 1}/${file.size}`,
    'content-length': end - start,
  });
  response.cork();
  for (let at = file.offsets.findLastIndex((offset) => offset <= start); file.offsets[at] < end; at++)
    response.write(file.entries[at].subarray(Math.max(0, start - file.offsets[at]), end - file.offsets[at]));
  response.end();
}

/** Serves blocks 0 to `count` - 1. Returns the URL, and each block's hash. */
export async function start(count) {
  const distinct = await distinctBlocks();
  const hashes = [];
  const blocks = Array.from({ length: count }, (_, number) => {
    const { fields, body, receipts } = distinct[number % DISTINCT_BLOCKS];
    fields[FIELD.parentHash] = hashes.at(-1) ?? new Uint8Array(32);
    fields[FIELD.number] = number;
    fields[FIELD.timestamp] = 1_700_000_000 + 12 * number;
    const header = encodeRlp(fields);
    hashes.push(keccak256(header));
    return { header: entry('header', frame(header)), body, receipts };
  });
  for (let first = 0; first < count; first += EPOCH_BLOCKS)
    addFile(first, blocks.slice(first, first + EPOCH_BLOCKS));
  const server = createServer(serve).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, hashes: hashes.map(toHex) };
}

export function setDelay(ms) {
  delayMs = ms;
}

/** Since the last call. */
export function traffic() {
  const counts = served;
  served = { requests: 0, bytes: 0 };
  return counts;
}
