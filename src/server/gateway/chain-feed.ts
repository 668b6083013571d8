import type { Cancel } from '../../base/async/abort.ts';
import { equalBytes, toHex } from '../../base/bytes.ts';
import { sleep } from '../../base/clock.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Header } from '../../history/block/header.ts';
import { headerToJson } from '../../history/block/header-json.ts';
import type { BlockReader } from '../../history/block-reader.ts';
import type { EthMethod } from '../../history/eth/methods.ts';
import type { LogFilter } from '../../history/eth/params.ts';
import { bloomTest, matchesLog } from '../../history/views/log-filter.ts';
import type { EthLog } from '../../history/views/shapes.ts';
import { decoded } from './upstream.ts';

export interface Follower {
  /** Without one, it gets each new header. */
  readonly filter: LogFilter | undefined;
  send(json: string): void;
  /** Something can no longer be delivered, so the follower must not take silence for the truth. */
  onGap(reason: string): void;
}

interface Following extends Follower {
  /** Counts up, so that a block can tell who was there when it came. */
  readonly serial: number;
  mayMatch(bloom: Uint8Array): boolean;
}

/** A block that followers have heard of, with the logs that some were sent. */
interface Announced {
  readonly header: Header;
  readonly logs: readonly EthLog[];
  readonly lastSerial: number;
}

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
  readonly #verifiedLogs: EthMethod;
  readonly #runtime: Runtime;
  readonly #followers = new Set<Following>();
  #run: { readonly started: Promise<unknown>; readonly controller: AbortController } | undefined;
  #serial = 0;

  constructor(reader: BlockReader, verifiedLogs: EthMethod, runtime: Runtime) {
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
    if (!this.#run) {
      const controller = new AbortController();
      const started = this.#lastHeaders(controller.signal);
      started.then((headers) => this.#poll(headers, controller.signal)).catch(() => {});
      this.#run = { started, controller };
    }
    const stop = (): void => {
      if (!this.#followers.delete(following) || this.#followers.size > 0) return;
      this.#run?.controller.abort();
      this.#run = undefined;
    };
    return { started: this.#run.started, stop };
  }

  async #lastHeaders(signal: AbortSignal): Promise<Header[]> {
    if (!this.#reader.client) {
      throw new WaystoneError('unverifiable', 'this node has no execution client to follow (--headers)');
    }
    const latest = await this.#reader.numberOf('latest', { signal });
    const first = Math.max(0, latest - FIRST_BLOCKS);
    return Promise.all(
      Array.from({ length: latest - first + 1 }, (_, at) => this.#headerAt(first + at, signal)),
    );
  }

  async #headerAt(number: number, signal: AbortSignal): Promise<Header> {
    return (await this.#reader.headerAt(number, { signal })).header;
  }

  async #poll(headers: Header[], signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#runtime;
    const chain = headers.map((header): Announced => ({ header, logs: [], lastSerial: 0 }));
    for (let workedAtMs = clock.nowMs(); ; ) {
      await sleep(clock, POLL_MS, signal);
      try {
        const latest = await this.#reader.numberOf('latest', { signal });
        while (await this.#step(chain, latest, signal)) workedAtMs = clock.nowMs();
        workedAtMs = clock.nowMs();
      } catch (error) {
        signal.throwIfAborted();
        log.debug({ reason: messageOf(error) }, 'cannot follow the head of the chain');
        if (clock.nowMs() - workedAtMs > MAX_OUTAGE_MS) this.#reportGap('the chain cannot be followed now');
      }
    }
  }

  /** Moves one block forward or back. False when `chain` ends on the client's own. */
  async #step(chain: Announced[], latest: number, signal: AbortSignal): Promise<boolean> {
    if (latest < (chain[0] as Announced).header.number)
      throw new Error(`the client has gone back to block ${latest}`);
    const tip = (chain.at(-1) as Announced).header;
    const header = await this.#headerAt(Math.min(tip.number + 1, latest), signal);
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
    this.#sendLogs(chain.pop() as Announced, true);
    return true;
  }

  async #announce(header: Header, signal: AbortSignal): Promise<Announced> {
    const lastSerial = this.#serial;
    const interested = [...this.#followers].filter(({ mayMatch }) => mayMatch(header.logsBloom));
    const all =
      interested.length > 0 ? await this.#verifiedLogs([{ blockHash: toHex(header.hash) }], signal) : [];
    signal.throwIfAborted();
    const logs = (decoded(all) as EthLog[]).filter((log) =>
      interested.some(({ filter }) => filter && matchesLog(filter, log)),
    );
    const json = JSON.stringify(headerToJson(header));
    for (const { filter, serial, send } of this.#followers) if (!filter && serial <= lastSerial) send(json);
    const block = { header, logs, lastSerial };
    this.#sendLogs(block, false);
    return block;
  }

  #sendLogs({ logs, lastSerial }: Announced, removed: boolean): void {
    for (const log of logs) {
      const json = JSON.stringify({ ...log, removed });
      for (const { filter, serial, send } of this.#followers) {
        if (filter && serial <= lastSerial && matchesLog(filter, log)) send(json);
      }
    }
  }

  #reportGap(reason: string): void {
    this.#runtime.log.warn({ reason }, 'closing the connections that have subscriptions');
    for (const { onGap } of [...this.#followers]) onGap(reason);
  }
}
