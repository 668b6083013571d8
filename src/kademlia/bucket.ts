import { leadingBits, type Peer, type Point } from './keyspace.ts';

export interface TableEntry<P> {
  readonly peer: P;
  /** `unproven` has never answered us. `stale` used to, and has now failed several times in a row. */
  readonly status: 'unproven' | 'live' | 'stale';
  /** Requests failed since its last answer. */
  readonly failures: number;
  readonly addedAtMs: number;
  /** When it last answered or failed. */
  readonly checkedAtMs: number;
}

export type Entry<P extends Peer> = { -readonly [K in keyof TableEntry<P>]: TableEntry<P>[K] } & {
  subnet: string | undefined;
  /** `leadingBits` of the peer's point. */
  readonly lead: number;
  readonly bucket: Bucket<P>;
};

export function isLive({ status }: TableEntry<unknown>): boolean {
  return status === 'live';
}

/** The members at one log distance, and the peers that wait for a place among them. */
export class Bucket<P extends Peer> {
  readonly members: Entry<P>[] = [];
  /** False when no member is stale or over its subnet's cap. A full bucket then refuses a peer without a search. */
  mayHaveWeakMember = false;
  /** The most recently seen last. */
  readonly #replacements: Entry<P>[] = [];
  /** The same peers' leading bits, which can be searched without visiting each entry. */
  readonly #replacementLeads: number[] = [];

  newEntry(peer: P, nowMs: number): Entry<P> {
    const lead = leadingBits(peer.point);
    return {
      status: 'unproven',
      lead,
      peer,
      failures: 0,
      addedAtMs: nowMs,
      checkedAtMs: nowMs,
      subnet: undefined,
      bucket: this,
    };
  }

  /** By XOR distance. */
  nearestFirst(target: Point, keep: (entry: Entry<P>) => boolean): P[] {
    const lead = leadingBits(target);
    const isNearer = (a: Entry<P>, b: Entry<P>): boolean =>
      a.lead === b.lead
        ? (a.peer.point ^ target) < (b.peer.point ^ target)
        : (a.lead ^ lead) < (b.lead ^ lead);
    // For so few, an insertion sort is several times as fast as Array.sort with its callbacks.
    const sorted = this.members.filter(keep);
    for (let next = 1; next < sorted.length; next++) {
      const entry = sorted[next] as Entry<P>;
      let at = next;
      for (; at > 0 && isNearer(entry, sorted[at - 1] as Entry<P>); at--)
        sorted[at] = sorted[at - 1] as Entry<P>;
      sorted[at] = entry;
    }
    return sorted.map(({ peer }) => peer);
  }

  /** An unproven peer never displaces one that has answered, and one subnet cannot fill the list. */
  addReplacement(entry: Entry<P>, limit: number, perSubnet: number): void {
    const waiting = this.#replacements;
    const sameSubnet =
      entry.subnet === undefined ? [] : waiting.filter(({ subnet }) => subnet === entry.subnet);
    if (sameSubnet.length >= perSubnet) return;
    if (waiting.length >= limit) {
      const displaced = isLive(entry) ? 0 : waiting.findIndex((other) => !isLive(other));
      if (displaced < 0) return;
      this.#removeReplacement(displaced);
    }
    waiting.push(entry);
    this.#replacementLeads.push(entry.lead);
  }

  takeReplacement(point: Point): Entry<P> | undefined {
    const lead = leadingBits(point);
    const index = this.#replacementLeads.findIndex(
      (other, at) => other === lead && this.#replacements[at]?.peer.point === point,
    );
    return index < 0 ? undefined : this.#removeReplacement(index);
  }

  /** Proven ones first, and among those the most recently seen. */
  bestReplacements(): Entry<P>[] {
    return this.#replacements.toReversed().sort((a, b) => Number(isLive(b)) - Number(isLive(a)));
  }

  #removeReplacement(index: number): Entry<P> | undefined {
    this.#replacementLeads.splice(index, 1);
    return this.#replacements.splice(index, 1)[0];
  }
}
