import {
  generateSigner,
  type Publication,
  type RelayNode,
  type Resolution,
  signRoute,
} from '../api/relay.ts';
import { createRelayTestNetwork } from '../api/testing.ts';
import { systemClock } from '../base/clock.ts';
import { WaystoneError } from '../base/errors.ts';

const SIZE = 16;

type Report = (line: string) => void;

/** Publishes, resolves and replaces a route among relays on loopback, then tries to roll it back. */
export async function relayDemo({ dataDir, report }: { dataDir: string; report: Report }): Promise<void> {
  const startedAtMs = systemClock.nowMs();
  const network = await createRelayTestNetwork({ size: SIZE, dataDir });
  try {
    report(`Started ${SIZE} relays on loopback in ${ms(systemClock.nowMs() - startedAtMs)}`);
    await tellStory(network.context, network.nodes, report);
  } finally {
    await network.close();
  }
}

async function tellStory(context: string, nodes: readonly RelayNode[], report: Report): Promise<void> {
  const [firstHome, secondHome, reader] = nodes as [RelayNode, RelayNode, RelayNode];
  const signer = generateSigner();
  const name = (node: RelayNode): string => `relay ${nodes.indexOf(node) + 1}`;

  async function publishAt(home: RelayNode, revision: number): Promise<Publication> {
    const publication = await home.publish(
      await signRoute({ context, signer, relayId: home.relayId, revision }),
    );
    report(
      `Published revision ${revision} of ${publication.route.account} at ${name(home)}: ${cost(publication)}`,
    );
    return publication;
  }

  async function expectToResolve({ route }: Publication): Promise<void> {
    const found = await reader.resolve(route.account);
    if (found.route.relay_signature !== route.relay_signature) {
      throw new WaystoneError(
        'invalid',
        `resolved revision ${found.route.revision} instead of ${route.revision}`,
      );
    }
    report(
      `Resolved revision ${route.revision} from ${name(reader)}, both signatures verified: ${cost(found)}`,
    );
  }

  const first = await publishAt(firstHome, 1);
  await expectToResolve(first);
  const second = await publishAt(secondHome, 2);

  const others = nodes.filter((node) => node !== firstHome);
  const stored = await Promise.all(others.map(({ multiaddr }) => firstHome.putValue(multiaddr, first.route)));
  const refusals = stored.filter((each) => !each).length;
  if (refusals < others.length) {
    throw new WaystoneError(
      'conflict',
      `only ${refusals} of ${others.length} relays refused a rolled-back route`,
    );
  }
  report(
    `Sent the validly signed revision 1 again from ${name(firstHome)}: refused by ${refusals} of ${others.length} relays`,
  );
  await expectToResolve(second);
}

function cost({ replicas, hops, steps, durationMs }: Publication | Resolution): string {
  return `${replicas} replicas, ${hops} ${hops === 1 ? 'hop' : 'hops'}, ${steps.length} relays asked, ${ms(durationMs)}`;
}

function ms(durationMs: number): string {
  return `${Math.round(durationMs)} ms`;
}
