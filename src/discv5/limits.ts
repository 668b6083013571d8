/** What peers can make a node hold or spend. A "subnet" is a public /24 or /48, or one local endpoint. */
export const DEFAULT_DISCV5_LIMITS = {
  /** Past this, the least recently used session is forgotten, and opened again when needed. */
  sessions: 4096,
  /** Past this, the subnet's oldest session is forgotten. */
  sessionsPerSubnet: 128,
  /** Under way at once, in each direction. One peer has at most one each way. */
  handshakes: 512,
  /** Each costs about a millisecond of CPU. Twice as many may come in a burst. */
  handshakesPerSecond: 400,
  handshakesPerSecondPerSubnet: 32,
  /** In each direction: ours that await a reply, and peers' that await a handler. */
  pendingRequests: 4096,
  pendingRequestsPerPeer: 256,
};

export type Discv5Limits = typeof DEFAULT_DISCV5_LIMITS;
