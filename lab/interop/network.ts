import { expect, onTestFinished } from 'vitest';
import { toHex } from '../../src/base/bytes.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { parseEnr } from '../../src/discv5/enr.ts';
import { bindUdp } from '../../src/discv5/socket.ts';
import { contentKey } from '../../src/history/content-key.ts';
import { createHistoryNode } from '../../src/history/node.ts';
import { Link } from '../../src/testing/link.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { realBlocks } from '../../test/history/fixtures.ts';
import { startHeaderServer } from '../../test/support/header-server.js';
import { NIMBUS_CHAIN_ID, startNimbus } from './nimbus.js';

export const blocks = realBlocks();

/** The body and the receipts of each block. */
export const items = blocks.flatMap((block) =>
  ['body', 'receipts'].map((kind) => ({
    name: `${block.number} ${kind}`,
    key: contentKey(kind, block.number),
    content: block[kind],
    header: block.rlp,
    kind,
  })),
);

export const largestItems = items.toSorted((a, b) => b.content.length - a.content.length);

function closedWithTest(resource) {
  onTestFinished(() => resource.close());
  return resource;
}

export async function headerServer() {
  const headers = blocks.map(({ rlp }) => rlp);
  return closedWithTest(await startHeaderServer({ chainId: NIMBUS_CHAIN_ID, headers }));
}

/** Both kinds of node have `local`, `fetch`, `gossip` and `tables`, so that a test can run each way. */
export async function nimbus({ holding = [], ...options } = {}) {
  const node = closedWithTest(await startNimbus({ headersUrl: (await headerServer()).url, ...options }));
  const { rpc } = node;

  for (const item of holding) await rpc('portal_historyStore', toHex(item.key), toHex(item.content));
  return {
    ...node,
    local: ({ key }) => rpc('portal_historyLocalContent', toHex(key)).catch(() => undefined),
    /** By the methods that validate against a header. */
    fetch: ({ kind, header }) =>
      rpc(kind === 'body' ? 'portal_historyGetBlockBody' : 'portal_historyGetReceipts', toHex(header)),
    gossip: ({ key, content }) => rpc('portal_historyPutContent', toHex(key), toHex(content)),
    async tables() {
      const infos = await Promise.all([
        rpc('discv5_routingTableInfo'),
        rpc('portal_historyRoutingTableInfo'),
      ]);
      return infos.map(({ buckets }) => buckets.flat().map(BigInt));
    },
  };
}

export async function waystone({ holding = [], ...options } = {}) {
  const node = closedWithTest(
    await createHistoryNode({
      chain: NIMBUS_CHAIN_ID,
      listen: '127.0.0.1:0',
      bootnodes: [],
      headers: (number) => blocks.find((block) => block.number === number)?.rlp,
      ...options,
    }),
  );
  const { portal, overlay } = node;
  await overlay.joined;
  for (const { key, content } of holding) await overlay.store(key, content);
  return {
    overlay,
    discv5: portal.discv5,
    enr: portal.enr,
    nodeId: portal.nodeId,
    contactOf: ({ enr }) => portal.discv5.contactOf(parseEnr(enr)),
    async local({ key }) {
      const content = overlay.getLocal(key);
      return content && toHex(content);
    },
    fetch: async ({ key }) => toHex(await overlay.get(key)),
    gossip: ({ key, content }) => overlay.put(key, content),
    tables: async () =>
      [portal.discv5.table, overlay.table].map((table) => table.live().map(({ point }) => point)),
  };
}

/** Each pings the other, after which each will ask the other and gossip to it. */
export async function introduce(ours, theirs) {
  await ours.overlay.ping(theirs.enr);
  await theirs.rpc('portal_historyPing', ours.enr);
}

/** Compares without printing megabytes of hex. */
export function expectContent(hex, { name, content }) {
  expect(hex === toHex(content), `${name} is the same, byte for byte`).toBe(true);
}

export async function expectToArrive(node, item) {
  await expect.poll(async () => (await node.local(item)) !== undefined, { message: item.name }).toBe(true);
  expectContent(await node.local(item), item);
}

/** A loopback socket behind an imperfect path. `drops` sees each datagram first, and may lose it. */
export async function impairedSocket() {
  const socket = await bindUdp({ ip: '127.0.0.1', port: 0 });
  const { clock } = runtimeFrom({});
  const link = new Link(clock, seededRandom(1));
  const carry = (direction, datagram, arrive) => {
    if (!impaired.drops(datagram, direction)) link.carry(datagram.length, arrive);
  };
  const impaired = {
    link,
    drops: () => false,
    address: socket.address,
    send: (datagram, to) => carry('out', datagram, () => socket.send(datagram, to)),
    onDatagram: (receive) =>
      socket.onDatagram((datagram, from) => carry('in', datagram, () => receive(datagram, from))),
    close: () => socket.close(),
  };
  return impaired;
}
