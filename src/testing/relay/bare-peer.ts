import type { Stream } from '@libp2p/interface';
import { multiaddr } from '@multiformats/multiaddr';
import { systemClock } from '../../base/clock.ts';
import { systemRandom } from '../../base/random.ts';
import { signDescriptor } from '../../relay/objects/descriptor.ts';
import type { Signer } from '../../relay/objects/neo.ts';
import { type RouteDraft, routeKeyOf } from '../../relay/objects/route.ts';
import { frame } from '../../relay/transport/frames.ts';
import { relayNoise } from '../../relay/transport/libp2p/noise.ts';
import { createStack, peerIdOf } from '../../relay/transport/libp2p/stack.ts';
import { encodeMessage, PROTOCOL, PUT_VALUE } from '../../relay/transport/messages.ts';

export interface BarePeerOptions {
  context: string;
  signer: Signer;
  /** As in its Registry entry. */
  endpoint: string;
}

export interface BarePeer {
  /** Opens a DHT stream to the relay at a multiaddr. */
  open(address: string): Promise<Stream>;
  /** A framed PUT_VALUE. The route is not checked. */
  putRequest(route: RouteDraft): Uint8Array;
  close(): Promise<void>;
}

const DESCRIPTOR_LIFETIME_MS = 86_400_000;

/** For tests on loopback: a peer that shakes hands as a relay does, and leaves every later byte to the caller. */
export async function startBarePeer({ context, signer, endpoint }: BarePeerOptions): Promise<BarePeer> {
  const peerKey = systemRandom.bytes(32);
  const encrypter = relayNoise({ descriptor: () => descriptor, admit: async () => {} });
  const host = await createStack(peerKey, '/ip4/127.0.0.1/tcp/0', [encrypter]);
  const descriptor = await signDescriptor(context, signer, {
    endpoints: [endpoint, `${host.services.listeners.addresses()[0]}/p2p/${await peerIdOf(peerKey)}`],
    expiresAtMs: systemClock.wallMs() + DESCRIPTOR_LIFETIME_MS,
  });
  return {
    open: (address) => host.dialProtocol(multiaddr(address), PROTOCOL),
    putRequest(route) {
      const [key, value] = [routeKeyOf(context, route.account), Buffer.from(JSON.stringify(route))];
      return frame(encodeMessage({ type: PUT_VALUE, key, value }));
    },
    close: async () => host.stop(),
  };
}
