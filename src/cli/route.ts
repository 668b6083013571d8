import { type Command, InvalidArgumentError } from 'commander';
import type { ResolvedRoute, RouteClient } from '../api/relay.ts';
import {
  type CommonFlags,
  type KeyFlags,
  type NetworkFlags,
  signerNamedBy,
  withCommonOptions,
  withKeyOptions,
  withNetworkOptions,
} from './relay-options.ts';
import { defaultDataDir, print } from './shared.ts';

interface ClientFlags extends CommonFlags, NetworkFlags {}

const DAY_SECONDS = 86_400;
const MAX_DAYS = 3650;

export function addRouteCommands(program: Command): void {
  const route = program.command('route').description("publish and resolve accounts' routes through a relay");
  const subcommand = (name: string): Command => withNetworkOptions(withCommonOptions(route.command(name)));
  withKeyOptions(subcommand('publish'), 'ACCOUNT')
    .description("make a relay an account's home (default account: one kept in the data directory)")
    .option('--admin <url>', "the relay's admin server", 'http://127.0.0.1:4203')
    .option('--days <days>', 'how long the route lasts (default: 180)', parseDays)
    .action(publish);
  subcommand('resolve')
    .description("get an account's route from a relay, and verify it")
    .argument('<account>', 'neo:MAGIC:ADDRESS')
    .option('--relay <url>', "any relay's public address", 'http://127.0.0.1:4202')
    .action(resolve);
}

function publish(flags: ClientFlags & KeyFlags & { admin: string; days?: number }): Promise<void> {
  const { admin, days } = flags;
  return withClient(flags, async (client) => {
    const { loadAccount } = await import('../api/relay.ts');
    const signer = (await signerNamedBy(flags, 'ACCOUNT')) ?? (await loadAccount(dataDirOf(flags)));
    const published = await client.publish(signer, { admin, lifetimeSeconds: days && days * DAY_SECONDS });
    print(flags, published, `${describe(published)}\nreplicas  ${published.replicas}`);
  });
}

function resolve(account: string, flags: ClientFlags & { relay: string }): Promise<void> {
  return withClient(flags, async (client) => {
    const resolved = await client.resolve(account.trim(), { relay: flags.relay });
    print(flags, resolved, describe(resolved));
  });
}

async function withClient(flags: ClientFlags, work: (client: RouteClient) => Promise<void>): Promise<void> {
  const { createRouteClient } = await import('../api/relay.ts');
  const { context, registry } = flags;
  const client = await createRouteClient({ context, registry, dataDir: dataDirOf(flags) });
  await work(client).finally(() => client.close());
}

function dataDirOf({ dataDir, context }: ClientFlags): string {
  return dataDir ?? defaultDataDir(`route-${context}`);
}

function describe({ route, endpoint }: ResolvedRoute): string {
  return [
    `account   ${route.account}`,
    `relay     ${route.relay_id}`,
    `endpoint  ${endpoint}`,
    `revision  ${route.revision}`,
    `expires   ${new Date(route.expires_at * 1000).toISOString()}`,
  ].join('\n');
}

function parseDays(text: string): number {
  const days = Number(text);
  if (Number.isInteger(days) && days >= 1 && days <= MAX_DAYS) return days;
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MAX_DAYS}.`);
}
