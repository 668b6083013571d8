import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { formatEndpoint } from '../../src/base/address.ts';
import { createPortalNode } from '../../src/portal/node.ts';
import { tempDir } from '../support/temp-dir.ts';
import { blobs, CHAIN_ID, createWorld } from './world.ts';

test('after node.key alone is restored on another port, peers learn the new address', async () => {
  async function start(options) {
    const portal = await createPortalNode({
      chainId: CHAIN_ID,
      listen: '127.0.0.1:0',
      bootnodes: [],
      ...options,
    });
    onTestFinished(portal.close);
    const overlay = await portal.addOverlay(blobs);
    await overlay.joined;
    return { portal, overlay };
  }
  const [peer, lost, restored] = [await start(), tempDir(), tempDir()];
  const bootnodes = [peer.portal.enr];
  const first = await start({ dataDir: lost, bootnodes });
  const { point, udp4 } = first.portal.discv5.enr;
  const known = () =>
    [peer.portal.discv5.table, peer.overlay.table].map((table) => table.get(point)?.peer.endpoint);
  await expect.poll(known).toEqual([udp4, udp4]);
  await first.portal.close();
  // So that the old port cannot be given out again.
  await start({ listen: formatEndpoint(udp4), chainId: 7 });

  copyFileSync(join(lost, 'node.key'), join(restored, 'node.key'));
  const moved = (await start({ dataDir: restored, bootnodes })).portal.discv5.enr.udp4;
  await expect.poll(known).toEqual([moved, moved]);
});

test("a node behind NAT leaves its peers' overlay tables too, and still fetches", async () => {
  const world = await createWorld();
  const at = (n) => ({ ip: `11.0.${n}.1`, port: 9009 });
  const peers = [await world.node({ host: { at: at(1) } })];
  for (const n of [2, 3]) peers.push(await world.node({ host: { at: at(n) }, bootnodes: [peers[0].enr] }));
  const { key, content } = world.blob(5000);
  await peers[2].overlay.store(key, content);
  world.network.tap(({ from, to }) => to.ip === at(9).ip && from.port !== 9009 && 'drop');
  const node = await world.node({
    host: { at: at(9), listen: { ip: '0.0.0.0', port: 9009 } },
    bootnodes: [peers[0].enr],
  });
  await world.clock.advance(25_000);
  expect(node.portal.reachability.state).toBe('unreachable');
  expect(peers.filter(({ overlay }) => overlay.table.get(node.point))).toEqual([]);
  expect(content.equals(await world.run(node.overlay.get(key)))).toBe(true);
});
