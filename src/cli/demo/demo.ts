import { AssertionError } from 'node:assert';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Command } from 'commander';
import { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import { interruption, JSON_OPTION } from '../command.ts';
import { print } from '../output/print.ts';
import type { Stage } from './stage.ts';

interface DemoFlags {
  era?: string;
  serve?: boolean;
  json?: boolean;
}

export function demo(program: Command): void {
  program
    .command('demo')
    .description('run both networks on loopback, end to end')
    .option('--era <file>', "use an archive's blocks instead of generated ones")
    .option('--serve', 'then keep them running until interrupted, with a status page for each')
    .option(...JSON_OPTION)
    .action((flags: DemoFlags) =>
      Teardown.scoped((teardown) => runDemo(flags, teardown)).catch(explainFailedStep),
    );
}

function explainFailedStep(cause: unknown): never {
  if (!(cause instanceof AssertionError)) throw cause;
  throw new WaystoneError('invalid', `a step of the demo did not hold: ${cause.message}`, { cause });
}

async function runDemo(flags: DemoFlags, teardown: Teardown): Promise<void> {
  const { portalDemo } = await import('./portal.ts');
  const { relayDemo } = await import('./relay.ts');
  const root = await mkdtemp(join(tmpdir(), 'waystone-demo-'));
  teardown.defer(() => rm(root, { recursive: true, force: true }));
  const stage = (network: string, title: string): Stage => {
    if (!flags.json) console.log(title);
    return {
      dataDir: join(root, network),
      teardown,
      report: (event, facts, text) => print(flags, { event, network, ...facts }, `  ${text}`),
    };
  };

  const servePortal = await portalDemo(stage('portal', 'Portal'), flags.era);
  const serveRelay = await relayDemo(stage('relay', '\nRelay DHT'));
  const durationMs = Math.round(performance.now());
  print(flags, { event: 'done', durationMs }, `\nEvery step held, in ${(durationMs / 1000).toFixed(1)} s.`);

  if (flags.serve) {
    const [portal, relay] = [await servePortal(), await serveRelay()];
    const interrupted = once(interruption(), 'abort');
    const text = [
      '\nBoth networks are running. Open a status page, and press Ctrl+C to stop.',
      `  Portal  ${portal.url}  try block ${portal.blockNumber}`,
      `  Relay   ${relay.url}  try account ${relay.account}`,
    ];
    print(flags, { event: 'ready', portal, relay }, text.join('\n'));
    await interrupted;
  }
}
