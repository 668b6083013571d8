import { createHash } from 'node:crypto';
import { formatEndpoint } from '../../base/address.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { type Random, randomBelow, randomFraction, shuffled } from '../../base/random.ts';
import type { OverlayDefinition } from '../../portal/definition.ts';
import { createPortalNode, type PortalNode } from '../../portal/node.ts';
import type { Overlay } from '../../portal/overlay.ts';
import type { StorageOptions } from '../../portal/store/content-store.ts';
import type { LinkConditions } from '../link.ts';
import { seededRandom } from '../seeded-random.ts';
import { skewedClock, VirtualClock } from '../virtual-clock.ts';
import { type UdpHost, UdpNetwork } from './udp-network.ts';

export interface SimulatedPortalOptions extends StorageOptions {
  /** Its verifier must not wait on real I/O. */
  definition: OverlayDefinition;
}

export interface PortalSimulationOptions extends SimulatedPortalOptions {
  seed: number | string;
  /** Of each node's uplink. */
  link?: LinkConditions;
  /** Each node's wall clock is wrong by up to this much, either way. */
  maxSkewMs?: number;
}

export interface SimulatedPortal {
  readonly portal: PortalNode;
  readonly overlay: Overlay;
  readonly host: UdpHost;
  /** Stops it without a word to any peer. */
  vanish(): Promise<void>;
}

export interface PortalSimulation {
  /** Nothing happens until this moves: await a node's calls through `clock.run`. */
  readonly clock: VirtualClock;
  readonly network: UdpNetwork;
  /** For the scenario's own choices. */
  readonly random: Random;
  /** Those that are running, oldest first. */
  readonly nodes: readonly SimulatedPortal[];
  /** How many have been sent. */
  readonly datagrams: number;
  /** A digest of every datagram so far, with its time and endpoints. */
  readonly fingerprint: string;
  /** Starts nodes, and moves time on until they have joined through some of those that are running. */
  add(count: number, overrides?: Partial<SimulatedPortalOptions>): Promise<SimulatedPortal[]>;
  /** Churn: `count` random nodes vanish, and as many new ones join. */
  replace(count: number): Promise<SimulatedPortal[]>;
  pick<T>(items: readonly T[]): T;
  close(): Promise<void>;
}

const CHAIN_ID = 1337;
const BOOTNODES = 3;

/** Whole Portal nodes, from discv5 packets up, on an in-memory network in virtual time. A seed replays a run. */
export async function createPortalSimulation(options: PortalSimulationOptions): Promise<PortalSimulation> {
  const { seed, link, maxSkewMs = 0 } = options;
  await loadKeccak();
  const clock = new VirtualClock();
  const random = seededRandom(`${seed} scenario`);
  const network = new UdpNetwork(clock, seededRandom(`${seed} network`), link);
  const nodes: SimulatedPortal[] = [];
  const digest = createHash('sha256');
  let [datagrams, started] = [0, 0];
  network.tap(({ bytes, from, to }) => {
    datagrams++;
    digest
      .update(`${clock.nowMs()} ${formatEndpoint(from)} ${formatEndpoint(to)} ${bytes.length} `)
      .update(bytes);
  });

  async function start({ definition, ...storage }: SimulatedPortalOptions): Promise<SimulatedPortal> {
    const host = network.bind();
    const portal = await createPortalNode({
      chainId: CHAIN_ID,
      socket: host,
      clock: skewedClock(clock, (2 * randomFraction(random) - 1) * maxSkewMs),
      random: seededRandom(`${seed} node ${started++}`),
      bootnodes: shuffled(random, nodes)
        .slice(0, BOOTNODES)
        .map((node) => node.portal.enr),
    });
    const overlay = await portal.addOverlay(definition, storage);
    await overlay.joined;
    const node = { portal, overlay, host, vanish };
    async function vanish(): Promise<void> {
      if (nodes.includes(node)) nodes.splice(nodes.indexOf(node), 1);
      await host.close();
      await portal.close();
    }
    nodes.push(node);
    return node;
  }

  const add: PortalSimulation['add'] = async (count, overrides) => {
    const added: SimulatedPortal[] = [];
    while (added.length < count) {
      // The network at most doubles at a time.
      const length = Math.min(count - added.length, Math.max(1, nodes.length));
      const joining = Array.from({ length }, () => start({ ...options, ...overrides }));
      added.push(...(await clock.run(Promise.all(joining))));
    }
    return added;
  };
  const remove = (leaving: readonly SimulatedPortal[]): Promise<unknown> =>
    clock.run(Promise.all(leaving.map((node) => node.vanish())));

  return {
    clock,
    network,
    random,
    nodes,
    get datagrams() {
      return datagrams;
    },
    get fingerprint() {
      return digest.copy().digest('hex').slice(0, 16);
    },
    add,
    async replace(count) {
      await remove(shuffled(random, nodes).slice(0, count));
      return add(count);
    },
    pick: (items) => items[randomBelow(random, items.length)] as (typeof items)[number],
    close: async () => void (await remove([...nodes])),
  };
}
