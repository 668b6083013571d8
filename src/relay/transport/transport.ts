import type { Message } from './messages.ts';
import type { RelayPeer } from './peer.ts';

/** The other end of a connection, as the transport has authenticated it. */
export interface Remote {
  readonly peerId: string;
  readonly ip: string;
}

/** What the DHT offers to its transport. */
export interface Service {
  /** Ours, to show in each handshake. */
  descriptor(): Uint8Array;
  /** Called in each handshake. Nothing passes over the connection unless it resolves. */
  admit(remote: Remote, descriptor: Uint8Array): Promise<void>;
  /** A rejection is a refusal, which ends the stream. */
  answer(remote: Remote, request: Message): Promise<Message>;
}

/** All that the DHT needs from the network: libp2p in a real node, a few timers in a simulation. */
export interface Transport {
  /** Until this is called, every connection is refused. */
  serve(service: Service): void;
  /** Connects if need be. Settles by itself, with a timeout of its own. */
  request(peer: RelayPeer, request: Message, signal: AbortSignal): Promise<{ from: Remote; reply: Message }>;
  /** Ends the stream that carried a bad reply. Other requests on it move to a new one. */
  resetStream(peerId: string): void;
  disconnect(peerId: string): void;
}
