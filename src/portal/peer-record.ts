import { WaystoneError } from '../base/errors.ts';
import type { Contact } from '../discv5/contact.ts';
import { type Enr, parseEnr } from '../discv5/enr.ts';
import type { Discv5 } from '../discv5/node.ts';

/** A node record, decoded or as `enr:…` text. */
export type PeerRecord = Enr | string;

export function enrOf(record: PeerRecord): Enr {
  return typeof record === 'string' ? parseEnr(record) : record;
}

export function contactFor(discv5: Discv5, record: PeerRecord): Contact {
  const contact = discv5.contactOf(enrOf(record));
  if (!contact)
    throw new WaystoneError('unreachable', 'the record has no UDP address that this node can reach');
  return contact;
}
