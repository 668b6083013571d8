import { type Cancel, untilAborted } from '../../base/async/abort.ts';
import { equalBytes } from '../../base/bytes.ts';
import { sleep } from '../../base/clock.ts';
import { messageOf, publicError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Header } from '../../history/block/header.ts';
import { headerToJson } from '../../history/block/header-json.ts';
import type { LogSearch } from '../../history/eth/log-search.ts';
import type { LogFilter } from '../../history/eth/params.ts';
import type { BlockReader } from '../../history/read/reader.ts';
import { bloomTest, matchesLog } from '../../history/views/log-filter.ts';
import type { EthLog } from '../../history/views/shapes.ts';

export interface Follower {
  /** Without one, it gets each new header. */
  readonly filter: LogFilter | undefined;
  /** One block's header or logs, in JSON. The bytes are shared with other followers. */
  send(results: readonly Uint8Array[]): void;
  /** Something can no longer be delivered, so the follower must not take silence for the truth. */
  onGap(reason: string): void;
}

interface Following extends Follower {
  /** Counts up, so that a block can tell who was there when it came. */
  readonly serial: number;
  mayMatch(bloom: Uint8Array): boolean;
}

/** A block that followers have heard of, with the logs that some were sent, in JSON. */
interface Announced {
  readonly header: Header;
  readonly logs: readonly Buffer[];
  readonly lastSerial: number;
}

interface Run {
  readonly controller: AbortController;
  /** The last blocks of the chain, oldest first. */
  readonly chain: Promise<Announced[]>;
  /** The look at the client that is under way or was last made, and the one that waits for it. */
  look: Promise<void>;
  nextLook?: Promise<void>;
  workedAtMs: number;
}

/** A filter counts as one more for this many addresses and topics, since it takes memory. */
const CHOICES_PER_FOLLOWER = 100;
/** Testing a log against a filter takes about as long as hashing this many bytes. */
const MATCH_COST_BYTES = 10;
const POLL_MS = 1000;
const MAX_REORG_BLOCKS = 64;
/** Known before the first announcement, so that a reorganisation just after a subscription can be followed. */
const FIRST_BLOCKS = 8;
const MAX_OUTAGE_MS = 120_000;

/**
 * Follows the head of the chain while anyone listens. Every block is announced once, in order. The logs of a
 * block that leaves the chain are sent again, marked as removed, before those of its replacement.
 */
export class ChainFeed {
  readonly #reader: BlockReader;
  readonly #verifiedLogs: LogSearch;
  readonly #runtime: Runtime;
  readonly #followers = new Set<Following>();
  #run: Run | undefined;
  #serial = 0;

  constructor(reader: BlockReader, verifiedLogs: LogSearch, runtime: Runtime) {
    this.#reader = reader;
    this.#verifiedLogs = verifiedLogs;
    this.#runtime = runtime;
  }

  get followers(): number {
    return this.#followers.size;
  }

