import { equalBytes } from '../../base/bytes.ts';
import type { Verifier } from '../../portal/definition.ts';
import type { Header } from '../block/header.ts';
import { verifyContent } from '../block/verify.ts';
import type { ContentKind } from '../content-key.ts';
import type { Work } from '../work.ts';

/** For each array of content, the header that it was last verified against. */
const verifiedAgainst = new WeakMap<Uint8Array, Header>();

/** Checks content against its header, in a worker if it is large. */
export class ContentVerifier {
  readonly #work: Work;

  constructor(work: Work) {
    this.#work = work;
  }

  /** Rejects with 'invalid' unless the content is what the header commits to. */
  async verify(kind: ContentKind, header: Header, content: Uint8Array): Promise<void> {
    // Receipts take three times as long for their size, since their blooms must be made again.
    const bytes = kind === 'body' ? content.length / 3 : content.length;
    await this.#work.run(verifyContent, [kind, header, content], { bytes });
    verifiedAgainst.set(content, header);
  }

  /** Skips the check if this very array has passed it. Only for bytes that no user has had a chance to change. */
  async verifyRetrieved(kind: ContentKind, header: Header, content: Uint8Array): Promise<void> {
    const known = verifiedAgainst.get(content);
    if (!known || !equalBytes(known.hash, header.hash)) await this.verify(kind, header, content);
  }

  /** In the form that an overlay takes. */
  of(kind: ContentKind, header: Header, provisional = false): Verifier {
    return { provisional, verify: (content) => this.verify(kind, header, content).then(() => true) };
  }
}
