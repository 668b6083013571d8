import { sleep } from '../../base/clock.ts';
import { randomBelow } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { RelayPeer } from '../transport/peer.ts';

export interface HeartbeatSettings extends Pick<Runtime, 'clock' | 'random'> {
  signal: AbortSignal;
  /** The peers that are taken to be answering. */
  live(): RelayPeer[];
  /** When any peer last sent us a request or a reply. */
  heardAtMs(): number;
  /** Rejects if the peer does not answer, which also marks it as failed. */
  probe(peer: RelayPeer): Promise<unknown>;
}

/** With two probes of at most 10 s after it, a relay that is cut off knows within 50 s. */
const QUIET_MS = 30_000;

/**
 * Finds out soon when a relay has lost every peer, however seldom each one is probed. After a quiet spell it
 * probes one peer, and if that fails, all of them. A busy relay sends nothing. Runs until the signal aborts.
 */
export async function keepHeartbeat(settings: HeartbeatSettings): Promise<void> {
  const { clock, random, signal, live, heardAtMs, probe } = settings;
  const quietForMs = (): number => clock.nowMs() - heardAtMs();
  while (!signal.aborted) {
    const leftMs = QUIET_MS - quietForMs();
    await sleep(clock, leftMs > 0 ? leftMs : QUIET_MS, signal).catch(() => {});
    if (signal.aborted || quietForMs() < QUIET_MS - 1) continue;
    const peers = live();
    const chosen = peers[randomBelow(random, peers.length)];
    if (chosen) await probe(chosen).catch(() => {});
    if (quietForMs() >= QUIET_MS - 1) await Promise.allSettled(live().map(probe));
  }
}
