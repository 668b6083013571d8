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

export interface RecordOptions {
  privateKey: Uint8Array;
  /** What the record says besides its key and address. */
  fields: Record<string, EnrValue>;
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

/** How far a peer's claim may push our sequence number past the present time. */
const MAX_SEQ_LEAD_MS = 365 * 86_400_000;

/** Our own record, and the rules by which it changes. */
export class LocalRecord {
  readonly privateKey: Uint8Array;
  enr: Enr;
  /** Peers and the router do not change a fixed address. */
  addressIsFixed: boolean;
  onChange: () => void = () => {};
  readonly #options: RecordOptions;
  readonly #clock: Clock;
  /** Everything but the UDP addresses. */
  readonly #fields: RecordOptions['fields'];
  readonly #addresses: Map<Family, Endpoint>;
  /** These addresses are known, and left out of the record. */
  readonly #withheld: Partial<Record<Family, boolean>> = {};
  #hasOvertaken = false;

  constructor(options: RecordOptions, listen: Endpoint, clock: Clock) {
    const { privateKey, fields, advertise } = options;
    const isOurs = options.previous && equalBytes(options.previous.nodeId, nodeIdOf(privateKey));
    const previous = isOurs ? options.previous : undefined;
    const fixed = fixedEndpoints(advertise, listen);
    this.privateKey = privateKey;
    this.addressIsFixed = fixed !== undefined;
    this.#options = options;
    this.#clock = clock;
    this.#fields = { ...fields };
    this.#addresses = new Map(
      (fixed ?? learnedEndpoints(previous, listen)).map((at) => [familyOf(at.ip), at]),
    );
    this.enr = previous && this.#isCurrent(previous) ? previous : this.#signAbove(previous?.seq ?? 0n);
  }

  /** The address that the record names, or would name if it were not withheld. */
  addressOf(family: Family): Endpoint | undefined {
    return this.#addresses.get(family);
  }

  /** Fixes an address, on the operator's orders. */
  advertise(endpoint: Endpoint, kind: 'udp' | 'tcp'): void {
    const family = familyOf(checked(endpoint).ip);
    const udp = kind === 'udp' ? endpoint : this.addressOf(family);
    this.addressIsFixed = true;
    // A record has one IP address for both protocols.
    if (udp) this.#addresses.set(family, { ip: endpoint.ip, port: udp.port });
    if (kind === 'udp') this.#withheld[family] = false;
    else Object.assign(this.#fields, endpointFields(endpoint, 'tcp'));
    this.#update();
  }

  learn(endpoint: Endpoint): void {
    if (this.addressIsFixed) return;
    this.#addresses.set(familyOf(endpoint.ip), endpoint);
    this.#update();
  }

  /** Leaves an address out of the record, or puts it back. */
  withhold(family: Family, isWithheld: boolean): void {
    this.#withheld[family] = isWithheld;
    this.#update();
  }

  /**
   * Renumbers the record if a peer says that it holds a later one, as it does after we were restored from an
   * old copy. The claim is not signed, so it is heeded once in a run, and only if it is plausible.
   */
  overtake(heldSeq: bigint): void {
    const isPlausible = heldSeq > this.enr.seq && heldSeq < this.#clock.wallMs() + MAX_SEQ_LEAD_MS;
    if (this.#hasOvertaken || !isPlausible) return;
    this.#hasOvertaken = true;
    this.#publishAbove(heldSeq);
  }

  #update(): void {
    if (!this.#isCurrent(this.enr)) this.#publishAbove(this.enr.seq);
  }

  #publishAbove(seq: bigint): void {
    this.enr = this.#signAbove(seq);
    this.onChange();
  }

  /** Whether the record says what it should. Signatures are deterministic, so the same content gives the same bytes. */
  #isCurrent(enr: Enr): boolean {
    return equalBytes(this.#sign(enr.seq).bytes, enr.bytes);
  }

  #signAbove(seq: bigint): Enr {
    const byTime = this.#options.isKeyStored ? BigInt(this.#clock.wallMs()) : 0n;
    const enr = this.#sign(byTime > seq ? byTime : seq + 1n);
    this.#options.onRecord?.(enr);
    return enr;
  }

  #sign(seq: bigint): Enr {
    const shown = [...this.#addresses].map(([family, at]) =>
      this.#withheld[family] ? {} : endpointFields(at),
    );
    return signEnr(this.privateKey, seq, Object.assign({}, this.#fields, ...shown));
  }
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
