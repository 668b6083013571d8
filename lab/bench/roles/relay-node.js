import { createRelayNode } from 'waystone/relay';
import { context, entries, LOOPBACK, NO_RATE_LIMITS, signers } from '../lib/relays.js';

export async function start(index, options) {
  const node = await createRelayNode({
    context,
    signer: signers[index],
    registry: { list: async () => entries },
    listen: LOOPBACK,
    fetch: async () => new Response(null, { status: 503 }),
    limits: NO_RATE_LIMITS,
    newAccountsPerPeer: { perSecond: Infinity, burst: Infinity },
    ...options,
  });
  return node.multiaddr;
}
