import { parseEndpoint } from '../base/address.ts';
import { Quota } from '../base/async/quota.ts';
import { Teardown } from '../base/async/teardown.ts';
import { type Hex, toHex } from '../base/bytes.ts';
import { within } from '../base/clock.ts';
import { messageOf, WaystoneError } from '../base/errors.ts';
import { type LimitOverrides, resolveLimits } from '../base/limits.ts';
import { type Runtime, runtimeFrom } from '../base/runtime.ts';
import { lockDirectory } from '../base/store/directory-lock.ts';
import type { Contact } from '../discv5/contact.ts';
import { type Enr, formatEnr, parseEnr } from '../discv5/enr.ts';
import { generatePrivateKey } from '../discv5/identity.ts';
import { createDiscv5, type Discv5, type Discv5Limits } from '../discv5/node.ts';
import { bindUdp, type DatagramSocket } from '../discv5/socket.ts';
import type { RoutingTable } from '../kademlia/table.ts';
import { type UtpLimits, UtpSocket } from '../utp/socket.ts';
import { defaultBootnodes } from './bootnodes.ts';
import type { OverlayDefinition } from './definition.ts';
import { DEFAULT_TRANSFER_LIMITS, type TransferLimits } from './limits.ts';
import { Overlay } from './overlay.ts';
import type { NodeServices } from './services.ts';
import { ContentStore, type StorageOptions } from './store/content-store.ts';
import { NodeState } from './store/node-state.ts';
import { Transfers } from './transfer/transfers.ts';
import { compatibilityCheck, portalField } from './wire/versions.ts';

export interface PortalNodeOptions extends Partial<Runtime> {
  /** Without one, the node has a new key and keeps everything in memory. */
  dataDir?: string;
  /** Peers on other chains are ignored. Default: 1, mainnet. */
  chainId?: number;
  /** `IP:PORT` for UDP. Default: every IPv4 address, on a free port. */
  listen?: string;
  /** The `IP:PORT` to tell peers. Default: a specific `listen` address, or else the one that peers report. */
  advertise?: string;
  /** ENRs to join through. Default: the published ones on mainnet, and none elsewhere. */
  bootnodes?: readonly string[];
  /**
   * For short visits: a throwaway key and no advertised address, so that peers keep no trace of the node.
   * It may share a data directory with a running node.
   */
  visitor?: boolean;
  limits?: LimitOverrides<{ discv5: Discv5Limits; utp: UtpLimits; transfers: TransferLimits }>;
  /** In place of a UDP socket on `listen`, for simulations. The node closes it. */
  socket?: DatagramSocket;
}

export interface PortalNode {
  /** The current node record, as `enr:…` text. */
  readonly enr: string;
  readonly nodeId: Hex;
  readonly chainId: number;
  readonly discv5: Discv5;
  /** Opens the overlay's store, and starts to join it. Each overlay has its own table and budget. */
  addOverlay(definition: OverlayDefinition, options?: StorageOptions): Promise<Overlay>;
  close(): Promise<void>;
}

const UTP_PROTOCOL = Buffer.from('utp');
const DISCOVERY = 'discv5';
const SAVE_PEERS_MS = 30_000;
/** An overlay that the bootnodes don't speak is joined through discovered peers, so it waits a little for some. */
const DISCOVERY_HEAD_START_MS = 1000;

