import { withDeadline } from '../../base/async/deadline.ts';
import type { Hex } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import { readBody } from '../../net/calling/http-client.ts';
import { type EndpointReply, HttpEndpoint } from '../../net/calling/http-endpoint.ts';

/** One message, not yet decoded, with the name that the server gave its fork. */
export type Payload = { fork?: string } & ({ ssz: Buffer } | { json: unknown });

/** A mainnet update takes 58 kB in JSON, and 27 kB in SSZ. */
const MAX_MESSAGE_BYTES = 256 * 1024;
const MAX_UPDATES_BYTES = 4 * 2 ** 20;
/** The most that the API lets one reply hold. */
const MAX_UPDATES = 128;
/** Servers are asked in turn, so one that trickles must not hold up the others for long. */
const MAX_REPLY_MS = 60_000;
/** In SSZ, each update follows its length and a fork digest that the length includes. */
const LENGTH_BYTES = 8;
const DIGEST_BYTES = 4;
/** JSON first, since Lighthouse has framed SSZ updates wrongly (its issue 7759). */
const ACCEPT = 'application/json, application/octet-stream;q=0.9';

/** A beacon node's light client methods. Each gives nothing if the server lacks what was asked for. */
export class BeaconApi {
  readonly name: string;
  readonly #endpoint: HttpEndpoint;
  readonly #clock: Clock;

  constructor(url: string, clock: Clock) {
    this.#endpoint = new HttpEndpoint(url, 'a beacon API', clock);
    this.#clock = clock;
    this.name = this.#endpoint.label;
  }

  async genesis(signal: AbortSignal): Promise<{ time: number; validatorsRoot: Hex }> {
    const payload = await this.#getOne('genesis', signal);
    const { genesis_time: time, genesis_validators_root: root } = Object(
      payload && 'json' in payload && payload.json,
    );
    if (!/^\d{1,12}$/.test(textOf(time)) || !/^0x[\da-f]{64}$/i.test(textOf(root))) {
      throw new WaystoneError('invalid', "it did not give the chain's genesis");
    }
    return { time: Number(time), validatorsRoot: root };
  }

  bootstrap(root: Hex, signal: AbortSignal): Promise<Payload | undefined> {
    return this.#getOne(`light_client/bootstrap/${root}`, signal);
  }

  finalityUpdate(signal: AbortSignal): Promise<Payload | undefined> {
    return this.#getOne('light_client/finality_update', signal);
  }

  /** The best update of each period, for as many of them as the server has. */
  async updates(fromPeriod: number, count: number, signal: AbortSignal): Promise<Iterable<Payload>> {
    const query = { start_period: String(fromPeriod), count: String(count) };
    const reply = await this.#get('light_client/updates', MAX_UPDATES_BYTES, signal, query);
    // Lodestar refuses a whole range for one period that it lacks.
    if (!reply) return count > 1 ? this.updates(fromPeriod, 1, signal) : [];
    if ('ssz' in reply) return framesOf(reply.ssz);
    if (!Array.isArray(reply.json)) throw new WaystoneError('invalid', 'its updates are not a list');
    return reply.json.slice(0, MAX_UPDATES).map(unwrap);
  }

  close(): void {
    this.#endpoint.close();
  }

  async #getOne(path: string, signal: AbortSignal): Promise<Payload | undefined> {
    const reply = await this.#get(path, MAX_MESSAGE_BYTES, signal);
    return reply && 'json' in reply ? unwrap(reply.json) : reply;
  }

  #get(path: string, maxBytes: number, signal: AbortSignal, query = {}): Promise<Payload | undefined> {
    const request = { file: `eth/v1/beacon/${path}`, query, headers: { accept: ACCEPT } };
    const read = async (reply: EndpointReply): Promise<Payload | undefined> => {
      // Some servers answer 500 for what they lack.
      if (reply.status === 404 || reply.status === 500) return undefined;
      const body = await readBody(reply, maxBytes);
      if (String(reply.headers['content-type']).startsWith('application/octet-stream')) {
        return { ssz: body, fork: forkName(reply.headers['eth-consensus-version']) };
      }
      try {
        return { json: JSON.parse(body.toString()) };
      } catch {
        throw new WaystoneError('invalid', 'its reply is not JSON');
      }
    };
    return withDeadline({ clock: this.#clock, signal }, MAX_REPLY_MS, (signal) =>
      this.#endpoint.exchange({ ...request, signal }, read),
    );
  }
}

const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

/** Errors show the name, so anything but a short word is dropped. */
const forkName = (label: unknown): string | undefined => /^\w{1,24}$/.exec(textOf(label).toLowerCase())?.[0];

function unwrap(json: unknown): Payload {
  const { version, data } = Object(json);
  return { fork: forkName(version), json: data };
}

function* framesOf(body: Buffer): Generator<Payload> {
  for (let at = 0; at < body.length; ) {
    const start = at + LENGTH_BYTES;
    at = start <= body.length ? start + Number(body.readBigUInt64LE(at)) : Number.POSITIVE_INFINITY;
    if (at > body.length) throw new WaystoneError('invalid', 'its updates are cut short');
    yield { ssz: body.subarray(start + DIGEST_BYTES, at) };
  }
}
