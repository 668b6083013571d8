import { type Cancel, untilAborted, withAnySignal } from '../../base/async/abort.ts';
import { repeat } from '../../base/async/repeat.ts';
import { within } from '../../base/clock.ts';
import { ignoring, messageOf, WaystoneError } from '../../base/errors.ts';
import { formatDuration } from '../../base/quantities.ts';
import { emptyContent } from '../block/empty.ts';
import type { Header } from '../block/header.ts';
import type { ClientHead, ExecutionClient } from '../sources/client.ts';
import { type Claim, decide, TRUST_WORDS, type Verdict } from './claims.ts';
import type { ChainParts } from './parts.ts';

export interface ClientProblem {
  readonly kind: 'failing' | 'hanging' | 'behind' | 'otherChain';
  /** A sentence for the operator, with the cause. It holds no credential. */
  readonly message: string;
}

/** One slot of the beacon chain. */
const POLL_MS = 12_000;
/** A client can restart on another chain between two calls, with no call failing. */
const COMPARISON_LASTS_MS = 1000;
/** A read of stored data waits at most this long for a client that has stopped answering. */
const READERS_WAIT_MS = 2000;
/** So that a range costs one write a second, and not one a block. */
const KEEP_NOTED_AFTER_MS = 1000;
const HANGING_AFTER_MS = 10_000;
/** Only on a public chain. A private one may make blocks only when it has transactions. */
const BEHIND_AFTER_MS = 120_000;

/** Keeps track of how the user's client is, and of whether it follows the chain that the store holds. */
export class ClientWatch {
  /** As it last answered. */
  head: ClientHead | undefined;
  problem: ClientProblem | undefined;
  /** Set while the client and the store are different chains. An outage does not clear it. */
  conflict: WaystoneError | undefined;
  /** Set while even the oldest vouched header differs from the client's: another chain was imported, not a forgery. */
  sharesNoVouchedHeader = false;
  readonly #client: ExecutionClient;
  readonly #parts: ChainParts;
  #looking: { readonly done: Promise<void>; readonly doneOrLate: Promise<void> } | undefined;
  #comparedAtMs = -Infinity;
  #newestNoted: Header | undefined;
  #cancelKeeping: Cancel | undefined;

  constructor(client: ExecutionClient, parts: ChainParts) {
    this.#client = client;
    this.#parts = parts;
  }

