import { hasCode } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Enr } from '../../discv5/enr.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { OverlayScope } from '../scope.ts';
import type { Found } from './trace.ts';

/** One request to one peer, with no lookup and no wait for a turn. Gives the verified content if it has any. */
export async function fetchFromPeer(
  { definition, neighbours, transfers }: OverlayScope,
  peer: Contact,
  ref: ContentRef,
  signal: AbortSignal,
): Promise<Found | { closer: Enr[] }> {
  const { closer, content: inline, connectionId } = await neighbours.findContent(peer, ref.key, { signal });
  if (!inline && connectionId === undefined) return { closer: closer.map(({ enr }) => enr) };
  const verifier = await verifierFor(definition, ref, signal).catch((error: unknown) => {
    if (connectionId !== undefined) transfers.decline(peer, connectionId);
    throw error;
  });
  const download = (id: number): Promise<Uint8Array> =>
    transfers.run(peer, transfers.connect(peer, id), { signal }, (transfer) =>
      transfer.receiveOne(definition.maxContentBytes),
    );
  try {
    const content = inline ?? (await download(connectionId as number));
    await verify(definition, verifier, content);
    return { content, overUtp: !inline };
  } catch (error) {
    if (hasCode(error, 'invalid') && !verifier.provisional) neighbours.setAside(peer, error);
    throw error;
  }
}
