import { type Endpoint, formatEndpoint, isIpv6 } from '../../base/address.ts';
import type { Cancel } from '../../base/async/abort.ts';
import type { Clock } from '../../base/clock.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { Random } from '../../base/random.ts';
import type { DatagramSocket } from '../../discv5/socket.ts';
import { Link, type LinkConditions } from '../link.ts';

export interface HostOptions {
  /** Where others reach it: one endpoint, or one of each IP family. A fresh private one by default. */
  at?: Endpoint | Endpoint[];
  /** What its socket reports, such as 0.0.0.0 behind a NAT. The first of `at` by default. */
  listen?: Endpoint;
  /** For what it sends. The network's conditions by default. */
  uplink?: LinkConditions;
  /** For what it receives, on top of the sender's uplink. */
  downlink?: LinkConditions;
}

export interface UdpHost extends DatagramSocket {
  /** Set their `conditions` to change them at any time. */
  readonly uplink: Link;
  readonly downlink: Link;
  /** Changes where others see and reach it, as a NAT does. Its socket is not told. */
  moveTo(at: Endpoint | Endpoint[]): void;
}

export interface Datagram {
  readonly bytes: Uint8Array;
  readonly from: Endpoint;
  readonly to: Endpoint;
}

/** Return `'drop'` to lose the datagram. */
export type Tap = (datagram: Datagram) => unknown;

interface Attachment {
  readonly host: UdpHost;
  endpoints: Endpoint[];
  receive(bytes: Uint8Array, from: Endpoint): void;
}

const DEFAULT_PORT = 9009;
const SPARE_PORT = 65_000;

/** UDP in memory, usually under a VirtualClock. Nothing leaves the process, whatever the addresses look like. */
export class UdpNetwork {
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #conditions: LinkConditions;
  readonly #byEndpoint = new Map<string, Attachment>();
  readonly #islands = new Set<Set<UdpHost>>();
  readonly #taps = new Set<Tap>();
  #addressesGiven = 0;

  /** `conditions` apply to each host's uplink, so a round trip takes twice their latency. */
  constructor(clock: Clock, random: Random, conditions: LinkConditions = {}) {
    this.#clock = clock;
    this.#random = random;
    this.#conditions = conditions;
  }

  bind({ at = this.#freshEndpoint(), listen, uplink, downlink }: HostOptions = {}): UdpHost {
    const address = listen ?? [at].flat()[0];
    if (!address) throw new WaystoneError('misuse', 'a host needs an endpoint');
    const host: UdpHost = {
      address,
      uplink: new Link(this.#clock, this.#random, uplink ?? { ...this.#conditions }),
      downlink: new Link(this.#clock, this.#random, downlink),
      send: (bytes, to) => this.#send(attachment, bytes, to),
      sendFromNewPort: (datagrams, to) => {
        const endpoints = attachment.endpoints.map(({ ip }) => ({ ip, port: SPARE_PORT }));
        for (const bytes of datagrams) this.#send({ ...attachment, endpoints }, bytes, to);
      },
      onDatagram(handler) {
        attachment.receive = handler;
      },
      moveTo: (next) => this.#place(attachment, [next].flat()),
      close: async () => this.#place(attachment, []),
    };
    const attachment: Attachment = { host, endpoints: [], receive() {} };
    host.moveTo(at);
    return host;
  }

  /** Cuts these hosts off from all others, until the returned function is called. */
  partition(hosts: Iterable<UdpHost>): Cancel {
    const island = new Set(hosts);
    this.#islands.add(island);
    return () => void this.#islands.delete(island);
  }

  /** Shows `tap` every datagram as it is sent, before any loss. */
  tap(tap: Tap): Cancel {
    this.#taps.add(tap);
    return () => void this.#taps.delete(tap);
  }

  #freshEndpoint(): Endpoint {
    const n = ++this.#addressesGiven;
    return { ip: `10.${n >> 16}.${(n >> 8) & 0xff}.${n & 0xff}`, port: DEFAULT_PORT };
  }

  #place(attachment: Attachment, endpoints: Endpoint[]): void {
    const keys = endpoints.map(formatEndpoint);
    const taken = keys.find((key) => (this.#byEndpoint.get(key) ?? attachment) !== attachment);
    if (taken) throw new WaystoneError('misuse', `another host is at ${taken}`);
    for (const endpoint of attachment.endpoints) this.#byEndpoint.delete(formatEndpoint(endpoint));
    for (const key of keys) this.#byEndpoint.set(key, attachment);
    attachment.endpoints = endpoints;
  }

  #send({ host, endpoints }: Attachment, bytes: Uint8Array, to: Endpoint): void {
    const from = endpoints.find(({ ip }) => isIpv6(ip) === isIpv6(to.ip));
    if (!from) return;
    const datagram = { bytes, from, to };
    if ([...this.#taps].map((tap) => tap(datagram)).includes('drop')) return;
    host.uplink.carry(bytes.length, () => this.#arrive(host, datagram));
  }

  #arrive(sender: UdpHost, { bytes, from, to }: Datagram): void {
    const key = formatEndpoint(to);
    const receiver = this.#byEndpoint.get(key)?.host;
    if (!receiver) return;
    for (const island of this.#islands) if (island.has(sender) !== island.has(receiver)) return;
    const deliver = (): void => this.#byEndpoint.get(key)?.receive(Buffer.from(bytes), from);
    // A perfect downlink needs no timer, which halves the cost of a simulation.
    if (Object.keys(receiver.downlink.conditions).length === 0) deliver();
    else receiver.downlink.carry(bytes.length, deliver);
  }
}
