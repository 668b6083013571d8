export interface UtpLimits {
  /** What one connection holds that no read has asked for, packets out of order included. */
  receiveWindowBytes: number;
  /** The same, for all connections together. A pending read makes progress even when this is spent. */
  totalReceiveBytes: number;
  /** `write` waits while more than this has not been sent once. */
  sendBufferBytes: number;
  /** Finished connections that are remembered, to answer a peer that missed our last ack. */
  maxLingering: number;
  /** For the handshake, on both sides. Nimbus repeats a SYN after 3 to 3.5 s. */
  connectTimeoutMs: number;
  /** Silence that fails a connection, and how long a finished one lingers. Nimbus probes a closed window after 15 s. */
  idleTimeoutMs: number;
}

export const DEFAULT_UTP_LIMITS: UtpLimits = {
  receiveWindowBytes: 1024 * 1024,
  totalReceiveBytes: 32 * 1024 * 1024,
  sendBufferBytes: 256 * 1024,
  maxLingering: 2048,
  connectTimeoutMs: 5000,
  idleTimeoutMs: 20_000,
};
