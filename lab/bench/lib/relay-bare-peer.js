import { randomBytes } from 'node:crypto';
import { multiaddr } from '@multiformats/multiaddr';
import { signDescriptor } from '../../../dist/relay/objects/descriptor.js';
import { routeKeyOf } from '../../../dist/relay/objects/route.js';
import { frame } from '../../../dist/relay/transport/frames.js';
import { relayNoise } from '../../../dist/relay/transport/libp2p/noise.js';
import { createStack, peerIdOf } from '../../../dist/relay/transport/libp2p/stack.js';
import { encodeMessage, PROTOCOL, PUT_VALUE } from '../../../dist/relay/transport/messages.js';

/** A peer on loopback that shakes hands as a relay does, and leaves every later byte to the caller. */
export async function startBarePeer({ context, signer, endpoint }) {
  const peerKey = randomBytes(32);
  const encrypter = relayNoise({ descriptor: () => descriptor, admit: async () => {} });
  const host = await createStack(peerKey, '/ip4/127.0.0.1/tcp/0', [encrypter]);
  const descriptor = await signDescriptor(context, signer, {
    endpoints: [endpoint, `${host.services.listeners.addresses()[0]}/p2p/${await peerIdOf(peerKey)}`],
    expiresAtMs: Date.now() + 86_400_000,
  });
  return {
    open: (address) => host.dialProtocol(multiaddr(address), PROTOCOL),
    /** A framed PUT_VALUE. The route is not checked. */
    putRequest(route) {
      const [key, value] = [routeKeyOf(context, route.account), Buffer.from(JSON.stringify(route))];
      return frame(encodeMessage({ type: PUT_VALUE, key, value }));
    },
    close: async () => host.stop(),
  };
}
