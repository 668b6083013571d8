import { repeat } from '../base/async/repeat.ts';
import { Teardown } from '../base/async/teardown.ts';
import { type Hex, toHex } from '../base/bytes.ts';
import { within } from '../base/clock.ts';
import { messageOf, WaystoneError } from '../base/errors.ts';
import { type DamageCount, damageIn } from '../base/store/damage.ts';
import { lockDirectory } from '../base/store/directory-lock.ts';
import type { Reachability } from '../discv5/address/report.ts';
import type { Contact } from '../discv5/contact.ts';
import { type Enr, formatEnr, parseEnr } from '../discv5/enr.ts';
import type { Discv5 } from '../discv5/node.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import type { PortMappingStatus } from '../net/nat/port-mapper.ts';
import { defaultBootnodes } from './bootnodes.ts';
import type { OverlayDefinition } from './definition.ts';
import { type PortalNodeOptions, settingsFrom } from './options.ts';
import { Overlay } from './overlay.ts';
import { startServices } from './services.ts';
import type { KeysToFill } from './spread/fill.ts';
import { ContentStore, type StorageOptions } from './store/content-store.ts';
import { NodeState } from './store/node-state.ts';

export type { PortalNodeOptions };

export interface OverlaySettings extends StorageOptions {
  /** With this, the node fetches by itself what lies within its radius. */
  keysToFill?: KeysToFill;
}

export interface PortalNode {
  /** The current node record, as `enr:…` text. */
  readonly enr: string;
  readonly nodeId: Hex;
  readonly chainId: number;
  /** @internal */
  readonly discv5: Discv5;
  /** Whether strangers can reach the node, as far as it knows. */
  readonly reachability: Reachability;
  /** When the node started, in milliseconds since 1970. */
  readonly startedAtMs: number;
  /** What each store in its directory has found damaged since this process started. */
  readonly damage: readonly Readonly<DamageCount>[];
  /** What the router said, if `nat` is `upnp`. */
  readonly portMapping: PortMappingStatus | undefined;
  /** Opens the overlay's store, and starts to join it. Each overlay has its own table and budget. */
  addOverlay(definition: OverlayDefinition, options?: OverlaySettings): Promise<Overlay>;
  close(): Promise<void>;
}

const DISCOVERY = 'discv5';
const SAVE_PEERS_MS = 30_000;
/** An overlay that the bootnodes don't speak is joined through discovered peers, so it waits a little for some. */
const DISCOVERY_HEAD_START_MS = 1000;

export function createPortalNode(options: PortalNodeOptions = {}): Promise<PortalNode> {
  return Teardown.guarding(async (teardown) => {
    if (options.socket) teardown.own(options.socket);
    const settings = settingsFrom(options);
    const { dataDir, chainId, visitor, fillBytesPerSecond, runtime } = settings;
    const { clock, random, log } = runtime;
    if (dataDir !== undefined && !visitor) teardown.defer(await lockDirectory(dataDir));
    const state = teardown.own(await NodeState.open(dataDir, chainId, random, log));
    const bootnodes = (options.bootnodes ?? defaultBootnodes(chainId)).map(parseBootnode);
    // A visitor's best way in is the node that runs on its directory.
    if (visitor && state.enr) bootnodes.push(state.enr);

    const closing = new AbortController();
    const { services, portMapper } = await startServices(settings, state, closing.signal, teardown);
    const { discv5 } = services;

    const tables = new Map<string, RoutingTable<Contact>>([[DISCOVERY, discv5.table]]);
    const knownPeers = (network: string): Contact[] =>
      [...bootnodes, ...state.peers(network)].flatMap((enr) =>
        enr.point !== discv5.enr.point && services.isCompatible(enr) ? (discv5.contactOf(enr) ?? []) : [],
      );
    if (!visitor) {
      const savePeers = async (): Promise<void> =>
        void (await Promise.all(Array.from(tables, ([network, table]) => state.savePeers(network, table))));
      void repeat({ ...runtime, signal: closing.signal }, SAVE_PEERS_MS, 'cannot save peers', savePeers);
      teardown.defer(() => savePeers().catch((error: unknown) => log.warn({ error }, 'cannot save peers')));
    }
    const discovered = visitor
      ? Promise.resolve()
      : discv5.join(() => knownPeers(DISCOVERY), portMapper?.firstAttempt);

    const opening = new Map<number, Promise<Overlay>>();
    async function openOverlay(
      definition: OverlayDefinition,
      { keysToFill, ...storage }: OverlaySettings = {},
    ): Promise<Overlay> {
      const { nodeId } = state;
      const store = await ContentStore.open({ ...storage, dataDir, chainId, nodeId, log, definition });
      teardown.own(store);
      closing.signal.throwIfAborted();
      const network = definition.protocolId.toString(16);
      const seeds = async (): Promise<Contact[]> => {
        await within(clock, DISCOVERY_HEAD_START_MS, discovered);
        const peers = closing.signal.aborted ? [] : [...knownPeers(network), ...discv5.table.live()];
        return [...new Map(peers.map((peer) => [peer.key, peer])).values()];
      };
      const overlay = new Overlay(services, { definition, store, seeds, fillBytesPerSecond, keysToFill });
      if (!visitor) store.recheckOldContent(clock, closing.signal);
      tables.set(network, overlay.table);
      return overlay;
    }

    return {
      get enr() {
        return formatEnr(discv5.enr);
      },
      nodeId: toHex(discv5.enr.nodeId),
      chainId,
      discv5,
      get reachability() {
        return discv5.reachability;
      },
      startedAtMs: clock.wallMs(),
      get damage() {
        return damageIn(dataDir).map((count) => ({ ...count }));
      },
      get portMapping() {
        return portMapper?.status;
      },
      async addOverlay(definition, storage) {
        const { protocolId, name } = definition;
        closing.signal.throwIfAborted();
        if (opening.has(protocolId)) {
          const problem = 'its protocol id is already in use on this node';
          throw new WaystoneError('misuse', `overlay ${name}: ${problem}`);
        }
        const overlay = openOverlay(definition, storage);
        opening.set(protocolId, overlay);
        overlay.catch(() => opening.delete(protocolId));
        return overlay;
      },
      async close() {
        closing.abort(new WaystoneError('closed', 'the node is closed'));
        await Promise.allSettled(opening.values());
        await teardown.run();
      },
    };
  });
}

function parseBootnode(text: string, index: number): Enr {
  try {
    return parseEnr(text);
  } catch (cause) {
    const message = `bootnode ${index + 1} is not a valid ENR: ${messageOf(cause)}`;
    throw new WaystoneError('misuse', message, { cause });
  }
}
