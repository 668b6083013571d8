import { type Cancel, untilAborted, withAnySignal } from '../../base/async/abort.ts';
import { repeat } from '../../base/async/repeat.ts';
import { within } from '../../base/clock.ts';
import { ignoring, messageOf, WaystoneError } from '../../base/errors.ts';
import { formatDuration } from '../../base/quantities.ts';
import type { Runtime } from '../../base/runtime.ts';
import { emptyContent } from '../block/empty.ts';
import type { Header } from '../block/header.ts';
import type { Chain } from '../chains.ts';
import type { ClientHead, ExecutionClient } from '../sources/client.ts';
import type { Finality } from './beacon/finality.ts';
import { type Claim, decide, TRUST_WORDS, type Verdict } from './claims.ts';
import type { HeaderStore } from './store/header-store.ts';

export interface ClientProblem {
  readonly kind: 'failing' | 'hanging' | 'behind' | 'otherChain';
  /** A sentence for the operator, with the cause. It holds no credential. */
  readonly message: string;
}

interface Parts {
  readonly client: ExecutionClient;
  readonly store: HeaderStore;
  readonly checkpoint: Claim | undefined;
  readonly finality: Finality | undefined;
  readonly chain: Chain;
  readonly closing: AbortSignal;
}

/** One slot of the beacon chain. */
const POLL_MS = 12_000;
/** A client can restart on another chain between two calls, with no call failing. */
const COMPARISON_LASTS_MS = 1000;
/** What is stored does not wait longer than this for a client that has stopped answering. */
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
  /** Set while even the oldest vouched header is not the client's. That is another chain, and not a forgery in this one. */
  sharesNoVouchedHeader = false;
  readonly #parts: Parts;
  readonly #runtime: Runtime;
  #looking: { readonly done: Promise<void>; readonly doneOrLate: Promise<void> } | undefined;
  #comparedAtMs = -Infinity;
  #newestNoted: Header | undefined;
  #cancelKeeping: Cancel | undefined;

  constructor(parts: Parts, runtime: Runtime) {
    this.#parts = parts;
    this.#runtime = runtime;
  }

  /** Looks at the client now, and then once a slot until the node closes. */
  follow(): void {
    void this.look();
    const running = { ...this.#runtime, signal: this.#parts.closing };
    void repeat(running, POLL_MS, 'cannot watch the execution client', () => this.look());
  }

  /** Resolves when the comparison is recent, or the client cannot give one in time. */
  async settled(signal: AbortSignal | undefined): Promise<void> {
    if (this.#runtime.clock.nowMs() - this.#comparedAtMs < COMPARISON_LASTS_MS) return;
    const { client, store, checkpoint, finality } = this.#parts;
    if (!client.newestFinal && !checkpoint && !finality && store.isEmpty) return;
    void this.look();
    if (this.problem?.kind !== 'hanging' && this.#looking)
      await untilAborted(this.#looking.doneOrLate, signal);
  }

  /** Content is stored without its header. So where nothing was imported, the newest such header is kept to compare by. */
  noteFinal(header: Header): void {
    if (
      emptyContent('body', header) ||
      header.number <= (this.#newestNoted?.number ?? -1) ||
      this.#parts.closing.aborted
    )
      return;
    this.#newestNoted = header;
    this.#cancelKeeping ??= this.#runtime.clock.after(KEEP_NOTED_AFTER_MS, () => void this.keepNoted());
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
      this.#runtime.log.debug({ error }, "cannot keep the client's header");
    }
  }

  /** Never rejects: a failure becomes the `problem`. */
  look(): Promise<void> {
    if (this.#looking) return this.#looking.done;
    const done = this.#lookOnce().finally(() => {
      this.#looking = undefined;
    });
    this.#looking = { done, doneOrLate: within(this.#runtime.clock, READERS_WAIT_MS, done) };
    return done;
  }

  async #lookOnce(): Promise<void> {
    const { client, closing } = this.#parts;
    const { clock } = this.#runtime;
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
        this.#report({ kind, message: `${client.name} cannot be used: ${messageOf(error)}` });
    } finally {
      cancel();
    }
  }

  async #compare(signal: AbortSignal): Promise<void> {
    const { client, store, checkpoint, finality } = this.#parts;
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
    const message = `${this.#parts.client.name} follows another chain than the one that was imported, which is neither served nor deleted. Use another --data-dir, import the client's blocks over it, or correct --headers`;
    return { kind: 'otherChain', message };
  }

  #lag(): ClientProblem | undefined {
    const { client, chain } = this.#parts;
    const { number, timestamp, isSyncing } = this.head as ClientHead;
    const ageMs = timestamp === undefined ? 0 : this.#runtime.clock.wallMs() - 1000 * timestamp;
    if (!isSyncing && !(chain.genesisHash && ageMs > BEHIND_AFTER_MS)) return undefined;
    const cause = isSyncing ? 'it is syncing' : 'check its consensus client and its peers';
    const message = `${client.name} is behind, at block ${number} from ${formatDuration(ageMs)} ago: ${cause}`;
    return { kind: 'behind', message };
  }

  #report(problem: ClientProblem | undefined): void {
    const { log } = this.#runtime;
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
