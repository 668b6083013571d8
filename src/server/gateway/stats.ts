/** What a gateway has done since it started, and what it holds now. */
export interface GatewayStats {
  /** Calls that the node answered itself, `eth_getLogs` among them. */
  readonly answeredCalls: number;
  /** Calls that were passed to the upstream client. */
  readonly forwardedCalls: number;
  /** Times that the upstream client gave no answer. Its own errors, such as a revert, are answers. */
  readonly upstreamFailures: number;
  /** Calls and requests that were refused for a limit on rate or memory. */
  readonly refusedCalls: number;
  /** Connections that were closed because their client had stopped reading. */
  readonly droppedConnections: number;
  readonly webSockets: number;
  readonly subscriptions: number;
  /** Replies in memory, with the room that running calls have reserved. */
  readonly replyBytes: number;
}
