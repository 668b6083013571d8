import assert from 'node:assert/strict';
import {
  generateSigner,
  type Publication,
  type RelayNode,
  type Resolution,
  serveRelay,
  signRoute,
} from '../../api/relay.ts';
import { createRelayTestNetwork } from '../../api/testing.ts';
import { counted } from '../output/print.ts';
import { ANY_LOCAL_PORT, msSince, type Report, type Stage } from './stage.ts';

const SIZE = 16;

/**
 * Publishes, resolves and replaces a route among relays on loopback, then tries to roll it back. Gives a way
 * to serve one relay's page.
 */
export async function relayDemo(stage: Stage): Promise<() => Promise<{ url: string; account: string }>> {
  const { dataDir, teardown, report } = stage;
  const beganMs = performance.now();
  const { context, nodes } = teardown.own(await createRelayTestNetwork({ size: SIZE, dataDir }));
  const durationMs = msSince(beganMs);
  report('joined', { nodes: SIZE, durationMs }, `Started ${SIZE} relays on loopback in ${durationMs} ms`);
  const account = await tellStory(context, nodes, report);

  return async () => {
    const ports = { http: ANY_LOCAL_PORT, admin: ANY_LOCAL_PORT };
    const { admin } = teardown.own(await serveRelay(nodes.at(-1) as RelayNode, ports));
    return { url: admin, account };
  };
}

/** Gives the account that it was about. */
async function tellStory(context: string, nodes: readonly RelayNode[], report: Report): Promise<string> {
  const [firstHome, secondHome, reader] = nodes as [RelayNode, RelayNode, RelayNode];
  const signer = generateSigner();
  const name = (node: RelayNode): string => `relay ${nodes.indexOf(node) + 1}`;

  async function publishAt(home: RelayNode, revision: number): Promise<Publication> {
    const publication = await home.publish(
      await signRoute({ context, signer, relayId: home.relayId, revision }),
    );
    const stored = (await publication.allWrites()).filter(({ outcome }) => outcome === 'stored');
    reportLookup(
      report,
      'published',
      { ...publication, replicas: stored.length },
      `Published revision ${revision} of ${publication.route.account} at ${name(home)}`,
    );
    return publication;
  }

  async function expectToResolve({ route }: Publication): Promise<void> {
    const found = await reader.resolve(route.account);
    const isSame = found.route.relay_signature === route.relay_signature;
    assert(isSame, `resolved revision ${found.route.revision} instead of ${route.revision}`);
    reportLookup(
      report,
      'resolved',
      found,
      `Resolved revision ${route.revision} from ${name(reader)}, both signatures verified`,
    );
  }

  const first = await publishAt(firstHome, 1);
  await expectToResolve(first);
  const second = await publishAt(secondHome, 2);

  const others = nodes.filter((node) => node !== firstHome);
  const stored = await Promise.all(others.map(({ multiaddr }) => firstHome.putValue(multiaddr, first.route)));
  const refusals = stored.filter((each) => !each).length;
  assert.equal(
    refusals,
    others.length,
    `only ${refusals} of ${others.length} relays refused a rolled-back route`,
  );
  report(
    'refused',
    { revision: first.route.revision, refusals },
    `Sent the validly signed revision 1 again from ${name(firstHome)}: refused by ${refusals} of ${others.length} relays`,
  );
  await expectToResolve(second);
  return second.route.account;
}

function reportLookup(report: Report, event: string, lookup: Publication | Resolution, text: string): void {
  const { route, replicas, hops, steps } = lookup;
  const durationMs = Math.round(lookup.durationMs);
  report(
    event,
    { account: route.account, revision: route.revision, replicas, hops, asked: steps.length, durationMs },
    `${text}: ${replicas} replicas, ${counted(hops, 'hop')}, ${steps.length} relays asked, ${durationMs} ms`,
  );
}
