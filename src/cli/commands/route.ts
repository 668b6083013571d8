import { existsSync } from 'node:fs';
import { resolve as resolvePath } from 'node:path';
import type { ResolvedRoute, RouteClient, Signer } from '../../api/relay.ts';
import type { RouteLookupReport } from '../../server/relay/status.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { print, printAside, table } from '../output/print.ts';
import { traceRoute } from '../output/trace.ts';
import { defaultDataDir, GENERAL, NETWORK, ROUTE } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { ASK_WIF_OPTION, type KeyFlags, signerNamedBy } from '../settings/keys.ts';
import { askNode } from './ask-node.ts';

const { dataDir, admin, relay, privateChain, ...signing } = ROUTE;
const CLIENT = { ...NETWORK, privateChain, dataDir, admin, timeout: GENERAL.timeout };
const PUBLISH = { ...CLIENT, ...signing };
const RESOLVE = { relay, ...CLIENT };

const DAY_SECONDS = 86_400;

export const routePublish = defineCommand({
  name: 'publish',
  about: "make a relay an account's home (default account: one kept in the data directory)",
  options: ASK_WIF_OPTION,
  settings: PUBLISH,
  examples: ['route publish --config waystone.toml --wallet wallet.json --days 30'],
  run: publish,
});

export const routeResolve = defineCommand({
  name: 'resolve',
  about: "get an account's route from a relay, and verify it",
  argument: ['<account>', 'neo:MAGIC:ADDRESS'],
  options: { '--trace': 'first have the relay at --admin look it up, and print each hop on stderr' },
  settings: RESOLVE,
  examples: ['route resolve neo:MAGIC:ADDRESS --config waystone.toml --trace'],
  run: resolve,
});

async function publish(flags: Values<typeof PUBLISH> & KeyFlags, { teardown }: Invocation): Promise<void> {
  const named = await signerNamedBy(flags, 'ACCOUNT');
  const client = teardown.own(await openClient(flags));
  // The time that someone takes over a password does not count against the timeout.
  const signal = interruption(flags.timeout);
  const signer = named ?? (await keptAccount(flags));
  const lifetimeSeconds = flags.days * DAY_SECONDS;
  const published = await client.publish(signer, { admin: flags.admin, lifetimeSeconds, signal });
  print(flags, published, table({ ...fieldsOf(published), replicas: published.replicas }));
}

/** A mistyped `--data-dir` makes a new account too, so the user is told whenever one is made. */
async function keptAccount(flags: Values<typeof PUBLISH>): Promise<Signer> {
  const { ACCOUNT_KEY_FILE, loadAccount } = await import('../../relay/keys.ts');
  const { accountOf } = await import('../../relay/objects/neo.ts');
  const keyFile = resolvePath(dataDirOf(flags), ACCOUNT_KEY_FILE);
  const isNew = !existsSync(keyFile);
  const signer = await loadAccount(dataDirOf(flags));
  if (!isNew) return signer;
  const account = accountOf(flags.context, signer.publicKey);
  const text = `Created a new account, ${account}. Its key is in ${keyFile}: keep a copy. If you meant an existing account, check --data-dir.`;
  printAside(flags, { event: 'new-account', account, keyFile }, text);
  return signer;
}

async function resolve(
  flags: Values<typeof RESOLVE> & { trace?: boolean },
  { args, teardown }: Invocation,
): Promise<void> {
  const account = args[0].trim();
  const client = teardown.own(await openClient(flags));
  const signal = interruption(flags.timeout);
  if (flags.trace) {
    await askNode(new URL('/trace', flags.admin), {
      signal,
      body: { account },
      // A refused account is explained by the call below.
      read: (reply: RouteLookupReport) =>
        ('code' in reply && reply.code === 'misuse') || traceRoute(flags, account, reply.steps),
      advice: "--trace needs your own relay's admin server, as --admin",
    });
  }
  const resolved = await client.resolve(account, { relay: flags.relay, signal });
  print(flags, resolved, table(fieldsOf(resolved)));
}

async function openClient(flags: Values<typeof CLIENT>): Promise<RouteClient> {
  const { createRouteClient } = await import('../../api/relay.ts');
  const { context, registry, privateChain } = flags;
  return createRouteClient({ context, registry, privateChain, dataDir: dataDirOf(flags) });
}

function dataDirOf({ dataDir, context }: Values<typeof CLIENT>): string {
  return dataDir ?? defaultDataDir(`route-${context}`);
}

function fieldsOf({ route, endpoint }: ResolvedRoute): object {
  const { account, relay_id: relay, revision } = route;
  return { account, relay, endpoint, revision, expires: new Date(route.expires_at * 1000).toISOString() };
}
