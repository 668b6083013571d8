export const DEFAULT_UTP_LIMITS = {
  /** What one connection holds that no read has asked for, packets out of order included. */
  receiveWindowBytes: 1024 * 1024,
  /** The same, for all connections together. A pending read makes progress even when this is spent. */
  totalReceiveBytes: 32 * 1024 * 1024,
  /** `write` waits while more than this has not been sent once. */
  sendBufferBytes: 256 * 1024,
  /** Finished connections that are remembered, to answer a peer that missed our last ack. */
  maxLingering: 2048,
  /** For the handshake, on both sides. Nimbus repeats a SYN after 3 to 3.5 s. */
  connectTimeoutMs: 5000,
  /** Silence that fails a connection, and how long a finished one lingers. Nimbus probes a closed window after 15 s. */
  idleTimeoutMs: 20_000,
};

export type UtpLimits = typeof DEFAULT_UTP_LIMITS;
