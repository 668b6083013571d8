import { onTestFinished } from 'vitest';
import { runtimeFrom } from '../../../src/base/runtime.ts';
import { memoryDatabase } from '../../../src/base/store/memory-database.ts';
import { BeaconClient } from '../../../src/history/chain/beacon/client.ts';
import { PUBLIC_NETWORKS } from '../../../src/history/chain/beacon/network.ts';
import { BeaconStore } from '../../../src/history/chain/beacon/store.ts';
import { inline } from '../../../src/history/work.ts';
import { serveBeacon } from './server.js';

export async function serve(data) {
  const server = await serveBeacon(data);
  onTestFinished(server.close);
  return server;
}

/** A client of these servers, with what it logs. */
export function clientOf(
  servers,
  { network = PUBLIC_NETWORKS[1], checkpoint, clock, database = memoryDatabase() } = {},
) {
  const logged = [];
  const record = (fields, message) => logged.push({ ...fields, message });
  const runtime = runtimeFrom({ clock, log: { debug() {}, info: record, warn: record, error: record } });
  const store = new BeaconStore(database);
  const urls = servers.map(({ url }) => url);
  const client = new BeaconClient(urls, { ...runtime, store, network, checkpoint, work: inline });
  onTestFinished(() => client.close());
  return { client, store, database, logged };
}
