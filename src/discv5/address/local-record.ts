import { isIP } from 'node:net';
import {
  type Endpoint,
  type Family,
  familiesOf,
  familyOf,
  formatEndpoint,
  isWildcard,
  scopeOf,
} from '../../base/address.ts';
import { equalBytes } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { type Enr, type EnrValue, endpointFields, signEnr } from '../enr.ts';
import { nodeIdOf } from '../identity.ts';

type Fields = Record<string, EnrValue>;

export interface RecordOptions {
  privateKey: Uint8Array;
  /** What the record says besides its key and address. */
  fields: Fields;
  /** The record that the last run saved. It stays if nothing has changed, and a learned address is kept. */
  previous?: Enr;
  /**
   * The key outlives this process, so it may have been restored without its latest record. New records are then
   * numbered by the time, which puts them above any that peers still hold.
   */
  isKeyStored?: boolean;
  /** Called with each new record. Since they are numbered by the time, one that fails to be saved does no harm. */
  onRecord?: (enr: Enr) => void;
  /**
   * A fixed address, `learned` for the one that peers or the router report, or false for a client that wants no
   * place in tables. By default a specific listen address is advertised, and a wildcard one is learned.
   */
  advertise?: Endpoint | 'learned' | false;
}

/** What the next record is made from. */
interface Draft {
  /** Everything but the UDP addresses. */
  readonly fields: Fields;
  readonly addresses: Partial<Record<Family, Endpoint>>;
  /** These addresses are known, and left out of the record. */
  readonly withheld: Partial<Record<Family, boolean>>;
}

/** How far a peer's claim may push our sequence number past the present time. */
const MAX_SEQ_LEAD_MS = 365 * 86_400_000;

/** Our own record, and the rules by which it changes. */
export class LocalRecord {
  readonly privateKey: Uint8Array;
  onChange: () => void = () => {};
  readonly #options: RecordOptions;
  readonly #clock: Clock;
  #enr: Enr;
  #draft: Draft;
  #addressIsFixed: boolean;
  #hasOvertaken = false;

  constructor(options: RecordOptions, listen: Endpoint, clock: Clock) {
    const { privateKey, fields, advertise } = options;
    const isOurs = options.previous && equalBytes(options.previous.nodeId, nodeIdOf(privateKey));
    const previous = isOurs ? options.previous : undefined;
    const fixed = fixedEndpoints(advertise, listen);
    const endpoints = fixed ?? learnedEndpoints(previous, listen);
    const addresses = Object.fromEntries(endpoints.map((at) => [familyOf(at.ip), at]));
    this.privateKey = privateKey;
    this.#options = options;
    this.#clock = clock;
    this.#addressIsFixed = fixed !== undefined;
    this.#draft = { fields, addresses, withheld: {} };
    this.#enr = this.#successor(previous, this.#draft);
    if (this.#enr !== previous) options.onRecord?.(this.#enr);
  }

  get enr(): Enr {
    return this.#enr;
  }

  get addressIsFixed(): boolean {
    return this.#addressIsFixed;
  }

  /** The address that the record names, or would name if it were not withheld. */
  addressOf(family: Family): Endpoint | undefined {
    return this.#draft.addresses[family];
  }

  /** Sets an address on the operator's orders. After that, peers no longer change it. */
  advertise(endpoint: Endpoint, kind: 'udp' | 'tcp'): void {
    checked(endpoint);
    this.#addressIsFixed = true;
    const family = familyOf(endpoint.ip);
    const { fields, addresses, withheld } = this.#draft;
    if (kind === 'udp') {
      this.#update({
        addresses: { ...addresses, [family]: endpoint },
        withheld: { ...withheld, [family]: false },
      });
      return;
    }
    // A record has one IP address for both protocols.
    const udp = addresses[family] && { ...addresses[family], ip: endpoint.ip };
    this.#update({
      fields: { ...fields, ...endpointFields(endpoint, 'tcp') },
      addresses: { ...addresses, [family]: udp },
    });
  }

  learn(endpoint: Endpoint): void {
    this.#update({ addresses: { ...this.#draft.addresses, [familyOf(endpoint.ip)]: endpoint } });
  }

  /** Leaves an address out of the record, or puts it back. */
  withhold(family: Family, isWithheld: boolean): void {
    this.#update({ withheld: { ...this.#draft.withheld, [family]: isWithheld } });
  }

  /**
   * Renumbers the record if a peer says that it holds a later one, as it does after we were restored from an
   * old copy. The claim is not signed, so it is heeded once in a run, and only if it is plausible.
   */
  overtake(heldSeq: bigint): void {
    const isPlausible = heldSeq > this.#enr.seq && heldSeq < this.#clock.wallMs() + MAX_SEQ_LEAD_MS;
    if (this.#hasOvertaken || !isPlausible) return;
    this.#hasOvertaken = true;
    this.#publish(this.#sign(this.#draft, heldSeq));
  }

  #update(change: Partial<Draft>): void {
    this.#draft = { ...this.#draft, ...change };
    this.#publish(this.#successor(this.#enr, this.#draft));
  }

  #publish(enr: Enr): void {
    if (enr === this.#enr) return;
    this.#enr = enr;
    this.#options.onRecord?.(enr);
    this.onChange();
  }

  /** `previous` itself, if it already says what the draft does. */
  #successor(previous: Enr | undefined, draft: Draft): Enr {
    // Signatures are deterministic, so the same content gives the same bytes.
    const isSame =
      previous && equalBytes(signEnr(this.privateKey, previous.seq, fieldsOf(draft)).bytes, previous.bytes);
    return isSame ? previous : this.#sign(draft, previous?.seq ?? 0n);
  }

  #sign(draft: Draft, aboveSeq: bigint): Enr {
    const byTime = this.#options.isKeyStored ? BigInt(this.#clock.wallMs()) : 0n;
    return signEnr(this.privateKey, byTime > aboveSeq ? byTime : aboveSeq + 1n, fieldsOf(draft));
  }
}

function fieldsOf({ fields, addresses, withheld }: Draft): Fields {
  const shown = Object.values(addresses).filter((at) => at && !withheld[familyOf(at.ip)]);
  return Object.assign({}, fields, ...shown.map((at) => endpointFields(at)));
}

/** Undefined if the address is to be learned. */
function fixedEndpoints(advertise: RecordOptions['advertise'], listen: Endpoint): Endpoint[] | undefined {
  if (advertise === false) return [];
  if (advertise === 'learned') return undefined;
  if (advertise) return [checked(advertise)];
  return isWildcard(listen.ip) ? undefined : [listen];
}

/** A loopback address was more likely listened on than learned, and is of no use to other machines. */
function learnedEndpoints(previous: Enr | undefined, listen: Endpoint): Endpoint[] {
  return [previous?.udp4, previous?.udp6]
    .filter((endpoint) => endpoint !== undefined)
    .filter(({ ip }) => familiesOf(listen.ip).includes(familyOf(ip)) && scopeOf(ip) !== 'loopback');
}

function checked(endpoint: Endpoint): Endpoint {
  const { ip, port } = endpoint;
  if (isIP(ip) && !isWildcard(ip) && port > 0 && port === (port & 0xffff)) return endpoint;
  throw new WaystoneError(
    'misuse',
    `cannot advertise ${formatEndpoint(endpoint)}: give the IP address and port at which peers reach this node`,
  );
}
