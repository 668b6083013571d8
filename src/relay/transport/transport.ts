import type { Message } from './messages.ts';
import type { RelayPeer } from './peer.ts';

/** The other end of a connection, as the transport has authenticated it. */
export interface Remote {
  readonly peerId: string;
  readonly ip: string;
}

/** One frame that a peer sent on `/meshline/relay/1.0.0`. */
export interface IncomingCall {
  readonly payload: Uint8Array;
  /** The peer is past its rate. The protocol wants that answered with an error, and not with a reset. */
  readonly isOverRate: boolean;
  /** Counts the frame against its sender as an invalid request. */
  onInvalid(): void;
}

/** What the DHT offers to its transport. */
export interface Service {
  /** Ours, to show in each handshake. */
  descriptor(): Uint8Array;
  /** Called in each handshake. Nothing passes over the connection unless it resolves. */
  admit(remote: Remote, descriptor: Uint8Array): Promise<void>;
  /** A rejection is a refusal, which ends the stream. Must settle by itself, as must `answerCall`. */
  answer(remote: Remote, request: Message): Promise<Message>;
  /** The response's frame, or nothing for a notification. A rejection ends the stream. */
  answerCall(remote: Remote, call: IncomingCall): Promise<Uint8Array | undefined>;
}

/** All that the DHT needs from the network: libp2p in a real node, a few timers in a simulation. */
export interface RelayTransport {
  /** Until this is called, every connection is refused. */
  serve(service: Service): void;
  /** Resolves once there is a connection to the peer, whose handshake has passed. */
  connect(peer: RelayPeer, signal: AbortSignal): Promise<void>;
  /** Connects if need be. Settles by itself, with a timeout of its own. */
  request(peer: RelayPeer, request: Message, signal: AbortSignal): Promise<{ from: Remote; reply: Message }>;
  /**
   * Sends one frame to a connected peer, on a stream of its own. Gives the frame that comes back, or nothing if
   * the peer closes the stream without one. Only the signal limits the wait.
   */
  call(peerId: string, payload: Uint8Array, signal: AbortSignal): Promise<Uint8Array | undefined>;
  /** Ends the stream that carried a bad reply to this type of request. Other requests on it move to a new one. */
  resetStream(peerId: string, type: Message['type']): void;
  disconnect(peerId: string): void;
}

/** Counts since the start, over both of the relay's protocols. */
export interface Traffic {
  /** Well-formed requests from peers. */
  requestsIn: number;
  /** Requests that we sent. One that moves to a new stream counts again. */
  requestsOut: number;
  /** Peers' streams that we reset: for an invalid request, a rate or memory limit, or a stall. */
  refused: number;
  /** Of frames, without what Yamux, Noise and TCP add. */
  bytesIn: number;
  bytesOut: number;
  /** Open now. */
  connections: number;
}
