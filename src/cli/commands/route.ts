import { existsSync } from 'node:fs';
import { resolve as resolvePath } from 'node:path';
import type { Command } from 'commander';
import type { ResolvedRoute, RouteClient, Signer } from '../../api/relay.ts';
import type { RouteLookupReport } from '../../server/relay/status.ts';
import { printable } from '../output/printable.ts';
import { traceRoute } from '../output/trace.ts';
import { configure, type Values } from '../settings/configure.ts';
import { GENERAL } from '../settings/general.ts';
import { ROUTE } from '../settings/relay.ts';
import { askWifOption, type KeyFlags, NETWORK_SETTINGS, signerNamedBy } from '../settings/relay-options.ts';
import { defaultDataDir, print, table, withinTimeout } from '../shared.ts';
import { askNode } from './ask-node.ts';

const { dataDir, admin, relay, privateChain, ...signing } = ROUTE;
const CLIENT = { ...NETWORK_SETTINGS, privateChain, dataDir, admin, timeout: GENERAL.timeout };
const PUBLISH = { ...CLIENT, ...signing };
const RESOLVE = { relay, ...CLIENT };

const DAY_SECONDS = 86_400;

export function addRouteCommands(program: Command): void {
  const route = program.command('route').description("publish and resolve accounts' routes through a relay");
  configure(
    route
      .command('publish')
      .description("make a relay an account's home (default account: one kept in the data directory)")
      .addOption(askWifOption()),
    { settings: PUBLISH, examples: ['route publish --config waystone.toml --wallet wallet.json --days 30'] },
    publish,
  );
  configure(
    route
      .command('resolve')
      .description("get an account's route from a relay, and verify it")
      .argument('<account>', 'neo:MAGIC:ADDRESS')
      .option('--trace', 'first have the relay at --admin look it up, and print each hop on stderr'),
    { settings: RESOLVE, examples: ['route resolve neo:MAGIC:ADDRESS --config waystone.toml --trace'] },
    resolve,
  );
}

async function publish(flags: Values<typeof PUBLISH> & KeyFlags): Promise<void> {
  // The time that someone takes over a password does not count against the timeout.
  const named = await signerNamedBy(flags, 'ACCOUNT');
  await withClient(flags, async (client, signal) => {
    const signer = named ?? (await keptAccount(flags));
    const lifetimeSeconds = flags.days * DAY_SECONDS;
    const published = await client.publish(signer, { admin: flags.admin, lifetimeSeconds, signal });
    print(flags, published, table({ ...fieldsOf(published), replicas: published.replicas }));
  });
}

/** A mistyped `--data-dir` makes a new account too, so the user is told whenever one is made. */
async function keptAccount(flags: Values<typeof PUBLISH> & { json?: boolean }): Promise<Signer> {
  const { ACCOUNT_KEY_FILE, loadAccount } = await import('../../relay/keys.ts');
  const { accountOf } = await import('../../relay/objects/neo.ts');
  const keyFile = resolvePath(dataDirOf(flags), ACCOUNT_KEY_FILE);
  const isNew = !existsSync(keyFile);
  const signer = await loadAccount(dataDirOf(flags));
  if (!isNew) return signer;
  const account = accountOf(flags.context, signer.publicKey);
  const text = `Created a new account, ${account}. Its key is in ${keyFile}: keep a copy. If you meant an existing account, check --data-dir.`;
  console.error(printable(flags.json ? JSON.stringify({ event: 'new-account', account, keyFile }) : text));
  return signer;
}

function resolve(flags: Values<typeof RESOLVE> & { trace?: boolean }, text: string): Promise<void> {
  const account = text.trim();
  return withClient(flags, async (client, signal) => {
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
  });
}

async function withClient(
  flags: Values<typeof CLIENT>,
  work: (client: RouteClient, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const { createRouteClient } = await import('../../api/relay.ts');
  const { context, registry, privateChain, timeout } = flags;
  const client = await createRouteClient({ context, registry, privateChain, dataDir: dataDirOf(flags) });
  await withinTimeout(timeout, (signal) => work(client, signal)).finally(() => client.close());
}

function dataDirOf({ dataDir, context }: Values<typeof CLIENT>): string {
  return dataDir ?? defaultDataDir(`route-${context}`);
}

function fieldsOf({ route, endpoint }: ResolvedRoute): object {
  const { account, relay_id: relay, revision } = route;
  return { account, relay, endpoint, revision, expires: new Date(route.expires_at * 1000).toISOString() };
}
