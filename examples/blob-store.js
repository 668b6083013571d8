// A SHA-256 blob store on a Portal overlay of its own: one node holds a file, and another fetches it by hash.
// Usage: npm run build && node examples/blob-store.js [FILE]      Without FILE, it moves 10 MB of random bytes.
import { hash, randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createPortalNode, defineOverlay } from 'waystone/portal';

const sha256 = (bytes) => hash('sha256', bytes, 'buffer');

const blobs = defineOverlay({
  name: 'blobs',
  protocolId: 0x5080,
  maxContentBytes: 16_000_000,
  validate: (key, content) => sha256(content).equals(key),
});

const file = process.argv[2] ? await readFile(process.argv[2]) : randomBytes(10_000_000);
const key = sha256(file);

const alice = await createPortalNode({ listen: '127.0.0.1:0', bootnodes: [] });
const bob = await createPortalNode({ listen: '127.0.0.1:0', bootnodes: [alice.enr] });
try {
  const aliceBlobs = await alice.addOverlay(blobs);
  await aliceBlobs.store(key, file);

  const bobBlobs = await bob.addOverlay(blobs);
  const copy = await bobBlobs.get(key);
  console.log(`fetched ${copy.length} bytes with SHA-256 ${sha256(copy).toString('hex')}`);
} finally {
  await Promise.all([alice.close(), bob.close()]);
}
