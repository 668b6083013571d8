/** What a gateway has done since it started, and what it holds now. */
export interface GatewayStats {
  /** Calls that the node answered itself, `eth_getLogs` among them. */
  readonly answeredCalls: number;
  /** Calls that were passed to the upstream client. */
  readonly forwardedCalls: number;
  /** Times that the upstream client gave no answer. Its own errors, such as a revert, are answers. */
  readonly upstreamFailures: number;
  /** Why an upstream client other than the node's own cannot be used, while it cannot. */
  readonly upstreamProblem?: string;
  /** Calls and requests that were refused for a limit on rate or memory. */
  readonly refusedCalls: number;
  /** Connections that were closed because their client had stopped reading. */
  readonly droppedConnections: number;
  readonly webSockets: number;
  readonly subscriptions: number;
  /** Answers in memory: those being made, and those that their clients have yet to read. */
  readonly replyBytes: number;
}
