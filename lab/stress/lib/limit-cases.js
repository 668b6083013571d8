// Inputs, and the code that reads them. A case's `make` gives its bytes or writes them to `path`.
// `refusal` is what the reader's failure must say. A case with `usual` is measured at that size and ten times it.
import { once } from 'node:events';
import { createReadStream, readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { RLP } from '@ethereumjs/rlp';
import { internal } from './internal.js';

const MIB = 2 ** 20;
const CONTEXT = `neo:0:0x${'00'.repeat(20)}`;

const zeros = (length) => () => Buffer.alloc(length);
const repeated = (text, count, [before, after] = '[]') =>
  Buffer.from(`${before}${`${text},`.repeat(count - 1)}${text}${after}`);

/** Reads the file's bytes with a function of one module. */
const decoder = (module, read) => async (path) => {
  await (await internal('base/keccak')).loadKeccak();
  const [exports, bytes] = [await internal(module), readFileSync(path)];
  return () => read(exports, bytes);
};
const dropped = (packet) => packet ?? Promise.reject(new Error('dropped'));
const verifier = (kind) =>
  decoder('history/block/verify', (m, bytes) => m.verifyContent(kind, { number: 1 }, bytes));
const json = decoder('relay/objects/json', (m, bytes) => m.parseJson(bytes));
const frames = decoder('relay/transport/frames', (m, bytes) => {
  const reader = new m.FrameReader();
  for (let at = 0; at < bytes.length; at += 16) Array.from(reader.read(bytes.subarray(at, at + 16)));
});
const relayMessage = decoder('relay/transport/messages', (m, bytes) => m.decodeMessage(bytes));

async function archive(path) {
  const { readBlocks } = await internal('history/archive/read');
  return async () => {
    for await (const _ of readBlocks(path));
  };
}

async function registry(path) {
  const { fileRegistry } = await internal('relay/membership/registry');
  return () => fileRegistry(path).list({});
}

async function jsonRpc(path) {
  const { createHistoryNode, serveHistory } = await import('waystone/history');
  const node = await createHistoryNode({ chain: 1337, listen: '127.0.0.1:0', bootnodes: [] });
  const { url } = await serveHistory(node, { listen: '127.0.0.1:0' });
  return async () => {
    const sent = request(url, { method: 'POST', headers: { 'content-type': 'application/json' } });
    createReadStream(path).pipe(sent);
    throw new Error(await text((await once(sent, 'response'))[0]));
  };
}

/** Asks a server on loopback whose every reply is the file. */
const client = (module, ask) => async (path) => {
  const server = createServer((_, response) => createReadStream(path).pipe(response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const [exports, { runtimeFrom }] = [await internal(module), await internal('base/runtime')];
  return () => ask(exports, `http://127.0.0.1:${server.address().port}`, runtimeFrom({}));
};

async function listOf(item, count) {
  return (await internal('base/rlp')).encodeList([Buffer.alloc(item.length * count, item)]);
}

async function bodyOf(transaction, count) {
  return (await internal('base/rlp')).encodeList([await listOf(transaction, count), RLP.encode([])]);
}

const TRANSACTION = RLP.encode(Buffer.alloc(500, 2));
const LOG = [Buffer.alloc(20, 1), [1, 2, 3].map((fill) => Buffer.alloc(32, fill)), Buffer.alloc(64, 4)];
const RECEIPT = RLP.encode([2, 1, 21_000, [LOG, LOG, LOG]]);
const LEAST_RECEIPT = RLP.encode([0, 1, 1, []]);

const chainFile = (write) => async (length, path) => {
  const { generateChain } = await import('waystone/testing');
  await write(path, await generateChain({ length }));
};
const ereFile = chainFile(async (...args) =>
  (await internal('testing/history/ere-writer')).writeEre(...args),
);
const era1File = chainFile(async (...args) => {
  const { tsImport } = await import('tsx/esm/api');
  return (await tsImport('../../../test/support/era1-writer.ts', import.meta.url)).writeEra1(...args);
});

/** An era1 file that ends after its blocks, which the usual writer would refuse to make. */
async function oversizedEra1(path, count, body) {
  const { generateChain } = await import('waystone/testing');
  const { keccak256 } = await internal('base/keccak');
  const file = new (await internal('testing/history/e2store-writer')).EntryWriter();
  const [parentHash, ...fields] = RLP.decode((await generateChain({ length: 1 }))[0].header.rlp);
  for (let number = 0, parent = parentHash; number < count; number++) {
    const header = RLP.encode([parent, ...fields.with(7, number)]);
    parent = keccak256(header);
    file.addPacked('header', header);
    file.addPacked('body', body);
    file.addPacked('receipts', RLP.encode([]));
    file.add('total difficulty', Buffer.alloc(32));
  }
  await file.save(path);
}

function registryOf(count) {
  const entryOf = (_, index) => ({
    relay_id: `0x${index.toString(16).padStart(40, '0')}`,
    endpoint: `https://relay-${index}.example/meshline/v1`,
    status: 'active',
  });
  return Buffer.from(JSON.stringify(Array.from({ length: count }, entryOf), null, 2));
}

const refuses = (label, reader, refusal, make) => ({ label, reader, refusal, make: (_, path) => make(path) });

export const REFUSALS = [
  refuses('a body of 32 MiB + 1', verifier('body'), /over the limit/, zeros(32 * MIB + 1)),
  refuses('a body of 33 million transactions', verifier('body'), /65536/, () => bodyOf(Buffer.of(2), 33e6)),
  refuses('receipts of 32 MiB + 1', verifier('receipts'), /over the limit/, zeros(32 * MIB + 1)),
  refuses('6 million receipts', verifier('receipts'), /65536/, () => listOf(LEAST_RECEIPT, 6e6)),
  refuses(
    'a header of 64 KiB + 1',
    decoder('history/block/header', (m, bytes) => m.decodeHeader(bytes)),
    /limit is 65536/,
    zeros(65_537),
  ),
  refuses('an archive entry that claims 4 GB', archive, /entry claims/, () =>
    Buffer.from('65320000000000000300ffffffff0000', 'hex'),
  ),
  refuses('an archived body that unpacks to 256 MiB', archive, /unpacks to more/, (path) =>
    oversizedEra1(path, 1, Buffer.alloc(256 * MIB)),
  ),
  refuses('an era1 file of 8,193 blocks', archive, /at most 8192/, (path) =>
    oversizedEra1(path, 8193, RLP.encode([[], []])),
  ),
  refuses(
    "an execution client's reply of 64 MiB",
    client('history/sources/client', (m, url, runtime) =>
      new m.ExecutionClient(url, { id: 1 }, runtime).checkChain(),
    ),
    /33554432|32 MiB/,
    zeros(64 * MIB),
  ),
  refuses('a JSON-RPC request of 65 MiB + 1', jsonRpc, /over the limit/, zeros(65 * MIB + 1)),
  refuses('a JSON-RPC batch of 1,001 calls', jsonRpc, /1 to 1000/, () => repeated('{}', 1001)),
  refuses('a JSON-RPC batch of 22 million calls', jsonRpc, /1 to 1000|values/, () => repeated('{}', 22e6)),
  refuses(
    'a node record of 301 bytes',
    decoder('discv5/enr', (m, bytes) => m.decodeEnr(bytes)),
    /limit of 300/,
    zeros(301),
  ),
  refuses(
    'a discv5 packet of 1,281 bytes',
    decoder('discv5/packet', (m, padding) => {
      const mask = new m.HeaderMask(padding);
      const header = m.encodeHeader(
        padding.subarray(0, 16),
        0,
        padding.subarray(0, 12),
        padding.subarray(0, 32),
      );
      return dropped(m.decodePacket(mask, m.encodePacket(mask, header, [padding.subarray(header.length)])));
    }),
    /dropped/,
    zeros(1281),
  ),
  refuses(
    'a uTP packet of 1,501 bytes',
    decoder('utp/packet', (m, bytes) => dropped(m.decodePacket(bytes))),
    /dropped/,
    () => Buffer.alloc(1501).fill(1, 0, 1),
  ),
  refuses(
    'an offer of 65 keys',
    decoder('portal/wire/messages', (m, bytes) => m.decodeMessage(bytes)),
    /over its limit/,
    () => Buffer.from(`0604000000${'04010000'.repeat(65)}`, 'hex'),
  ),
  refuses('a relay frame of 1 MiB + 1', frames, /longer than/, () => Buffer.from('818040', 'hex')),
  refuses('a relay key of 1,025 bytes', relayMessage, /1 to 1024/, () =>
    Buffer.from(`0804128108${'00'.repeat(1025)}`, 'hex'),
  ),
  refuses('JSON nested a million deep', json, /16 deep/, () => Buffer.alloc(MIB, '[')),
  refuses(
    'a route of 32 KiB + 1',
    decoder('relay/objects/route', (m, bytes) => m.readRoute(CONTEXT, bytes)),
    /at most 32768/,
    zeros(32_769),
  ),
  refuses(
    'a descriptor of 64 KiB',
    decoder('relay/objects/descriptor', (m, bytes) => m.verifyDescriptor(CONTEXT, bytes, 0)),
    /at most 65535/,
    zeros(65_536),
  ),
  refuses('a Registry file of 64 MiB', registry, /larger than 16 MiB/, zeros(64 * MIB)),
  refuses(
    "a Neo node's reply of 64 MiB",
    client('relay/membership/neo-registry', (m, url) => m.neoRegistry({ url, context: CONTEXT }).list({})),
    /33554432|32 MiB/,
    zeros(64 * MIB),
  ),
];

const grows = (label, usual, reader, make) => ({ label, usual, reader, make });

export const GROWTHS = [
  grows(
    'transactions in a body',
    300,
    decoder('history/block/body', (m, bytes) => m.bodyRoots(bytes)),
    (count) => bodyOf(TRANSACTION, count),
  ),
  grows(
    'receipts',
    300,
    decoder('history/block/receipts', (m, bytes) => m.receiptsRoot(bytes)),
    (count) => listOf(RECEIPT, count),
  ),
  grows('blocks in an era1 file', 800, archive, era1File),
  grows('blocks in an ere file', 800, archive, ereFile),
  grows('numbers in JSON', 50_000, json, (count) => repeated('0', count)),
  grows('objects in JSON', 34_000, json, (count) => repeated('{}', count)),
  grows('escapes in a JSON string', 34_000, json, (count) => repeated('\\n', count, '""')),
  grows('bytes in a frame, 16 at a time', 100_000, frames, async (length) =>
    (await internal('relay/transport/frames')).frame(Buffer.alloc(length)),
  ),
  grows('fields in a relay message', 50_000, relayMessage, (count) =>
    Buffer.from(`0804120100${'4200'.repeat(count)}`, 'hex'),
  ),
  grows('entries in a Registry file', 2000, registry, registryOf),
];
