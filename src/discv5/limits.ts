/** What peers can make a node hold or spend. A "subnet" is a public /24 or /48, or one local endpoint. */
export interface Discv5Limits {
  /** Past this, the least recently used session is forgotten, and opened again when needed. */
  sessions: number;
  /** Past this, the subnet's oldest session is forgotten. */
  sessionsPerSubnet: number;
  /** Under way at once, in each direction. One peer has at most one each way. */
  handshakes: number;
  /** Each costs about a millisecond of CPU. Twice as many may come in a burst. */
  handshakesPerSecond: number;
  handshakesPerSecondPerSubnet: number;
  /** In each direction: ours that await a reply, and peers' that await a handler. */
  pendingRequests: number;
  pendingRequestsPerPeer: number;
}

export const DEFAULT_DISCV5_LIMITS: Readonly<Discv5Limits> = {
  sessions: 4096,
  sessionsPerSubnet: 128,
  handshakes: 512,
  handshakesPerSecond: 400,
  handshakesPerSecondPerSubnet: 32,
  pendingRequests: 4096,
  pendingRequestsPerPeer: 256,
};
