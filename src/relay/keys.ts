import { existsSync } from 'node:fs';
import { link, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fromHex, toHex } from '../base/bytes.ts';
import { messageOf, WaystoneError } from '../base/errors.ts';
import { systemRandom } from '../base/random.ts';
import { peerIdOf } from './libp2p/host.ts';
import { PRIVATE_KEY_BYTES, relayIdOf, type Signer, signerFrom } from './objects/neo.ts';

export interface RelayIdentity {
  /** What the Registry lists. */
  readonly relayId: string;
  readonly peerId: string;
}

/** Creates a relay's two keys in `dataDir`, unless they are there already. */
export async function initRelay(dataDir: string): Promise<RelayIdentity> {
  const { publicKey } = await loadSigner(dataDir);
  return { relayId: relayIdOf(publicKey), peerId: await peerIdOf(await loadPeerKey(dataDir)) };
}

/** The relay's Neo account. */
export function loadSigner(dataDir: string | undefined): Promise<Signer> {
  return loadKey(dataDir, 'relay.key', signerFrom);
}

/** The seed of the relay's libp2p key. */
export function loadPeerKey(dataDir: string | undefined): Promise<Uint8Array> {
  return loadKey(dataDir, 'peer.key', (key) => key);
}

/** Keys never come from an injected `Random`, which may be seeded. */
async function loadKey<T>(
  dataDir: string | undefined,
  name: string,
  use: (key: Uint8Array) => T,
): Promise<T> {
  if (dataDir === undefined) return use(systemRandom.bytes(PRIVATE_KEY_BYTES));
  const path = join(dataDir, name);
  try {
    if (!existsSync(path)) await createKey(dataDir, path);
    const key = fromHex((await readFile(path, 'utf8')).trim());
    if (key.length !== PRIVATE_KEY_BYTES) throw new WaystoneError('invalid', 'expected 64 hex digits');
    return use(key);
  } catch (cause) {
    const code = cause instanceof WaystoneError ? cause.code : 'storage';
    throw new WaystoneError(code, `cannot use the key file ${path}: ${messageOf(cause)}`, { cause });
  }
}

/** The file appears whole or not at all, and never replaces one that another process made first. */
async function createKey(dataDir: string, path: string): Promise<void> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const draft = `${path}.${toHex(systemRandom.bytes(6))}`;
  try {
    await writeFile(draft, `${toHex(systemRandom.bytes(PRIVATE_KEY_BYTES))}\n`, { mode: 0o600, flush: true });
    await link(draft, path);
  } catch (error) {
    if (!existsSync(path)) throw error;
  } finally {
    await rm(draft, { force: true });
  }
}
