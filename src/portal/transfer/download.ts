import { hasCode } from '../../base/errors.ts';
import type { Contact } from '../../discv5/contact.ts';
import type { Enr } from '../../discv5/enr.ts';
import type { UtpStream } from '../../utp/socket.ts';
import { type ContentRef, verifierFor, verify } from '../content.ts';
import type { Found } from '../lookup/trace.ts';
import type { OverlayParts } from '../parts.ts';
import { PATIENT, type Pace, Transfer } from './transfer.ts';

/** A peer's answer to FindContent: the content, a connection id to download it from, or only other peers. */
export interface ContentReply {
  readonly closer: readonly Contact[];
  readonly content?: Uint8Array;
  readonly connectionId?: number;
  /** Set with `closer` when the request had to be resent, so that an earlier answer may have been lost. */
  readonly wasRepeated?: boolean;
}

export async function askForContent(
  { host, neighbours }: OverlayParts,
  peer: Contact,
  { key }: ContentRef,
  signal?: AbortSignal,
): Promise<ContentReply> {
  let wasRepeated = false;
  const onRepeat = (): void => {
    wasRepeated = true;
  };
  const reply = await neighbours.request(peer, { type: 'findContent', key }, { signal, onRepeat });
  if (reply.form === 'inline') return { closer: [], content: Buffer.from(reply.content) };
  if (reply.form === 'utp') return { closer: [], connectionId: reply.connectionId };
  const closer = host.discv5.referrals(peer, reply.enrs).filter(({ enr }) => neighbours.admits(enr));
  return { closer, wasRepeated };
}

/** Reads one item, not yet verified. */
export function download(
  { host, definition }: OverlayParts,
  peer: Contact,
  stream: UtpStream,
  { pace, signal }: { pace: Pace; signal: AbortSignal },
): Promise<Uint8Array> {
  const options = {
    stream,
    reserve: (bytes: number) => host.quotas.bytesForUs.take(peer.key, bytes, signal),
    clock: host.clock,
    pace,
    signal,
  };
  return Transfer.run(options, async (transfer) => {
    const { content, release } = await transfer.receive(definition.maxContentBytes);
    release();
    return content;
  });
}

/** One request to one peer, and the verified content if it has any. */
export async function fetchFrom(
  parts: OverlayParts,
  peer: Contact,
  ref: ContentRef,
  signal: AbortSignal,
): Promise<Found | { closer: Enr[] }> {
  const { host, definition, neighbours } = parts;
  const { closer, content: inline, connectionId } = await askForContent(parts, peer, ref, signal);
  if (!inline && connectionId === undefined) return { closer: closer.map(({ enr }) => enr) };
  const verifier = await verifierFor(definition, ref, signal).catch((error: unknown) => {
    if (connectionId !== undefined) host.utp.decline(peer, connectionId);
    throw error;
  });
  try {
    const content =
      inline ??
      (await download(parts, peer, host.utp.connect(peer, connectionId as number), {
        pace: PATIENT,
        signal,
      }));
    await verify(definition, verifier, content);
    return { content, overUtp: !inline };
  } catch (error) {
    if (hasCode(error, 'invalid') && !verifier.provisional) neighbours.setAside(peer, error);
    throw error;
  }
}
