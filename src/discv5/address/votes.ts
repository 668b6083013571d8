import { type Endpoint, familyOf, scopeOf, widestScope } from '../../base/address.ts';
import { Lru } from '../../base/lru.ts';
import { originOf, sameEndpoint } from '../contact.ts';

/** One subnet's vote: what its latest voter saw. */
interface Vote {
  readonly observed: Endpoint;
  /** The IP addresses of up to a quorum of its peers that saw the same. */
  readonly witnesses: readonly string[];
  readonly expiresAtMs: number;
}

/** This many peers must agree, and as many subnets where the network has enough of them. */
const QUORUM = 3;
/** Only the latest subnets count, so that one poll of a bucket's worth of peers can outvote an old address. */
const SUBNETS = 24;
const VOTE_LIFETIME_MS = 600_000;

const majorityOf = (count: number): number => Math.floor(count / 2) + 1;

/** Where peers say that our packets come from. Each subnet has one vote for each IP family. */
export class AddressVotes {
  readonly #votes = { IPv4: new Lru<string, Vote>(SUBNETS), IPv6: new Lru<string, Vote>(SUBNETS) };

  cast(voter: Endpoint, observed: Endpoint, nowMs: number): void {
    if (!canSee(voter, observed) || observed.port === 0) return;
    const votes = this.#votes[familyOf(observed.ip)];
    const last = votes.peek(originOf(voter));
    const agreeing =
      last && last.expiresAtMs > nowMs && sameEndpoint(last.observed, observed) ? last.witnesses : [];
    const witnesses = [...new Set([voter.ip, ...agreeing])].slice(0, QUORUM);
    votes.set(originOf(voter), { observed, witnesses, expiresAtMs: nowMs + VOTE_LIFETIME_MS });
  }

  /**
   * Whether three peers and most of the voting subnets agree on `endpoint`. It takes three subnets, unless the
   * `electorate`, which is every peer that we have, lies in fewer than four: then it takes most of those.
   */
  isElected(endpoint: Endpoint, nowMs: number, electorate?: readonly Endpoint[]): boolean {
    const cast = Array.from(this.#votes[familyOf(endpoint.ip)], ([, vote]) => vote);
    const votes = cast.filter(({ expiresAtMs }) => expiresAtMs > nowMs);
    // The address that reaches farthest is the one to publish, so only the widest scope is counted.
    const widest = widestScope(votes.map(({ observed }) => scopeOf(observed.ip)));
    const counted = votes.filter(({ observed }) => scopeOf(observed.ip) === widest);
    const agreeing = counted.filter(({ observed }) => sameEndpoint(observed, endpoint));
    const subnets = electorate && new Set(electorate.filter((peer) => canSee(peer, endpoint)).map(originOf));
    const quorum = subnets ? Math.min(QUORUM, majorityOf(subnets.size)) : QUORUM;
    return (
      agreeing.length >= Math.max(quorum, majorityOf(counted.length)) &&
      agreeing.flatMap(({ witnesses }) => witnesses).length >= QUORUM
    );
  }
}

/** A peer sees us from where it stands: a local one knows nothing of our public address, nor the reverse. */
function canSee(peer: Endpoint, observed: Endpoint): boolean {
  return scopeOf(peer.ip) === scopeOf(observed.ip) && familyOf(peer.ip) === familyOf(observed.ip);
}
