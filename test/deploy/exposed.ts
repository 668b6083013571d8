import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { createHistoryNode, serveGateway, serveHistory } from '../../src/api/history.ts';
import { blocks, CHAIN_ID } from '../server/nodes.ts';
import { lookAtClient, startBeacon, syncBeacon } from '../server/observing.ts';
import { servedNetwork } from '../server/relay-fixtures.ts';
import { LOCAL } from '../store/support.ts';
import { startHeaderServer } from '../support/header-server.js';
import { tempDir } from '../support/temp-dir.ts';

export const projectFile = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

export const dashboardQueries = () =>
  JSON.parse(projectFile('deploy/grafana-dashboard.json')).panels.flatMap(({ targets = [] }) =>
    targets.map(({ expr }) => expr),
  );

/** The text of `/metrics` on a Portal node with a client, a beacon API and a gateway, and on a relay. */
export async function exposedMetrics() {
  const client = await startHeaderServer({
    chainId: CHAIN_ID,
    headers: blocks.map(({ header }) => header.rlp),
  });
  const node = await createHistoryNode({
    ...LOCAL,
    chain: CHAIN_ID,
    headers: client.url,
    ...(await startBeacon({ nowSlot: 56 })).options,
    dataDir: tempDir(),
  });
  await Promise.all([lookAtClient(node), syncBeacon(node)]);
  const gateway = await serveGateway(node, { listen: '127.0.0.1:0' });
  const server = await serveHistory(node, { listen: '127.0.0.1:0', gateway });
  onTestFinished(async () => {
    for (const part of [server, gateway, node, client]) await part.close();
  });
  const urls = [server.url, (await servedNetwork(1)).servers[0].admin];
  return Promise.all(urls.map(async (url) => (await fetch(`${url}/metrics`)).text()));
}
