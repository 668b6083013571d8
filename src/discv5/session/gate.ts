import { type Endpoint, scopeOf } from '../../base/address.ts';
import { type Rate, RateLimit } from '../../base/async/rate-limit.ts';
import { Lru } from '../../base/lru.ts';
import type { Runtime } from '../../base/runtime.ts';
import { contactKey, originOf } from '../contact.ts';
import type { Enr } from '../enr.ts';
import type { Discv5Limits } from '../limits.ts';
import {
  encodeHeader,
  encodePacket,
  Flag,
  HeaderMask,
  IV_BYTES,
  NODE_ID_BYTES,
  type Packet,
} from '../packet.ts';
import { challengeAuthdata, checkAnswer, ID_NONCE_BYTES, type Identity, type Keys } from './handshake.ts';

interface Challenge {
  readonly datagram: Uint8Array;
  readonly data: Uint8Array;
  /** Our copy of the peer's record. The challenge gave its sequence number, so the peer need not send it again. */
  readonly known: Enr | undefined;
  readonly expiresAtMs: number;
}

const CHALLENGE_LIFETIME_MS = 2000;

/** The receiving side of handshakes: issues WHOAREYOU challenges, and checks the answers, at a limited rate. */
export class Gate {
  readonly #self: Identity;
  readonly #runtime: Runtime;
  readonly #challenges: Lru<string, Challenge>;
  readonly #subnetRate: RateLimit<string>;
  readonly #totalRate: RateLimit<'all'>;

  constructor(self: Identity, runtime: Runtime, limits: Discv5Limits) {
    const rate = (perSecond: number): Rate => ({ perSecond, burst: 2 * perSecond });
    this.#self = self;
    this.#runtime = runtime;
    this.#challenges = new Lru(limits.handshakes);
    this.#subnetRate = new RateLimit(runtime.clock, rate(limits.handshakesPerSecondPerSubnet));
    this.#totalRate = new RateLimit(runtime.clock, rate(limits.handshakesPerSecond));
  }

  /** The WHOAREYOU for a message that we could not read, or undefined if its sender is over the rate. */
  challenge(
    { authdata: nodeId, nonce }: Packet,
    from: Endpoint,
    known: Enr | undefined,
  ): Uint8Array | undefined {
    const { clock, random } = this.#runtime;
    const key = contactKey(nodeId, from);
    // A new challenge would invalidate the answer that may already be on its way.
    const open = this.#open(key);
    if (open) return open.datagram;
    if (scopeOf(from.ip) === 'unusable' || !this.#subnetRate.take(originOf(from))) return undefined;

    const authdata = challengeAuthdata(random.bytes(ID_NONCE_BYTES), known?.seq ?? 0n);
    const data = encodeHeader(random.bytes(IV_BYTES), Flag.whoareyou, nonce, authdata);
    const datagram = encodePacket(new HeaderMask(nodeId), data);
    this.#challenges.set(key, { datagram, data, known, expiresAtMs: clock.nowMs() + CHALLENGE_LIFETIME_MS });
    return datagram;
  }

  /** A challenge can be answered once. Undefined if there is none to answer; throws 'invalid' if the answer is wrong. */
  admit({ authdata }: Packet, from: Endpoint): { enr: Enr; keys: Keys } | undefined {
    const key = contactKey(authdata.subarray(0, NODE_ID_BYTES), from);
    const challenge = this.#open(key);
    if (!challenge || !this.#totalRate.take('all')) return undefined;
    this.#challenges.delete(key);
    return checkAnswer(this.#self, challenge.data, challenge.known, authdata);
  }

  /** Answering a peer's challenge costs as much as checking an answer, so both count against the same rates. */
  mayAnswer(from: Endpoint): boolean {
    return this.#subnetRate.take(originOf(from)) && this.#totalRate.take('all');
  }

  #open(key: string): Challenge | undefined {
    const challenge = this.#challenges.peek(key);
    return challenge && challenge.expiresAtMs > this.#runtime.clock.nowMs() ? challenge : undefined;
  }
}
