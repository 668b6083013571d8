import { hasCode } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Enr } from '../../discv5/enr.ts';
import type { UtpStream } from '../../utp/socket.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { OverlayDefinition } from '../definition.ts';
import type { Found } from '../lookup/trace.ts';
import type { ContentReply, Neighbours } from '../neighbours.ts';
import type { Pace } from './transfer.ts';
import type { Transfers } from './transfers.ts';

export interface DownloadsOptions {
  definition: OverlayDefinition;
  neighbours: Neighbours;
  transfers: Transfers;
}

/** Gets one overlay's content from peers that hold it. */
export class Downloads {
  readonly #options: DownloadsOptions;

  constructor(options: DownloadsOptions) {
    this.#options = options;
  }

  /** Reads one item, not yet verified. */
  read(peer: Contact, stream: UtpStream, options: { pace?: Pace; signal: AbortSignal }): Promise<Uint8Array> {
    const { definition, transfers } = this.#options;
    return transfers.run(peer, stream, options, async (transfer) => {
      const { content, release } = await transfer.receive(definition.maxContentBytes);
      release();
      return content;
    });
  }

  /** One request to one peer, and the verified content if it has any. */
  async from(peer: Contact, ref: ContentRef, signal: AbortSignal): Promise<Found | { closer: Enr[] }> {
    const { definition, neighbours, transfers } = this.#options;
    const reply: ContentReply = await neighbours.findContent(peer, ref.key, { signal });
    const { closer, content: inline, connectionId } = reply;
    if (!inline && connectionId === undefined) return { closer: closer.map(({ enr }) => enr) };
    const verifier = await verifierFor(definition, ref, signal).catch((error: unknown) => {
      if (connectionId !== undefined) transfers.decline(peer, connectionId);
      throw error;
    });
    try {
      const content =
        inline ?? (await this.read(peer, transfers.connect(peer, connectionId as number), { signal }));
      await verify(definition, verifier, content);
      return { content, overUtp: !inline };
    } catch (error) {
      if (hasCode(error, 'invalid') && !verifier.provisional) neighbours.setAside(peer, error);
      throw error;
    }
  }
}