export function createPortalNode(options: PortalNodeOptions = {}): Promise<PortalNode> {
  return Teardown.guarding(async (teardown) => {
    const { dataDir, chainId = 1, visitor } = options;
    if (options.socket) teardown.own(options.socket);
    const runtime = runtimeFrom(options);
    if (!Number.isSafeInteger(chainId) || chainId < 0) {
      throw new WaystoneError('misuse', 'chainId must be a whole number');
    }
    if (dataDir !== undefined && !visitor) teardown.defer(await lockDirectory(dataDir));
    const state = teardown.own(await NodeState.open(dataDir, chainId, runtime.random));
    const bootnodes = (options.bootnodes ?? defaultBootnodes(chainId)).map(parseBootnode);
    // A visitor's best way in is the node that runs on its directory.
    if (visitor && state.enr) bootnodes.push(state.enr);

    const closing = new AbortController();
    const services = await startServices(
      { ...options, ...runtime, chainId },
      state,
      closing.signal,
      teardown,
    );
    const { discv5, clock } = services;

    const tables = new Map<string, RoutingTable<Contact>>([[DISCOVERY, discv5.table]]);
    const knownPeers = (network: string): Contact[] =>
      [...bootnodes, ...state.peers(network)].flatMap((enr) =>
        enr.point !== discv5.enr.point && services.isCompatible(enr) ? (discv5.contactOf(enr) ?? []) : [],
      );
    if (!visitor) keepSavingPeers(state, tables, runtime, teardown);
    const discovered = visitor ? Promise.resolve() : discv5.join(() => knownPeers(DISCOVERY));

    const opening = new Map<number, Promise<Overlay>>();
    async function openOverlay(definition: OverlayDefinition, storage?: StorageOptions): Promise<Overlay> {
      const store = await ContentStore.open({
        ...storage,
        dataDir,
        chainId,
        nodeId: state.nodeId,
        log: runtime.log,
        definition,
      });
      teardown.own(store);
      closing.signal.throwIfAborted();
      const network = definition.protocolId.toString(16);
      const overlay = new Overlay(services, definition, store, async () => {
        await within(clock, DISCOVERY_HEAD_START_MS, discovered);
        const seeds = closing.signal.aborted ? [] : [...knownPeers(network), ...discv5.table.live()];
        return [...new Map(seeds.map((seed) => [seed.key, seed])).values()];
      });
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
      async addOverlay(definition, storage) {
        const { protocolId, name } = definition;
        closing.signal.throwIfAborted();
        if (opening.has(protocolId)) {
          throw new WaystoneError(
            'misuse',
            `overlay ${name}: its protocol id is already in use on this node`,
          );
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

async function startServices(
  options: PortalNodeOptions & Runtime & { chainId: number },
  state: NodeState,
  closing: AbortSignal,
  teardown: Teardown,
): Promise<NodeServices> {
  const { chainId, listen = '0.0.0.0:0', visitor, limits } = options;
  const runtime = runtimeFrom(options);
  const isCompatible = compatibilityCheck(chainId);
  const identity = visitor
    ? { privateKey: generatePrivateKey(runtime.random), advertise: false as const }
    : {
        privateKey: state.privateKey,
        advertise: options.advertise === undefined ? undefined : parseEndpoint(options.advertise),
        previous: state.enr,
        saveEnr: (enr: Enr) => state.saveEnr(enr),
      };
  const socket = options.socket ?? teardown.own(await bindUdp(parseEndpoint(listen)));
  const fields = { p: portalField(chainId) };
  const discv5 = teardown.own(
    await createDiscv5({
      ...identity,
      socket,
      runtime,
      fields,
      admits: isCompatible,
      limits: limits?.discv5,
    }),
  );

  const send = (peer: Contact, packet: Uint8Array): void => discv5.notify(peer, UTP_PROTOCOL, packet);
  const utp = teardown.own(new UtpSocket({ runtime, send, limits: limits?.utp }));
  discv5.handleOneWay(UTP_PROTOCOL, (from, packet) => utp.receive(from, packet));
  const allowed = resolveLimits(DEFAULT_TRANSFER_LIMITS, limits?.transfers, 'limits.transfers');
  const transfers = new Transfers({ utp, clock: runtime.clock, closing, limits: allowed });
  const lookups = new Quota({ total: allowed.lookups, perPeer: Infinity });
  return { ...runtime, discv5, transfers, lookups, closing, isCompatible };
}

function keepSavingPeers(
  state: NodeState,
  tables: Map<string, RoutingTable<Contact>>,
  { clock, log }: Runtime,
  teardown: Teardown,
): void {
  const save = (): Promise<unknown> =>
    Promise.all(Array.from(tables, ([network, table]) => state.savePeers(network, table))).catch(
      (error: unknown) => log.warn({ error }, 'cannot save peers'),
    );
  const tick = (): void => {
    void save();
    cancel = clock.after(SAVE_PEERS_MS, tick);
  };
  let cancel = clock.after(SAVE_PEERS_MS, tick);
  teardown.defer(() => {
    cancel();
    return save();
  });
}

function parseBootnode(text: string, index: number): Enr {
  try {
    return parseEnr(text);
  } catch (cause) {
    throw new WaystoneError('misuse', `bootnode ${index + 1} is not a valid ENR: ${messageOf(cause)}`, {
      cause,
    });
  }
}
