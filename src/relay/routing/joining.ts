import { sleep, within } from '../../base/clock.ts';
import { randomBelow, shuffled } from '../../base/random.ts';
import type { RoutingTable } from '../../kademlia/table.ts';
import { awaitGreetings } from '../../kademlia/upkeep.ts';
import type { Membership } from '../membership/membership.ts';
import type { RegistryEntry } from '../membership/registry.ts';
import type { MembershipSettings } from '../membership/settings.ts';
import type { Descriptor } from '../objects/descriptor.ts';
import { decodePeer, type RelayPeer } from '../transport/peer.ts';

/** Rejects if the peer does not answer, which also marks it as failed. */
type Probe = (peer: RelayPeer) => Promise<object>;

/** How many saved peers, and how many Registry entries, one attempt to join tries. */
const SAMPLE_SIZE = 16;
const SEEDS_HEAD_START_MS = 1000;
const PATIENCE_MS = 3000;
/** With two probes of at most 10 s after it, a relay that is cut off knows within 50 s. */
const QUIET_MS = 30_000;

/**
 * Finds a way into the network: the operator's seeds, peers saved earlier, and the Registry's endpoints.
 * Resolves when any peer has answered, or none is worth waiting for. Slow ones may still answer later.
 */
export async function makeFirstContact(
  membership: Membership,
  seeds: readonly RelayPeer[],
  probe: Probe,
): Promise<void> {
  const { clock, signal } = membership.settings;
  const seeded = Promise.any(seeds.map(probe));
  const search = async (): Promise<unknown> => {
    const isJoined = await within(clock, SEEDS_HEAD_START_MS, seeded).catch(() => false);
    if (isJoined || signal.aborted) return;
    const found = awaitGreetings(clock, probeSample(membership, probe));
    // Giving up on these must not end the wait for the operator's seeds.
    return (await within(clock, PATIENCE_MS, found)) ?? seeded;
  };
  await Promise.any([seeded, search()]).catch(() => {});
}

function probeSample(
  { settings, roster, directory, savedPeers }: Membership,
  probe: Probe,
): Promise<unknown>[] {
  const sample = <T>(items: T[]): T[] => shuffled(settings.random, items).slice(0, SAMPLE_SIZE);
  const saved = sample(savedPeers.names().filter((relayId) => roster.active.has(relayId)))
    .flatMap((relayId) => savedPeers.get(relayId) ?? [])
    .flatMap((encoded) => decodePeer(encoded) ?? [])
    // Its addresses were vetted in a handshake, but how far its DNS names may lead was not saved.
    .map((peer) => probe(settings.registry.isPublic ? peer : directory.asListed(peer)));

  const probeAt = (descriptor: Descriptor): Promise<unknown> => probe(directory.peerOf(descriptor));
  const fetchAndProbe = (entry: RegistryEntry): Promise<unknown> => directory.fetch(entry).then(probeAt);
  const others = [...roster.active.values()].filter(({ relay_id }) => relay_id !== settings.relayId);
  const listed = sample(others).map((entry) => {
    const known = directory.knownDescriptorOf(entry.relay_id);
    return known ? probeAt(known).catch(() => fetchAndProbe(entry)) : fetchAndProbe(entry);
  });
  return [...saved, ...listed];
}

/**
 * Finds out soon when a relay has lost every peer, however seldom each one is probed. After a quiet spell it
 * probes one peer, and if that fails, all of them. A busy relay sends nothing. Runs until the signal aborts.
 */
export async function keepHeartbeat(
  { clock, random, signal }: MembershipSettings,
  table: RoutingTable<RelayPeer>,
  quietForMs: () => number,
  probe: Probe,
): Promise<void> {
  while (!signal.aborted) {
    const leftMs = QUIET_MS - quietForMs();
    await sleep(clock, leftMs > 0 ? leftMs : QUIET_MS, signal).catch(() => {});
    if (signal.aborted || quietForMs() < QUIET_MS - 1) continue;
    const peers = table.live();
    const chosen = peers[randomBelow(random, peers.length)];
    if (chosen) await probe(chosen).catch(() => {});
    if (quietForMs() >= QUIET_MS - 1) await Promise.allSettled(table.live().map(probe));
  }
}
