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
