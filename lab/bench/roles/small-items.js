// A History node of any build, on a Sepolia archive whose blocks are mostly empty.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { sharedData } from '../lib/data.js';
import { inFlight } from '../lib/measure.js';

const FILE = join(sharedData, 'era1/sepolia-00021-b8814b14.era1');
const OFFLINE = { chain: 'sepolia', anchors: join(sharedData, 'anchors'), mirror: 'none' };
const listen = '127.0.0.1:0';

let api;

export async function load(build) {
  api = await import(pathToFileURL(join(build, 'dist/api/history.js')));
}

export async function importInto(dataDir, headersOnly) {
  await api.importHistory(FILE, { ...OFFLINE, dataDir, headersOnly });
}

export async function serve(dataDir) {
  return (await api.createHistoryNode({ ...OFFLINE, listen, dataDir, bootnodes: [] })).portal.enr;
}

/** As `history get` does it. With `everyItem`, each item is looked up, even an empty one that its header proves. */
export async function fetchRange(dataDir, holder, first, count, everyItem) {
  const node = await api.createHistoryNode({
    ...OFFLINE,
    listen,
    dataDir,
    bootnodes: [holder],
    visitor: true,
  });
  const lookUp = (index) =>
    Promise.all(['body', 'receipts'].map((kind) => node.overlay.get(api.contentKey(kind, first + index))));
  if (everyItem) await inFlight(64, count, lookUp);
  else for await (const _ of node.blocks(first, first + count - 1));
  await node.close();
}
