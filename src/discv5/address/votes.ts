import { type Endpoint, isIpv6, type Scope, scopeOf, widestScope } from '../../base/address.ts';
import { Lru } from '../../base/lru.ts';
import { originOf, sameEndpoint } from '../contact.ts';

interface Vote {
  readonly observed: Endpoint;
  readonly scope: Scope;
  readonly expiresAtMs: number;
}

const QUORUM = 3;
/** Only the latest voters count, so that one poll of a bucket's worth of peers can outvote an old address. */
const VOTERS = 24;
const VOTE_LIFETIME_MS = 600_000;

/** Where peers say that our packets come from. Each subnet has one vote for each IP family. */
export class AddressVotes {
  readonly #ipv4 = new Lru<string, Vote>(VOTERS);
  readonly #ipv6 = new Lru<string, Vote>(VOTERS);

  /** Returns the endpoint that a majority now agrees on for the voter's IP family, if there is one. */
  cast(voter: Endpoint, observed: Endpoint, nowMs: number): Endpoint | undefined {
    const scope = scopeOf(observed.ip);
    // A peer sees us from where it stands: a local one knows nothing of our public address, nor the reverse.
    if (scope !== scopeOf(voter.ip) || isIpv6(voter.ip) !== isIpv6(observed.ip) || observed.port === 0) {
      return undefined;
    }
    const votes = isIpv6(voter.ip) ? this.#ipv6 : this.#ipv4;
    votes.set(originOf(voter), { observed, scope, expiresAtMs: nowMs + VOTE_LIFETIME_MS });
    return winnerOf(Array.from(votes, ([, vote]) => vote).filter(({ expiresAtMs }) => expiresAtMs > nowMs));
  }
}

/** The address that reaches farthest is the one to publish, so only the widest scope is counted. */
function winnerOf(votes: Vote[]): Endpoint | undefined {
  const widest = widestScope(votes.map(({ scope }) => scope));
  const counted = votes.filter(({ scope }) => scope === widest).map(({ observed }) => observed);
  const needed = Math.max(QUORUM, Math.floor(counted.length / 2) + 1);
  return counted.find(
    (endpoint) => counted.filter((other) => sameEndpoint(other, endpoint)).length >= needed,
  );
}
