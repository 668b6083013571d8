import { onAbort } from '../../base/async/abort.ts';
import { FairQuota, type GiveUp, type Taker } from '../../base/async/fair-quota.ts';
import { Quota, type QuotaLimits, type Release } from '../../base/async/quota.ts';
import { Semaphore } from '../../base/async/semaphore.ts';
import type { Clock } from '../../base/clock.ts';
import { type Contact, originOf } from '../../discv5/contact.ts';
import type { UtpSocket } from '../../utp/socket.ts';
import { DownloadQueue } from './download-queue.ts';
import { MinimumRate } from './minimum-rate.ts';
import { Transfer } from './transfer.ts';

const MIB = 2 ** 20;

/** Shared by all the overlays of a node. What peers start and what we start never compete for a limit. */
export interface TransferLimits {
  /** uTP transfers that answer peers' FindContent. */
  uploads: QuotaLimits;
  /** Peers' offers that are being judged or received. */
  offersIn: QuotaLimits;
  /** Our offers under way. More wait their turn. */
  offersOut: QuotaLimits;
  /** Content lookups under way, each with at most one download. More wait their turn. */
  lookups: number;
  /** Content held in memory for transfers that peers started. */
  bytesForPeers: QuotaLimits;
  /** Content held in memory for transfers that we started. */
  bytesForUs: QuotaLimits;
}

export const DEFAULT_TRANSFER_LIMITS: TransferLimits = {
  uploads: { total: 1024, perPeer: 192 },
  offersIn: { total: 128, perPeer: 8 },
  offersOut: { total: 64, perPeer: 4 },
  lookups: 128,
  bytesForPeers: { total: 256 * MIB, perPeer: 32 * MIB },
  bytesForUs: { total: 256 * MIB, perPeer: 128 * MIB },
};

/** A permit for one transfer that a peer starts. */
export interface Permit {
  /** Aborts if the permit goes to another peer, or the node closes. */
  readonly revoked: AbortSignal;
  /** Picks the id that the peer is to connect to. */
  listen(): { connectionId: number; transfer: Transfer };
  readonly release: Release;
}

/** A node's content transfers over uTP, within its limits on their number and their memory. */
export class Transfers {
  readonly queue: DownloadQueue;
  readonly lookups: Semaphore;
  readonly offersOut: Quota;
  readonly #utp: UtpSocket<Contact>;
  readonly #closing: AbortSignal;
  readonly #permits: Record<'upload' | 'offer', FairQuota>;
  readonly #forPeers: { bytes: FairQuota; rate: MinimumRate };
  readonly #forUs: { bytes: Quota; rate: MinimumRate };

  constructor(utp: UtpSocket<Contact>, clock: Clock, closing: AbortSignal, limits: TransferLimits) {
    this.queue = new DownloadQueue(clock);
    this.lookups = new Semaphore(limits.lookups);
    this.offersOut = new Quota(limits.offersOut);
    this.#utp = utp;
    this.#closing = closing;
    this.#permits = { upload: new FairQuota(limits.uploads), offer: new FairQuota(limits.offersIn) };
    this.#forPeers = { bytes: new FairQuota(limits.bytesForPeers), rate: new MinimumRate(clock) };
    this.#forUs = { bytes: new Quota(limits.bytesForUs), rate: new MinimumRate(clock) };
  }

  /** Connects to an id that the peer gave us. */
  connect(peer: Contact, connectionId: number, signal: AbortSignal): Transfer {
    const { bytes, rate } = this.#forUs;
    const stream = this.#utp.connect(peer, connectionId);
    const reserve = (size: number): Promise<Release> => bytes.take(peer.key, size, signal);
    return new Transfer({ stream, peerKey: peer.key, rate, reserve, signal });
  }

  /** Tells the peer that we will not connect to the id that it gave us, if it gave one. */
  decline(peer: Contact, connectionId: number | undefined): void {
    if (connectionId !== undefined) this.#utp.decline(peer, connectionId);
  }

  /** Undefined if we are too busy to send this peer content that it asks for, or to take its offer. */
  permit(kind: 'upload' | 'offer', peer: Contact): Permit | undefined {
    const taker: Taker = { key: peer.key, group: originOf(peer.endpoint) };
    const revoking = new AbortController();
    const revoke = (reason: unknown): true => {
      revoking.abort(reason);
      return true;
    };
    const release = this.#permits[kind].tryTake(taker, 1, revoke);
    if (!release) return undefined;
    const stopListening = onAbort(this.#closing, revoke);
    const [{ signal }, { bytes, rate }] = [revoking, this.#forPeers];
    const reserve = (size: number, giveUp: GiveUp): Promise<Release> =>
      bytes.take(taker, size, signal, giveUp);
    return {
      revoked: signal,
      listen: () => {
        const { connectionId, stream } = this.#utp.listen(peer);
        return { connectionId, transfer: new Transfer({ stream, peerKey: peer.key, rate, reserve, signal }) };
      },
      release() {
        stopListening();
        release();
      },
    };
  }
}
