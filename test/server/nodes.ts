import { expect, onTestFinished } from 'vitest';
import { contentKey, createHistoryNode, serveHistory } from '../../src/api/history.ts';
import { createPortalNode } from '../../src/api/portal.ts';
import { generateChain, headersOf } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { systemClock } from '../../src/base/clock.ts';
import { endpointFields, formatEnr, signEnr } from '../../src/discv5/enr.ts';
import { generatePrivateKey } from '../../src/discv5/identity.ts';
import { RESEND_MS } from '../../src/discv5/session/transport.ts';
import { bindUdp } from '../../src/discv5/socket.ts';
import { portalField } from '../../src/portal/wire/versions.ts';
import { gullibleHistory } from '../../src/testing/portal/network.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { rpcClient } from '../support/rpc.js';

export const CHAIN_ID = 1337;
export const UNKNOWN_ID = `0x${'ab'.repeat(32)}`;
export const FULL_RADIUS = `0x${'ff'.repeat(32)}`;
const ALONE = { listen: '127.0.0.1:0', bootnodes: [] };
const random = seededRandom('silent peers');

/** Real time, in which timers longer than a resend never fire, so that no upkeep changes a table under a test. */
const clock = {
  ...systemClock,
  after: (ms, run) => (ms > RESEND_MS ? () => {} : systemClock.after(ms, run)),
};

export const blocks = await generateChain({ length: 8 });
/** The same block numbers, with other headers and content. */
export const forgedBlocks = await generateChain({ length: 8, seed: 'forged' });

/** A key and its value, as JSON-RPC takes them. */
export const itemOf = (block, kind = 'body') => [
  toHex(contentKey(kind, block.header.number)),
  toHex(block[kind]),
];

/** Matches a JSON-RPC error. */
export const rpcError = (code, pattern = /./) => ({ code, message: expect.stringMatching(pattern) });

/** A History node that knows no peer, with JSON-RPC. Logging an error fails the test. */
export async function startNode(options = {}) {
  const errors = [];
  const log = {
    debug() {},
    info() {},
    warn() {},
    error: (fields, message) => errors.push({ message, ...fields }),
  };
  const node = await createHistoryNode({
    ...ALONE,
    chain: CHAIN_ID,
    headers: headersOf(blocks),
    log,
    clock,
    ...options,
  });
  const server = await serveHistory(node, { listen: '127.0.0.1:0', log });
  onTestFinished(async () => {
    await server.close();
    await node.close();
    expect(errors).toEqual([]);
  });
  await node.overlay.joined;
  const { enr, nodeId, discv5 } = node.portal;
  return { node, enr, nodeId, port: discv5.enr.udp4.port, url: server.url, rpc: rpcClient(server.url) };
}

export const startNodes = (count, options) =>
  Promise.all(Array.from({ length: count }, () => startNode(options)));

/** A peer that serves whatever it is given. */
export async function startForger(...forgeries) {
  const portal = await createPortalNode({ ...ALONE, chainId: CHAIN_ID });
  onTestFinished(portal.close);
  const overlay = await portal.addOverlay(gullibleHistory());
  for (const block of forgeries) {
    for (const kind of ['body', 'receipts'])
      await overlay.store(contentKey(kind, block.header.number), block[kind]);
  }
  return portal;
}

/** The record of a socket that is ours for the length of the test, and never answers. */
export async function silentPeer(fields = { p: portalField(CHAIN_ID) }) {
  const socket = await bindUdp({ ip: '127.0.0.1', port: 0 });
  onTestFinished(socket.close);
  const record = signEnr(generatePrivateKey(random), 1n, { ...fields, ...endpointFields(socket.address) });
  return { enr: formatEnr(record), nodeId: toHex(record.nodeId) };
}
