import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Command } from 'commander';

export function addDemoCommand(program: Command): void {
  program
    .command('demo')
    .description('run both networks on loopback, end to end')
    .option('--era <file>', "use an archive's blocks instead of generated ones")
    .action(runDemo);
}

async function runDemo({ era }: { era?: string }): Promise<void> {
  const { portalDemo } = await import('./portal-demo.ts');
  const { relayDemo } = await import('./relay-demo.ts');
  const report = (line: string): void => console.log(`  ${line}`);
  const dataDir = await mkdtemp(join(tmpdir(), 'waystone-demo-'));
  try {
    console.log('Portal');
    await portalDemo({ dataDir: join(dataDir, 'portal'), era, report });
    console.log('\nRelay DHT');
    await relayDemo({ dataDir: join(dataDir, 'relay'), report });
    console.log(`\nEvery step held, in ${(performance.now() / 1000).toFixed(1)} s.`);
  } finally {
    await rm(dataDir, { recursive: true, force: true });
  }
}
