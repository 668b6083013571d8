import { type Endpoint, familiesOf, familyOf, mayRefer, scopeOf } from '../base/address.ts';
import { WaystoneError } from '../base/errors.ts';
import { type Contact, contactAt } from './contact.ts';
import { decodeEnr, type Enr } from './enr.ts';

/** Picks the addresses in a record that our socket can send to, and that a peer may refer us to. */
export class Dialable {
  readonly #self: bigint;
  readonly #listenIp: string;
  readonly #contacts = new WeakMap<Enr, Contact[]>();

  constructor(self: bigint, listen: Endpoint) {
    this.#self = self;
    this.#listenIp = listen.ip;
  }

  /** IPv4 first. */
  contactsOf(enr: Enr): Contact[] {
    let contacts = this.#contacts.get(enr);
    if (!contacts) {
      contacts = [enr.udp4, enr.udp6].flatMap((at) =>
        at && this.#canSendTo(at.ip) ? [contactAt(enr, at)] : [],
      );
      this.#contacts.set(enr, contacts);
    }
    return contacts;
  }

  /** The contacts for records that `from` sent, without ourselves and those that it may not refer us to. */
  referred(from: Contact, records: readonly Enr[]): Contact[] {
    const allowed = ({ endpoint }: Contact): boolean => mayRefer(from.endpoint.ip, endpoint.ip);
    return records.flatMap((enr) =>
      enr.point === this.#self ? [] : (this.contactsOf(enr).find(allowed) ?? []),
    );
  }

  #canSendTo(ip: string): boolean {
    if (!familiesOf(this.#listenIp).includes(familyOf(ip))) return false;
    return scopeOf(this.#listenIp) === 'loopback' ? scopeOf(ip) === 'loopback' : scopeOf(ip) !== 'unusable';
  }
}

/** Throws 'invalid' on a bad record, on one that `accept` rejects, and on two for one node. */
export function decodeRecords(encoded: readonly Uint8Array[], accept?: (enr: Enr) => boolean): Enr[] {
  const records = new Map<bigint, Enr>();
  for (const bytes of encoded) {
    const enr = decodeEnr(bytes);
    if (records.has(enr.point)) throw new WaystoneError('invalid', 'the peer sent two records of one node');
    if (accept && !accept(enr))
      throw new WaystoneError('invalid', 'the peer sent a record that was not asked for');
    records.set(enr.point, enr);
  }
  return [...records.values()];
}
