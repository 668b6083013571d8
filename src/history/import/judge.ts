import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Chain } from '../chains.ts';
import { TRUST_WORDS } from '../headers/trust.ts';
import type { Sources } from '../sources/open.ts';
import type { ImportOptions } from './destination.ts';
import type { Evidence, FileHeaders } from './evidence.ts';
import { refuseForeignName } from './identity.ts';

type EvidenceSource = 'client' | 'anchors' | 'proof';

/** Gathers the evidence for the files of one import, and decides which of them may be stored. */
export class Judge {
  readonly #chain: Chain;
  readonly #sources: Sources;
  readonly #options: Pick<ImportOptions, 'trust' | 'anchors' | 'signal'>;
  /** Why each source of evidence last failed. */
  readonly #problems = new Map<EvidenceSource, WaystoneError>();

  constructor(chain: Chain, sources: Sources, options: Pick<ImportOptions, 'trust' | 'anchors' | 'signal'>) {
    this.#chain = chain;
    this.#sources = sources;
    this.#options = options;
  }

  /** The evidence that needs all of a file's hashes: the store, the checkpoint, the client and the anchors. */
  async examine(file: FileHeaders, evidence: Evidence): Promise<void> {
    const { store, prover, trusted, anchors } = this.#sources;
    const { signal } = this.#options;
    const { first, last } = evidence;
    evidence.compareWithStore(file, store);
    const own = prover.checkpoint && file.headers[prover.checkpoint.number - first.number];
    if (own) evidence.require(own.hash, prover.checkpoint, 'your checkpoint');

    let isSettled = evidence.isProven;
    await this.#consult('client', async () => {
      if (!trusted) return;
      const found = await trusted.headerAt(last.number, { signal });
      // Stored headers count as final, so one that may yet be reorganised is no proof.
      if (!found?.final)
        throw new WaystoneError(
          'unverifiable',
          `your header source has no final header for block ${last.number}`,
        );
      evidence.compare(last.hash, { ...found.header, trust: 'client' }, 'your header source');
      isSettled = true;
    });
    // The default hosts are asked only when a proof needs them.
    if (!isSettled || this.#options.anchors !== undefined)
      await this.#consult('anchors', () => evidence.compareWithAnchors(file, anchors, signal));
  }

  /** Throws unless the file may be stored. `next` is the file after it, which has been judged. */
  async decide(path: string, evidence: Evidence, next: Evidence | undefined): Promise<void> {
    const { last } = evidence;
    if (next?.first.number === last.number + 1) {
      const known = {
        number: last.number,
        hash: next.first.parentHash,
        trust: next.trustOf(next.first.number),
      };
      evidence.compare(last.hash, known, 'the next file');
    }
    if (!evidence.isProven) {
      await this.#consult('proof', async () => {
        const proven = await this.#sources.prover.prove(last.number, this.#options.signal);
        if (proven)
          evidence.require(
            last.hash,
            { ...proven.header, trust: proven.trust },
            `the header ${TRUST_WORDS[proven.trust]}`,
          );
      });
    }
    evidence.refuseDisputes(['anchor', 'client', 'checkpoint']);
    if (!evidence.isProven) {
      refuseForeignName(this.#chain, path);
      // A private chain has no anchors, so there a file is the user's word unless they named a way to check it.
      const needsProof = this.#chain.genesisHash || this.#sources.trusted || this.#sources.prover.checkpoint;
      if (needsProof && !this.#options.trust) throw this.#unproven(evidence);
    }
    evidence.refuseDisputes(['vouched']);
  }

  /** A source that is out of reach is not asked again for every file. */
  async #consult(source: EvidenceSource, ask: () => Promise<void>): Promise<void> {
    const earlier = this.#problems.get(source);
    if (earlier && (source === 'anchors' || hasCode(earlier.cause, 'unreachable'))) return;
    try {
      await ask();
    } catch (error) {
      if (!hasCode(error, 'unverifiable')) throw error;
      this.#problems.set(source, error);
    }
  }

  #unproven({ firstUnproven, last }: Evidence): WaystoneError {
    const problems = Array.from(this.#problems.values(), ({ message }) => message);
    const reasons = problems.filter(
      (message, at) => !problems.slice(0, at).some((earlier) => message.includes(earlier)),
    );
    const remedy = reasons.length > 0 ? reasons.join('; ') : this.#sources.prover.remedyFor(last.number);
    return new WaystoneError(
      'unverifiable',
      `nothing proves its blocks ${firstUnproven} to ${last.number}, so it was not imported: ${remedy}. To take the file on your word, pass --trust`,
    );
  }
}
