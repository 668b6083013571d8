import { withAnySignal } from '../../base/async/abort.ts';
import { FairQuota, type Taker } from '../../base/async/fair-quota.ts';
import { Quota, type Release } from '../../base/async/quota.ts';
import type { Clock } from '../../base/clock.ts';
import { type Contact, originOf } from '../../discv5/contact.ts';
import type { UtpSocket, UtpStream } from '../../utp/socket.ts';
import type { TransferLimits } from '../limits.ts';
import { DownloadQueue } from './download-queue.ts';
import { MinimumRate } from './minimum-rate.ts';
import { Transfer, type TransferOptions } from './transfer.ts';

type Work<T> = (transfer: Transfer) => Promise<T>;

export interface TransfersOptions {
  utp: UtpSocket<Contact>;
  clock: Clock;
  closing: AbortSignal;
  limits: TransferLimits;
}

/** A permit for one transfer that a peer starts. */
export interface Permit {
  /** Aborts if the permit goes to another peer. */
  readonly displaced: AbortSignal;
  /** Picks the id that the peer is to connect to, and runs `work` on that stream. */
  listen(work: Work<void>): { connectionId: number; done: Promise<void> };
  readonly release: Release;
}

/** A node's content transfers over uTP, within its limits on their number and their memory. */
export class Transfers {
  readonly queue: DownloadQueue;
  readonly #utp: UtpSocket<Contact>;
  readonly #closing: AbortSignal;
  readonly #uploads: FairQuota;
  readonly #offersIn: FairQuota;
  readonly #offersOut: Quota;
  readonly #bytesForPeers: FairQuota;
  readonly #bytesForUs: Quota;
  readonly #rateForPeers: MinimumRate;
  readonly #rateForUs: MinimumRate;

  constructor({ utp, clock, closing, limits }: TransfersOptions) {
    this.#utp = utp;
    this.queue = new DownloadQueue(clock);
    this.#rateForPeers = new MinimumRate(clock);
    this.#rateForUs = new MinimumRate(clock);
    this.#closing = closing;
    this.#uploads = new FairQuota(limits.uploads);
    this.#offersIn = new FairQuota(limits.offersIn);
    this.#offersOut = new Quota(limits.offersOut);
    this.#bytesForPeers = new FairQuota(limits.bytesForPeers);
    this.#bytesForUs = new Quota(limits.bytesForUs);
  }

  /** Undefined if we are too busy to send this peer content that it asks for. */
  permitUpload(peer: Contact): Permit | undefined {
    return this.#permit(this.#uploads, peer);
  }

  /** Undefined if we are too busy to take this peer's offer. */
  permitOffer(peer: Contact): Permit | undefined {
    return this.#permit(this.#offersIn, peer);
  }

  /** Waits until one more of our offers may go to this peer. */
  turnToOffer(peer: Contact, signal: AbortSignal): Promise<Release> {
    return this.#offersOut.take(peer.key, 1, signal);
  }

  /** Connects to an id that the peer gave us. `run` the stream next. */
  connect(peer: Contact, connectionId: number): UtpStream {
    return this.#utp.connect(peer, connectionId);
  }

  /** Tells the peer that we will not connect to an id that it gave us. */
  decline(peer: Contact, connectionId: number): void {
    this.#utp.decline(peer, connectionId);
  }

  /** Runs a transfer that we started. */
  run<T>(peer: Contact, stream: UtpStream, { signal }: { signal: AbortSignal }, work: Work<T>): Promise<T> {
    const reserve = (bytes: number): Promise<Release> => this.#bytesForUs.take(peer.key, bytes, signal);
    const watch = this.#rateForUs.watch.bind(this.#rateForUs, peer.key);
    return Transfer.run({ stream, reserve, watch, signal }, work);
  }

  #permit(quota: FairQuota, peer: Contact): Permit | undefined {
    const taker: Taker = { key: peer.key, group: originOf(peer.endpoint) };
    const displaced = new AbortController();
    const release = quota.tryTake(taker, 1, (reason) => {
      displaced.abort(reason);
      return true;
    });
    const listen: Permit['listen'] = (work) => {
      const { connectionId, stream } = this.#utp.listen(peer);
      const done = withAnySignal([this.#closing, displaced.signal], (signal) => {
        const reserve: TransferOptions['reserve'] = (bytes, giveUp) =>
          this.#bytesForPeers.take(taker, bytes, signal, giveUp);
        const watch = this.#rateForPeers.watch.bind(this.#rateForPeers, peer.key);
        return Transfer.run({ stream, reserve, watch, signal }, work);
      });
      return { connectionId, done };
    };
    return release && { displaced: displaced.signal, listen, release };
  }
}
