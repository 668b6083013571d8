import type { Endpoint } from '../base/address.ts';
import type { Abortable } from '../base/async/abort.ts';
import { WaystoneError } from '../base/errors.ts';
import { loadKeccak } from '../base/keccak.ts';
import { resolveLimits } from '../base/limits.ts';
import type { Random } from '../base/random.ts';
import type { Runtime } from '../base/runtime.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import { DIAL_BACK_PROTOCOL, DialBack } from './address/dial-back.ts';
import { LocalRecord, type RecordOptions } from './address/local-record.ts';
import { OwnAddress } from './address/own-address.ts';
import type { Reachability } from './address/report.ts';
import { type Contact, contactTable } from './contact.ts';
import { Dialable, decodeRecords } from './dialable.ts';
import { Discovery, type Pong } from './discovery.ts';
import type { Enr } from './enr.ts';
import { DEFAULT_DISCV5_LIMITS, type Discv5Limits } from './limits.ts';
import { decodeMessage, encodeMessage, type Message, markUnawaited, REQUEST_ID_BYTES } from './messages.ts';
import { Requests } from './requests.ts';
import { type Traffic, Transport } from './session/transport.ts';
import type { DatagramSocket } from './socket.ts';
import { type BriefHandler, type OneWayHandler, type TalkHandler, TalkServer } from './talk-server.ts';

export { MAX_TALK_RESPONSE_BYTES, maxTalkRequestBytes } from './messages.ts';

export interface Discv5Options extends RecordOptions {
  /** The node owns it from now on, and closes it. */
  socket: DatagramSocket;
  runtime: Runtime;
  /** Who may enter the table, and be asked in lookups. Everyone by default. All are answered regardless. */
  admits?: (enr: Enr) => boolean;
  limits?: Partial<Discv5Limits>;
}

export interface TalkOptions extends Abortable {
  /** Called when the request is resent. The response may then come from a second run of the peer's handler. */
  onRepeat?: () => void;
}

const readTalk = (reply: Message): Uint8Array | undefined =>
  reply.type === 'talkResponse' ? reply.response : undefined;

/** The node answers from the start. It starts no request by itself until `join`. */
export async function createDiscv5(options: Discv5Options): Promise<Discv5> {
  try {
    await loadKeccak();
    return new Discv5(options);
  } catch (error) {
    await options.socket.close();
    throw error;
  }
}

/**
 * A discv5 v5.1 node. Requests are resent until answered. They reject with 'unreachable' after three seconds,
 * 'limit' at our own caps, 'misuse' if they cannot fit a packet, and 'closed'.
 */
export class Discv5 {
  readonly table: RoutingTable<Contact>;
  readonly #random: Random;
  readonly #record: LocalRecord;
  readonly #address: OwnAddress;
  readonly #dialable: Dialable;
  readonly #transport: Transport;
  readonly #requests: Requests;
  readonly #talkServer: TalkServer;
  readonly #discovery: Discovery;
  readonly #closing = new AbortController();

