import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { UtpStream } from '../../utp/socket.ts';
import { verify } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { OverlayScope } from '../scope.ts';
import type { Turn } from '../transfer/download-queue.ts';
import type { Transfer } from '../transfer/transfer.ts';
import type { HolderSearch, Lead } from './holder-search.ts';
import type { Found } from './trace.ts';
import type { Visits } from './visits.ts';

const OVERTAKEN = new WaystoneError('closed', 'another holder was quicker');

/** The lookup that an attempt is part of. */
interface Lookup {
  verifier: Verifier;
  holders: HolderSearch;
  visits: Visits;
}

/** One try at getting an item from one holder, and verifying it. */
export class Attempt {
  readonly peer: Contact;
  /** Undefined if it failed: the peer's visit then says how. Never rejects. */
  readonly result: Promise<Found | undefined>;
  readonly #scope: OverlayScope;
  readonly #lookup: Lookup;
  readonly #turn: Turn | undefined;
  /** Its signal is costly, and is made at first use, so content that comes inside a reply does without. */
  readonly #stopping = new AbortController();
  #isStopped = false;
  #stream: UtpStream | undefined;
  #transfer: Transfer | undefined;
  #hasArrived = false;
  #measured: { atMs: number; bytes: number };

  /** Content that came inside a reply needs no turn. */
  constructor(scope: OverlayScope, lookup: Lookup, lead: Lead, turn: Turn | undefined) {
    this.peer = lead.peer;
    this.#scope = scope;
    this.#lookup = lookup;
    this.#turn = turn;
    this.#measured = { atMs: scope.clock.nowMs(), bytes: 0 };
    this.result = this.#run(lead);
  }

  /** The time that it still needs, at its rate since it was last measured. Infinity if nothing came. */
  measure(): number {
    if (this.#hasArrived) return 0;
    const before = this.#measured;
    const now = { atMs: this.#scope.clock.nowMs(), bytes: this.#transfer?.bytesMoved ?? 0 };
    this.#measured = now;
    const bytesPerMs = (now.bytes - before.bytes) / (now.atMs - before.atMs) || 0;
    return Math.max(1, (this.#transfer?.itemBytes ?? 0) - now.bytes) / bytesPerMs;
  }

  /** Records that the holder is too slow. It may still deliver. */
  markSlow(): void {
    const hasConnected = (this.#transfer?.bytesMoved ?? 0) > 0;
    const outcome = hasConnected ? 'utpTransferFailed' : this.#stream ? 'utpConnectionFailed' : 'noReply';
    this.#lookup.visits.record(this.peer, outcome);
  }

  stop(): void {
    this.#isStopped = true;
    this.#stopping.abort(OVERTAKEN);
    this.#turn?.release();
  }

  async #run(lead: Lead): Promise<Found | undefined> {
    const [{ definition, neighbours }, { verifier, visits }] = [this.#scope, this.#lookup];
    try {
      const content = lead.inline ?? (await this.#fetch(lead));
      if (!content) return undefined;
      this.#hasArrived = true;
      this.#turn?.delivered();
      await verify(definition, verifier, content);
      visits.record(this.peer, 'content');
      return { content, overUtp: this.#stream !== undefined };
    } catch (error) {
      if (this.#isStopped) return undefined;
      if (hasCode(error, 'invalid')) {
        visits.record(this.peer, 'invalidContent', error);
        // With provisional evidence, it may be we who are wrong.
        if (!verifier.provisional) neighbours.setAside(this.peer, error);
      } else {
        visits.record(
          this.peer,
          (await this.#stream?.connected) ? 'utpTransferFailed' : 'utpConnectionFailed',
        );
      }
      return undefined;
    } finally {
      this.#turn?.release();
    }
  }

  async #fetch({ peer, ticket }: Lead): Promise<Uint8Array | undefined> {
    const [{ definition, transfers }, { holders, visits }] = [this.#scope, this.#lookup];
    let connectionId = ticket?.take();
    if (connectionId === undefined) {
      const fresh = await holders.ask(peer);
      if (this.#isStopped) {
        // Its rival may yet fail.
        if (fresh) holders.putBack(fresh);
        return undefined;
      }
      if (visits.to(peer).outcome === 'refused') this.#turn?.refused();
      connectionId = fresh?.ticket?.take();
      if (connectionId === undefined) return fresh?.inline;
    }
    this.#stream = transfers.connect(peer, connectionId);
    this.#turn?.measure(this.#stream);
    return transfers.run(peer, this.#stream, { signal: this.#stopping.signal }, (transfer) => {
      this.#transfer = transfer;
      return transfer.receiveOne(definition.maxContentBytes);
    });
  }
}
