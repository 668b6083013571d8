import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Header } from '../block/header.ts';
import type { ContentKind } from '../content-key.ts';
import type { ExecutionClient } from '../sources/client.ts';
import type { UntrustedSources } from '../sources/untrusted.ts';

export interface ContentRequest {
  readonly kind: ContentKind;
  readonly header: Header;
  readonly signal: AbortSignal | undefined;
  /** What else the user could try, if no place has it. */
  readonly advice?: string;
}

/** Checks the content against the header, and throws 'invalid' if it fails. */
type Accept = (content: Uint8Array) => Promise<void>;

/** One place to get content. It throws 'not_found' if it has none. */
export type ContentPlace = (request: ContentRequest) => Promise<Uint8Array>;

export function clientPlace(client: ExecutionClient, accept: Accept): ContentPlace {
  return async ({ kind, header, signal }) => {
    const content = await client.content(kind, header, signal).catch((error: unknown) => {
      if (!hasCode(error, 'unverifiable')) throw error;
      // The header is at hand, so the trouble is only what the client did.
      const code = hasCode(error.cause, 'invalid', 'unverifiable') ? error.cause.code : 'unreachable';
      throw new WaystoneError(code, error.message, { cause: error });
    });
    if (!content) throw new WaystoneError('not_found', `${client.name} does not have it`);
    try {
      await accept(content);
      return content;
    } catch (cause) {
      if (!hasCode(cause, 'invalid')) throw cause;
      throw new WaystoneError('invalid', `${client.name} gave the ${cause.message}`, { cause });
    }
  };
}

export function untrustedPlace(sources: UntrustedSources, accept: Accept): ContentPlace {
  return ({ kind, header, signal }) =>
    sources.first(async (source) => {
      const content = await source.content(kind, header, signal);
      if (content) await accept(content);
      return content;
    });
}

/** The content from the first place that has it. The error names the block, and gives each place's reason. */
export async function firstContent(
  places: readonly ContentPlace[],
  request: ContentRequest,
): Promise<Uint8Array> {
  const failures: WaystoneError[] = [];
  for (const place of places) {
    try {
      return await place(request);
    } catch (error) {
      request.signal?.throwIfAborted();
      if (!(error instanceof WaystoneError) || error.code === 'closed') throw error;
      failures.push(error);
    }
  }
  // "Not found" is true only if every place said so.
  const cause = failures.findLast(({ code }) => code !== 'not_found') ?? failures[0];
  const { header, kind, advice = [] } = request;
  const reasons = failures
    .map(({ message }) => message)
    .concat(advice)
    .join('; ');
  const what = `block ${header.number} ${kind}`;
  const publicMessage = `${what}: no source could supply it`;
  throw new WaystoneError(cause?.code ?? 'not_found', `${what}: ${reasons}`, { cause, publicMessage });
}
