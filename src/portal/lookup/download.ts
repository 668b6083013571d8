import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Enr } from '../../discv5/enr.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { Verifier } from '../definition.ts';
import type { OverlayScope } from '../scope.ts';
import type { Turn } from '../transfer/download-queue.ts';
import type { Transfer } from '../transfer/transfer.ts';
import type { HolderSearch } from './holder-search.ts';
import { LazyAbort } from './lazy-abort.ts';
import type { Found } from './trace.ts';
import type { Visit } from './visit.ts';

const OVERTAKEN = new WaystoneError('closed', 'another holder was quicker');

/** One try, within a lookup, at getting the item from one holder and verifying it. */
export class Download {
  readonly visit: Visit;
  readonly #scope: OverlayScope;
  readonly #turn: Turn | undefined;
  readonly #stopped = new LazyAbort();
  #transfer: Transfer | undefined;
  #hasArrived = false;
  #measured: { atMs: number; bytes: number };

  /** Content that came inside a reply needs no turn. */
  constructor(scope: OverlayScope, visit: Visit, turn: Turn | undefined) {
    this.visit = visit;
    this.#scope = scope;
    this.#turn = turn;
    this.#measured = { atMs: scope.clock.nowMs(), bytes: 0 };
  }

  /** Undefined if it fails: the visit then says how. Never rejects. */
  async run(holders: HolderSearch, verifier: Verifier): Promise<Found | undefined> {
    const [{ definition, neighbours }, { visit }] = [this.#scope, this];
    try {
      let claim = visit.takeClaim();
      if (!claim) {
        const isHeld = await holders.ask(visit);
        // Its rival may yet fail.
        if (isHeld && this.#stopped.isAborted) holders.putBack(visit);
        else if (isHeld) claim = visit.takeClaim();
        else if (visit.outcome === 'refused') this.#turn?.end('refused');
      }
      if (!claim) return undefined;
      const content = claim.content ?? (await this.#receive(claim.connectionId));
      this.#hasArrived = true;
      this.#turn?.end('delivered');
      await verify(definition, verifier, content);
      visit.record('content');
      return { content, overUtp: !claim.content };
    } catch (error) {
      if (this.#stopped.isAborted) return undefined;
      neighbours.setAsideIfForger(visit.peer, error, verifier);
      visit.error = error;
      if (hasCode(error, 'invalid')) visit.record('invalidContent');
      else visit.record((await this.#transfer?.connected) ? 'utpTransferFailed' : 'utpConnectionFailed');
      return undefined;
    } finally {
      this.#turn?.end();
    }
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
    if (!this.#transfer) this.visit.record('noReply');
    else this.visit.record(this.#transfer.bytesMoved > 0 ? 'utpTransferFailed' : 'utpConnectionFailed');
  }

  stop(): void {
    this.#stopped.abort(OVERTAKEN);
    this.#turn?.end();
  }

  #receive(connectionId: number): Promise<Uint8Array> {
    const { definition, transfers } = this.#scope;
    this.#transfer = transfers.connect(this.visit.peer, connectionId, this.#stopped.signal);
    if (this.#turn) this.#turn.transfer = this.#transfer;
    return this.#transfer.receiveOne(definition.maxContentBytes);
  }
}

/** One request to one peer, with no lookup and no wait for a turn. Gives the verified content if it has any. */
export async function fetchFromPeer(
  { definition, neighbours, transfers }: OverlayScope,
  peer: Contact,
  ref: ContentRef,
  signal: AbortSignal,
): Promise<Found | { closer: Enr[] }> {
  const reply = await neighbours.findContent(peer, ref.key, signal);
  if (!reply.isHeld) return { closer: reply.closer.map(({ enr }) => enr) };
  const verifier = await verifierFor(definition, ref, signal).catch((error: unknown) => {
    transfers.decline(peer, reply.connectionId);
    throw error;
  });
  try {
    const content =
      reply.content ??
      (await transfers.connect(peer, reply.connectionId, signal).receiveOne(definition.maxContentBytes));
    await verify(definition, verifier, content);
    return { content, overUtp: !reply.content };
  } catch (error) {
    neighbours.setAsideIfForger(peer, error, verifier);
    throw error;
  }
}