  /** Once `started` has resolved, no later block is missed. Call `stop` also if it rejects. */
  follow(follower: Follower): { started: Promise<unknown>; stop: Cancel } {
    const mayMatch = follower.filter ? bloomTest(follower.filter) : () => false;
    const following = { ...follower, mayMatch, serial: ++this.#serial };
    this.#followers.add(following);
    const started = this.#run?.chain ?? this.#start();
    const stop = (): void => {
      if (!this.#followers.delete(following) || this.#followers.size > 0) return;
      this.#run?.controller.abort();
      this.#run = undefined;
    };
    return { started, stop };
  }

  /** Resolves once every block that the client has now has been announced, or nobody is left to hear of it. */
  async catchUp(signal?: AbortSignal): Promise<void> {
    const run = this.#run;
    if (!run) throw noClient();
    // One that is under way may have read the head already.
    run.nextLook ??= run.look
      .catch(() => {})
      .then(() => {
        run.nextLook = undefined;
        run.look = this.#look(run);
        return run.look;
      })
      .catch((error: unknown) => {
        if (!run.controller.signal.aborted) throw error;
      });
    return untilAborted(run.nextLook, signal);
  }

  #start(): Promise<unknown> {
    const controller = new AbortController();
    const chain = this.#lastBlocks(controller.signal);
    this.#run = { controller, chain, look: Promise.resolve(), workedAtMs: this.#runtime.clock.nowMs() };
    this.#poll(this.#run).catch(() => {});
    return chain;
  }

  async #lastBlocks(signal: AbortSignal): Promise<Announced[]> {
    if (!this.#reader.sources.client) throw noClient();
    const to = await this.#reader.headers.numberOf('latest', { signal });
    const blocks: Announced[] = [];
    const range = { from: Math.max(0, to - FIRST_BLOCKS), to };
    for await (const header of this.#reader.range(range, { signal }, ({ header }) => header))
      blocks.push({ header, logs: [], lastSerial: 0 });
    return blocks;
  }

  async #poll(run: Run): Promise<void> {
    const { clock, log } = this.#runtime;
    const { signal } = run.controller;
    await run.chain;
    for (;;) {
      await sleep(clock, POLL_MS, signal);
      await this.catchUp().catch((error: unknown) => {
        log.debug({ reason: messageOf(error) }, 'cannot follow the head of the chain');
        if (clock.nowMs() - run.workedAtMs > MAX_OUTAGE_MS)
          this.#reportGap('the chain cannot be followed now');
      });
    }
  }

  async #look(run: Run): Promise<void> {
    const { signal } = run.controller;
    const chain = await run.chain;
    const latest = await this.#reader.headers.numberOf('latest', { signal });
    do run.workedAtMs = this.#runtime.clock.nowMs();
    while (await this.#step(chain, latest, signal));
  }

  /** Moves one block forward or back. False when `chain` ends on the client's own. */
  async #step(chain: Announced[], latest: number, signal: AbortSignal): Promise<boolean> {
    if (latest < (chain[0] as Announced).header.number)
      throw publicError('conflict', `the client has gone back to block ${latest}`);
    const tip = (chain.at(-1) as Announced).header;
    const { header } = await this.#reader.headers.headerAt(Math.min(tip.number + 1, latest), { signal });
    signal.throwIfAborted();
    if (equalBytes(header.parentHash, tip.hash)) {
      chain.push(await this.#announce(header, signal));
      if (chain.length > MAX_REORG_BLOCKS + 1) chain.shift();
      return true;
    }
    // A head that has only stepped back, as behind a load balancer, has replaced nothing yet.
    if (chain.some((known) => equalBytes(known.header.hash, header.hash))) return false;
    if (chain.length === 1) {
      this.#reportGap('the chain has reorganised too deeply');
      return false;
    }
    const dropped = chain.pop() as Announced;
    const removed = dropped.logs.map((json) => ({ ...JSON.parse(String(json)), removed: true }));
    await this.#sendLogs(dropped, removed);
    return true;
  }

  async #announce(header: Header, signal: AbortSignal): Promise<Announced> {
    const lastSerial = this.#serial;
    const isWanted = [...this.#followers].some(({ mayMatch }) => mayMatch(header.logsBloom));
    const everyLog: LogFilter = { blocks: header.hash, addresses: new Set(), topics: [] };
    const logs: EthLog[] = isWanted ? JSON.parse((await this.#verifiedLogs(everyLog, signal)).text) : [];
    signal.throwIfAborted();
    const head = [Buffer.from(JSON.stringify(headerToJson(header)))];
    for (const { filter, serial, send } of this.#followers) if (!filter && serial <= lastSerial) send(head);
    const sent = await this.#sendLogs({ header, lastSerial }, logs);
    return { header, lastSerial, logs: sent };
  }

  /** Encodes each log once, however many get it, and gives those that anyone got. */
  async #sendLogs(
    { header, lastSerial }: Omit<Announced, 'logs'>,
    logs: readonly EthLog[],
  ): Promise<Buffer[]> {
    const encoded: Buffer[] = [];
    const jsonAt = (at: number): Buffer => (encoded[at] ??= Buffer.from(JSON.stringify(logs[at])));
    for (const { filter, serial, mayMatch, send } of this.#followers) {
      if (!filter || serial > lastSerial || !covers(filter, header.number) || !mayMatch(header.logsBloom))
        continue;
      const matching: Buffer[] = [];
      for (const [at, log] of logs.entries()) if (matchesLog(filter, log)) matching.push(jsonAt(at));
      send(matching);
      await this.#reader.work.pace(logs.length * MATCH_COST_BYTES);
    }
    return encoded.filter(Boolean);
  }

  #reportGap(reason: string): void {
    this.#runtime.log.warn({ reason }, 'ending every subscription and log filter');
    for (const { onGap } of [...this.#followers]) onGap(reason);
  }
}

export function weightOf(filter: LogFilter | undefined): number {
  const choices = filter ? filter.topics.reduce((sum, { size }) => sum + size, filter.addresses.size) : 0;
  return 1 + Math.floor(choices / CHOICES_PER_FOLLOWER);
}

/** A tag at either end leaves that end open. */
function covers({ blocks }: LogFilter, blockNumber: number): boolean {
  return 'from' in blocks && !(blockNumber < Number(blocks.from) || blockNumber > Number(blocks.to));
}

function noClient(): Error {
  return publicError('unverifiable', 'this node has no execution client to follow (--headers)');
}
