import { base58 } from '@scure/base';
import { expect } from 'vitest';
import { generateSigner, relayIdOf, signRoute } from '../../src/api/relay.ts';
import { sha256 } from '../../src/base/bytes.ts';
import { cosignRoute, documentOf } from '../../src/relay/objects/route.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';

export const context = `neo:7:0x${'ab'.repeat(20)}`;
export const LOOPBACK = '/ip4/127.0.0.1/tcp/0';

export const signerNamed = (name) => generateSigner(seededRandom(name));
export const idOf = (signer) => relayIdOf(signer.publicKey);
export const peerIdNamed = (name) => base58.encode(Uint8Array.of(0x12, 0x20, ...sha256(Buffer.from(name))));
export const json = (value) => Buffer.from(JSON.stringify(value));

/** Its endpoint has port 0, so a node that fetches from it dials nothing. */
export const entryFor = (signer, status = 'active') => ({
  relay_id: idOf(signer),
  endpoint: `https://127.0.0.1:0/${idOf(signer)}`,
  status,
});

/** A route with both signatures, made without any node. */
export async function finalRoute(signer, home, options = {}) {
  const draft = await signRoute({ context, signer, relayId: idOf(home), ...options });
  return documentOf(await cosignRoute(context, draft, home));
}

export const failure = (code, message = /./) =>
  expect.objectContaining({ name: 'WaystoneError', code, message: expect.stringMatching(message) });

export const refusal = (protocolCode, message = /./) =>
  expect.objectContaining({ protocolCode, message: expect.stringMatching(message) });
