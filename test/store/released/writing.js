// What the scripts that write fixtures share. Their argument is a built checkout of a release.
import '../../support/loopback-only.js';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';

export const released = (module) => import(resolve(process.argv[2], `dist/${module}.js`));
export const root = mkdtempSync(join(tmpdir(), 'waystone-released-'));

const { createRouteClient, generateSigner, loadAccount, serveRelay, signRoute } = await released('api/relay');
const { createRelayTestNetwork } = await released('api/testing');
const { seededRandom } = await released('testing/seeded-random');

/** Writes the directories `relay-0` and `client`. `optionsFor` gives the options of each revision's `publish`. */
export async function writeRelays({ optionsFor, beforeClosing } = {}) {
  const network = await createRelayTestNetwork({ size: 2, dataDir: root });
  const { context, nodes } = network;
  const [home] = nodes;
  for (let revision = 1; revision <= 5; revision++) {
    const signer = generateSigner(seededRandom(`account ${revision}`));
    const draft = await signRoute({ context, signer, relayId: home.relayId, revision });
    await home.publish(draft, optionsFor?.(revision));
  }
  const server = await serveRelay(home, { http: '127.0.0.1:0', admin: '127.0.0.1:0' });
  const dataDir = join(root, 'client');
  const entry = { relay_id: home.relayId, endpoint: 'https://127.0.0.1:0/0', status: 'active' };
  const client = await createRouteClient({
    context,
    dataDir,
    registry: { list: async () => [entry] },
    fetch: async () => new Response(home.descriptor()),
  });
  const { route } = await client.publish(await loadAccount(dataDir), { admin: server.admin });
  await beforeClosing?.();
  await Promise.all([client.close(), server.close()]);
  await network.close();
  return { context, peerId: home.peerId, account: route.account, revision: route.revision };
}

export function filesIn(directories) {
  const read = (path) => readdirSync(path).map((file) => [file, readFileSync(join(path, file), 'base64')]);
  return Object.fromEntries(directories.map((directory) => [directory, read(join(root, directory))]));
}

export function saveFixture(version, fixture) {
  const packed = gzipSync(JSON.stringify(fixture), { level: 9 });
  writeFileSync(new URL(`directories-${version}.json.gz`, import.meta.url), packed);
  rmSync(root, { recursive: true });
}
