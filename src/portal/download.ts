import type { Contact } from '../discv5/contact.ts';
import type { UtpStream } from '../utp/socket.ts';
import type { ContentRef } from './content.ts';
import type { OverlayParts } from './parts.ts';
import { type Pace, Transfer } from './transfer.ts';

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
    peerKey: peer.key,
    memory: host.quotas.bytesForUs,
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
