import { hash } from 'node:crypto';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inFlight } from '../lib/measure.js';

const ITEM_BYTES = 256;
const sha256 = (bytes) => hash('sha256', bytes, 'buffer');

let node;
let overlay;
let stored = 0;

function item(index) {
  const content = Buffer.alloc(ITEM_BYTES);
  content.writeUInt32BE(index);
  return [sha256(content), content];
}

/** `held` is how many items the directory has already. */
export async function start(dataDir, build, held = 0) {
  stored = held;
  const { createPortalNode, defineOverlay } = await import(pathToFileURL(join(build, 'dist/api/portal.js')));
  const validate = (key, content) => sha256(content).equals(key);
  const blobs = defineOverlay({ name: 'blobs', protocolId: 0x5080, maxContentBytes: ITEM_BYTES, validate });
  node = await createPortalNode({ dataDir, listen: '127.0.0.1:0', bootnodes: [] });
  overlay = await node.addOverlay(blobs);
}

export const close = () => node.close();

export function write(count, width) {
  return inFlight(width, count, async () => {
    if (!(await overlay.store(...item(stored++)))) throw new Error('not stored');
  });
}

export function read(count) {
  for (let done = 0; done < count; done++) {
    if (!overlay.getLocal(item(Math.floor(Math.random() * stored))[0])) throw new Error('not found');
  }
}
