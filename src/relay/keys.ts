import { join } from 'node:path';
import { systemRandom } from '../base/random.ts';
import { loadKeyFile } from '../base/store/key-file.ts';
import { addressOf, PRIVATE_KEY_BYTES, relayIdOf, type Signer, signerFrom } from './objects/neo.ts';
import { peerIdOf } from './transport/libp2p/stack.ts';

export interface RelayIdentity {
  /** What the Registry lists. */
  readonly relayId: string;
  readonly peerId: string;
  /** The Neo address of the same account as `relayId`. It signs the registration, and pays its fee. */
  readonly address: string;
}

/** Creates a relay's two keys in `dataDir`, unless they are there already. `signer` stands in for the Neo one. */
export async function initRelay(
  dataDir: string,
  { signer }: { signer?: Signer } = {},
): Promise<RelayIdentity> {
  const { publicKey } = signer ?? (await loadSigner(dataDir));
  const peerId = await peerIdOf(await loadPeerKey(dataDir));
  return { relayId: relayIdOf(publicKey), peerId, address: addressOf(publicKey) };
}

/** The relay's Neo account. */
export function loadSigner(dataDir: string | undefined): Promise<Signer> {
  return loadKey(dataDir, 'relay.key', signerFrom);
}

export const ACCOUNT_KEY_FILE = 'account.key';

/** The account kept in `dataDir`, which is created the first time. */
export function loadAccount(dataDir: string): Promise<Signer> {
  return loadKey(dataDir, ACCOUNT_KEY_FILE, signerFrom);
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
  return loadKeyFile(join(dataDir, name), () => systemRandom.bytes(PRIVATE_KEY_BYTES), use);
}