  /** Looks at the client now, and then once a slot until the node closes. */
  follow(): void {
    void this.look();
    const running = { ...this.#parts, signal: this.#parts.closing };
    void repeat(running, POLL_MS, 'cannot watch the execution client', () => this.look());
  }

  /** Resolves when the comparison is recent, or the client cannot give one in time. */
  async settled(signal: AbortSignal | undefined): Promise<void> {
    if (this.#parts.clock.nowMs() - this.#comparedAtMs < COMPARISON_LASTS_MS) return;
    const { store, checkpoint, finality } = this.#parts;
    if (!this.#client.newestFinal && !checkpoint && !finality && store.isEmpty) return;
    void this.look();
    if (this.problem?.kind !== 'hanging' && this.#looking)
      await untilAborted(this.#looking.doneOrLate, signal);
  }

  /**
   * Content is stored without its header, and cannot be compared with the client. So where nothing was imported,
   * the newest final header that was read is stored for that.
   */
  noteFinal(header: Header): void {
    const isNewest = header.number > (this.#newestNoted?.number ?? -1);
    if (!isNewest || emptyContent('body', header) || this.#parts.closing.aborted) return;
    this.#newestNoted = header;
    this.#cancelKeeping ??= this.#parts.clock.after(KEEP_NOTED_AFTER_MS, () => void this.keepNoted());
  }

  /** Never rejects. */
  async keepNoted(): Promise<void> {
    const { store } = this.#parts;
    if (!this.#cancelKeeping || !this.#newestNoted) return;
    this.#cancelKeeping();
    this.#cancelKeeping = undefined;
    try {
      if (store.highestImported === undefined)
        await store.put([this.#newestNoted], { trust: 'client', isImported: false });
    } catch (error) {
      this.#parts.log.debug({ error }, "cannot keep the client's header");
    }
  }

  /** Never rejects: a failure becomes the `problem`. */
  look(): Promise<void> {
    if (this.#looking) return this.#looking.done;
    const done = this.#lookOnce().finally(() => {
      this.#looking = undefined;
    });
    this.#looking = { done, doneOrLate: within(this.#parts.clock, READERS_WAIT_MS, done) };
    return done;
  }

  async #lookOnce(): Promise<void> {
    const { clock, closing } = this.#parts;
    const late = new AbortController();
    const cancel = clock.after(HANGING_AFTER_MS, () =>
      late.abort(new Error(`no answer in ${formatDuration(HANGING_AFTER_MS)}`)),
    );
    try {
      await withAnySignal([late.signal, closing], (signal) => this.#compare(signal));
      this.#comparedAtMs = clock.nowMs();
      this.#report(this.#mismatch() ?? this.#lag());
    } catch (error) {
      const kind = late.signal.aborted ? 'hanging' : 'failing';
      if (!closing.aborted)
        this.#report({ kind, message: `${this.#client.name} cannot be used: ${messageOf(error)}` });
    } finally {
      cancel();
    }
  }

  async #compare(signal: AbortSignal): Promise<void> {
    const client = this.#client;
    const { store, checkpoint, finality } = this.#parts;
    const [head] = await Promise.all([client.probeHead(signal), this.keepNoted()]);
    const verdictOn = async (claim: Claim): Promise<Verdict | undefined> => {
      const header = await client.probeHeader(claim.number, signal).catch(ignoring('not_found'));
      return header && decide(claim, { hash: header.hash, trust: 'client' });
    };
    const claims = [...store.samplesUpTo(head.number), checkpoint, finality?.lastClaim].flatMap((claim) =>
      claim && claim.number <= head.number ? claim : [],
    );
    const remembered = client.newestFinal;
    const [onMemory, ...verdicts] = await Promise.all([
      remembered &&
        (remembered.number > head.number ? 'conflict' : verdictOn({ ...remembered, trust: 'client' })),
      ...claims.map(verdictOn),
    ]);
    if (onMemory === 'conflict') client.forget();
    this.head = head;
    store.clientHead = head.number;
    const contradicted = claims[verdicts.indexOf('conflict')];
    this.conflict = contradicted && otherChain(client.name, contradicted);
    this.sharesNoVouchedHeader = verdicts[0] === 'replace';
  }

  #mismatch(): ClientProblem | undefined {
    if (this.conflict) return { kind: 'otherChain', message: this.conflict.message };
    if (!this.sharesNoVouchedHeader) return undefined;
    const message = `${this.#client.name} follows another chain than the one that was imported, which is neither served nor deleted. Use another --data-dir, import the client's blocks over it, or correct --headers`;
    return { kind: 'otherChain', message };
  }

  #lag(): ClientProblem | undefined {
    const { clock, chain } = this.#parts;
    const { number, timestamp, isSyncing } = this.head as ClientHead;
    const ageMs = timestamp === undefined ? 0 : clock.wallMs() - 1000 * timestamp;
    if (!isSyncing && !(chain.genesisHash && ageMs > BEHIND_AFTER_MS)) return undefined;
    const cause = isSyncing ? 'it is syncing' : 'check its consensus client and its peers';
    const message = `${this.#client.name} is behind, at block ${number} from ${formatDuration(ageMs)} ago: ${cause}`;
    return { kind: 'behind', message };
  }

  #report(problem: ClientProblem | undefined): void {
    const { log } = this.#parts;
    if (problem?.kind !== this.problem?.kind) {
      if (problem) log.warn({ reason: problem.message }, 'the execution client needs attention');
      else log.info({}, 'the execution client is well again');
    }
    this.problem = problem;
  }
}

function otherChain(clientName: string, { number, trust }: Claim): WaystoneError {
  const publicMessage = 'the execution client and the stored blocks are of different chains';
  return new WaystoneError(
    'conflict',
    `${clientName} follows another chain than this node: its block ${number} is not the one that was ${TRUST_WORDS[trust]}. Nothing is served, and nothing has been deleted. If the chain was reset, use another --data-dir or delete this one; otherwise correct --headers or --checkpoint`,
    { publicMessage },
  );
}
