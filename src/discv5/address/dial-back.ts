import { RateLimit } from '../../base/async/rate-limit.ts';
import { asBuffer, EMPTY, equalBytes, mapKey, sha256 } from '../../base/bytes.ts';
import { type Clock, within } from '../../base/clock.ts';
import type { Random } from '../../base/random.ts';
import { type Contact, originOf } from '../contact.ts';
import type { DatagramSocket } from '../socket.ts';
import type { Verdict } from './report.ts';

/** A TALKREQ protocol of our own. Other clients give it an empty reply, as they do any that they lack. */
export const DIAL_BACK_PROTOCOL = Buffer.from('waystone-dial-back');

const NONCE_BYTES = 16;
const REQUEST_BYTES = NONCE_BYTES + 2;
const TOKEN_BYTES = 32;
const AGREED = Uint8Array.of(1);
const COPIES = 3;
const WAIT_MS = 2000;
const RATE_PER_SUBNET = { perSecond: 0.5, burst: 8 };
const RATE_IN_ALL = { perSecond: 10, burst: 50 };

interface DialBackOptions {
  socket: DatagramSocket;
  clock: Clock;
  random: Random;
  talk(peer: Contact, protocol: Uint8Array, request: Uint8Array): Promise<Uint8Array>;
}

/**
 * Tests a port from outside. The request holds a nonce and a port. The peer sends the nonce's SHA-256 to that
 * port from a new port of its own, for which no NAT has been opened. It sends only to the IP address of the
 * session that asked, and the asker cannot choose the bytes, so it cannot be turned on a third party.
 */
export class DialBack {
  readonly #options: DialBackOptions;
  readonly #awaited = new Map<string, () => void>();
  readonly #subnetRate: RateLimit<string>;
  readonly #totalRate: RateLimit<'all'>;

  constructor(options: DialBackOptions) {
    this.#options = options;
    this.#subnetRate = new RateLimit(options.clock, RATE_PER_SUBNET);
    this.#totalRate = new RateLimit(options.clock, RATE_IN_ALL);
  }

  async ask(peer: Contact, port: number): Promise<Verdict> {
    const { clock, random, talk } = this.#options;
    const request = random.bytes(REQUEST_BYTES);
    request.writeUInt16BE(port, NONCE_BYTES);
    const token = mapKey(tokenOf(request));
    const arrival = new Promise<Verdict>((resolve) => this.#awaited.set(token, () => resolve('open')));
    try {
      // Some clients give no reply at all to a protocol that they lack.
      const reply = await talk(peer, DIAL_BACK_PROTOCOL, request).catch(() => EMPTY);
      if (!equalBytes(reply, AGREED)) return 'untested';
      return (await within(clock, WAIT_MS, arrival)) ?? { kind: 'blocked' };
    } finally {
      this.#awaited.delete(token);
    }
  }

  answer({ endpoint }: Contact, request: Uint8Array): Uint8Array {
    const { socket } = this.#options;
    const port = request.length === REQUEST_BYTES ? asBuffer(request).readUInt16BE(NONCE_BYTES) : 0;
    if (port === 0 || !socket.sendFromNewPort) return EMPTY;
    if (!this.#subnetRate.take(originOf(endpoint)) || !this.#totalRate.take('all')) return EMPTY;
    socket.sendFromNewPort(Array(COPIES).fill(tokenOf(request)), { ip: endpoint.ip, port });
    return AGREED;
  }

  /** Takes a datagram that is not a discv5 packet. */
  receive(datagram: Uint8Array): void {
    if (datagram.length === TOKEN_BYTES) this.#awaited.get(mapKey(datagram))?.();
  }
}

function tokenOf(request: Uint8Array): Uint8Array {
  return sha256(request.subarray(0, NONCE_BYTES));
}
