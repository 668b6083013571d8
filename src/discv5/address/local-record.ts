import { isIP } from 'node:net';
import { type Endpoint, formatEndpoint, scopeOf } from '../../base/address.ts';
import { equalBytes } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { hasFamilyOf, isWildcard } from '../dialable.ts';
import { type Enr, type EnrValue, endpointFields, signEnr } from '../enr.ts';
import { nodeIdOf } from '../identity.ts';

export interface RecordOptions {
  privateKey: Uint8Array;
  /** What the record says besides its key and address. */
  fields: Record<string, EnrValue>;
  /** The record that the last run saved. It stays if nothing has changed, and a learned address is kept. */
  previous?: Enr;
  /** Awaited before a new record is used, so that no sequence number is ever signed twice. */
  saveEnr?: (enr: Enr) => Promise<void>;
  /**
   * A fixed address, or false for a client that wants no place in tables. By default a specific listen
   * address is advertised, and a wildcard one is learned.
   */
  advertise?: Endpoint | false;
}

type Fields = Record<string, EnrValue>;

/** Our own record, and the rules by which it changes. */
export class LocalRecord {
  readonly privateKey: Uint8Array;
  readonly #saveEnr: RecordOptions['saveEnr'];
  #enr: Enr;
  #addressIsFixed: boolean;
  #lastUpdate: Promise<unknown> = Promise.resolve();

  static async open(options: RecordOptions, listen: Endpoint): Promise<LocalRecord> {
    const { privateKey, advertise, saveEnr } = options;
    const isOurs = options.previous && equalBytes(options.previous.nodeId, nodeIdOf(privateKey));
    const previous = isOurs ? options.previous : undefined;
    const fixed = fixedEndpoints(advertise, listen);
    const endpoints = fixed ?? learnedEndpoints(previous, listen);
    const fields: Fields = Object.assign({}, options.fields, ...endpoints.map((at) => endpointFields(at)));
    const enr = successor(privateKey, previous, fields);
    if (enr !== previous) await saveEnr?.(enr);
    return new LocalRecord(options, enr, fixed !== undefined);
  }

  private constructor({ privateKey, saveEnr }: RecordOptions, enr: Enr, addressIsFixed: boolean) {
    this.privateKey = privateKey;
    this.#saveEnr = saveEnr;
    this.#enr = enr;
    this.#addressIsFixed = addressIsFixed;
  }

  get enr(): Enr {
    return this.#enr;
  }

  get addressIsFixed(): boolean {
    return this.#addressIsFixed;
  }

  /** The operator's word: after it, peers no longer change the address. */
  async advertise(endpoint: Endpoint, kind: 'udp' | 'tcp'): Promise<Enr> {
    const changes = endpointFields(checked(endpoint), kind);
    this.#addressIsFixed = true;
    return this.#update(changes);
  }

  learn(endpoint: Endpoint): Promise<Enr> {
    return this.#update(endpointFields(endpoint));
  }

  /** Resolves once no record is being saved. */
  async settled(): Promise<void> {
    await this.#lastUpdate;
  }

  /** One at a time, each on top of the last. */
  #update(changes: Fields): Promise<Enr> {
    const update = this.#lastUpdate.then(async () => {
      const enr = successor(this.privateKey, this.#enr, {
        ...Object.fromEntries(this.#enr.fields),
        ...changes,
      });
      if (enr !== this.#enr) await this.#saveEnr?.(enr);
      this.#enr = enr;
      return enr;
    });
    this.#lastUpdate = update.catch(() => {});
    return update;
  }
}

/** Signatures are deterministic, so the same content gives the same bytes. */
function successor(privateKey: Uint8Array, previous: Enr | undefined, fields: Fields): Enr {
  if (previous && equalBytes(signEnr(privateKey, previous.seq, fields).bytes, previous.bytes))
    return previous;
  return signEnr(privateKey, (previous?.seq ?? 0n) + 1n, fields);
}

/** Undefined if the address is to be learned. */
function fixedEndpoints(advertise: RecordOptions['advertise'], listen: Endpoint): Endpoint[] | undefined {
  if (advertise === false) return [];
  if (advertise) return [checked(advertise)];
  return isWildcard(listen.ip) ? undefined : [listen];
}

/** A loopback address was more likely listened on than learned, and is of no use to other machines. */
function learnedEndpoints(previous: Enr | undefined, listen: Endpoint): Endpoint[] {
  return [previous?.udp4, previous?.udp6]
    .filter((endpoint) => endpoint !== undefined)
    .filter(({ ip }) => hasFamilyOf(listen.ip, ip) && scopeOf(ip) !== 'loopback');
}

function checked(endpoint: Endpoint): Endpoint {
  const { ip, port } = endpoint;
  if (isIP(ip) && !isWildcard(ip) && port > 0 && port === (port & 0xffff)) return endpoint;
  throw new WaystoneError(
    'misuse',
    `cannot advertise ${formatEndpoint(endpoint)}: give the IP address and port at which peers reach this node`,
  );
}