  constructor(options: Discv5Options) {
    const { socket, runtime, admits = () => true } = options;
    const { address: listen } = socket;
    const record = new LocalRecord(options, listen, runtime.clock);
    const limits = resolveLimits(DEFAULT_DISCV5_LIMITS, options.limits, 'limits.discv5');
    const table = contactTable({ self: record.enr.point, clock: runtime.clock });
    const shared = { ...runtime, record, table, closing: this.#closing.signal };
    const dialBack = new DialBack({ ...runtime, socket, talk: (...request) => this.talk(...request) });
    const address = new OwnAddress({ ...shared, listen, dialBack, ping: (peer) => this.ping(peer) }, options);
    const transport: Transport = new Transport(record, socket, runtime, limits, {
      knownRecord: (point) => table.get(point)?.peer.enr,
      onMessage: (from, encoded) => this.#dispatch(from, encoded),
      onChallenged: (peer, roomBytes) => requests.onChallenged(peer, roomBytes),
      onEstablished: (peer) => {
        requests.onEstablished(peer);
        this.#discovery.meet(peer);
      },
      onSent: ({ ip }) => address.noteSent(ip),
      onPacket: ({ ip }) => address.noteReceived(ip),
      onOtherDatagram: (datagram) => dialBack.receive(datagram),
      onHeldSeq: (seq) => record.overtake(seq),
    });
    const requests = new Requests(transport, runtime, limits, shared.closing);
    const dialable = new Dialable(record.enr.point, listen);
    this.table = table;
    this.#random = runtime.random;
    this.#record = record;
    this.#address = address;
    this.#dialable = dialable;
    this.#transport = transport;
    this.#requests = requests;
    this.#talkServer = new TalkServer(transport, runtime, limits);
    this.#discovery = new Discovery({ ...shared, transport, requests, dialable, address, admits });
    this.handle(DIAL_BACK_PROTOCOL, (from, request) => dialBack.answer(from, request));
  }

  get reachability(): Reachability {
    return this.#address.reachability;
  }

  get enr(): Enr {
    return this.#record.enr;
  }

  get traffic(): Readonly<Traffic> {
    return this.#transport.traffic;
  }

  get sessionCount(): number {
    return this.#transport.sessionCount;
  }

  /**
   * Starts the table's upkeep, and resolves after the first attempt to join, whatever came of it. Reachability is
   * tested from then on, or once `portMapping` has resolved if that is later.
   */
  async join(seeds: () => Iterable<Contact>, portMapping = Promise.resolve()): Promise<void> {
    await this.#discovery.join(seeds);
    void portMapping.then(() => this.#address.start());
  }

  /** Undefined if the record has no usable address that our socket can reach. */
  contactOf(enr: Enr): Contact | undefined {
    return this.#dialable.contactsOf(enr)[0];
  }

  /**
   * Decodes records that a peer sent, and drops ourselves, the unreachable and those that it may not refer us to.
   * Throws 'invalid' on a bad record, on one that `accept` rejects, and on two for one node.
   */
  referrals(from: Contact, encoded: readonly Uint8Array[], accept?: (enr: Enr) => boolean): Contact[] {
    return this.#dialable.referred(from, decodeRecords(encoded, accept));
  }

  ping(contact: Contact, { signal }: Abortable = {}): Promise<Pong> {
    return this.#discovery.ping(contact, signal);
  }

  /** Skips records that do not verify. Rejects with 'invalid' if one is at a distance that was not asked for. */
  findNodes(contact: Contact, distances: readonly number[], { signal }: Abortable = {}): Promise<Enr[]> {
    return this.#discovery.findNodes(contact, distances, signal);
  }

  /** The nodes nearest the target that answered, at most 16, nearest first. */
  lookup(target: bigint, { signal }: Abortable = {}): Promise<Contact[]> {
    return this.#discovery.lookup(target, signal);
  }

  talk(to: Contact, protocol: Uint8Array, request: Uint8Array, options?: TalkOptions): Promise<Uint8Array> {
    const reader = { read: readTalk, onRepeat: options?.onRepeat };
    return this.#requests.ask(to, { type: 'talkRequest', protocol, request }, reader, options?.signal);
  }

  /** A TALKREQ that is sent once, and whose answer nobody awaits. Throws 'misuse' if it cannot fit a packet. */
  notify(contact: Contact, protocol: Uint8Array, request: Uint8Array): void {
    const id = markUnawaited(this.#random.bytes(REQUEST_ID_BYTES));
    this.#transport.send(contact, encodeMessage({ type: 'talkRequest', id, protocol, request }));
  }

  /** A handler that fails, or returns more than a packet holds, gives an empty TALKRESP. */
  handle(protocol: Uint8Array, handler: TalkHandler, briefly?: BriefHandler): void {
    this.#talkServer.register(protocol, { handler, briefly });
  }

  /** Other clients wait for a TALKRESP, and get an empty one; a `notify` gets none. The handler sees repeats too. */
  handleOneWay(protocol: Uint8Array, handler: OneWayHandler): void {
    this.#talkServer.register(protocol, handler);
  }

  /** Puts an endpoint in our record, and stops learning the address from peers. */
  setAdvertised(endpoint: Endpoint, kind: 'udp' | 'tcp'): void {
    this.#closing.signal.throwIfAborted();
    this.#record.advertise(endpoint, kind);
    this.#address.reconsider();
  }

  /** A router now forwards a port to us. `outside` is that port's address, if it is a public one. */
  noteMapping(outside: Endpoint | undefined): void {
    this.#address.reconsider(outside);
  }

  async close(): Promise<void> {
    this.#closing.abort(new WaystoneError('closed', 'the node is closed'));
    await this.#transport.close();
  }

  #dispatch(from: Contact, encoded: Buffer): void {
    const message = decodeMessage(encoded);
    if (message.type === 'talkRequest') this.#talkServer.onRequest(from, message, encoded);
    else if (message.type === 'ping') this.#discovery.onPing(from, message);
    else if (message.type === 'findNode') this.#discovery.onFindNode(from, message);
    else this.#requests.onReply(from, message);
  }
}
