import type { Command } from 'commander';
import { WaystoneError } from '../../base/errors.ts';
import { configure, loadSettings, type Values } from '../settings/configure.ts';
import { PORTAL } from '../settings/portal.ts';
import { RELAY } from '../settings/relay.ts';
import { readPath } from '../settings/values.ts';
import { interruption, print, table } from '../shared.ts';

const settings = { dataDir: { ...PORTAL.dataDir, about: 'the directory to copy, of either kind of node' } };

type BackupFlags = Values<typeof settings> & { config?: string };

export function addBackupCommand(program: Command): void {
  const backup = program
    .command('backup')
    .description("copy a node's keys and stores, whether or not it is running")
    .argument('<destination>', 'a new or empty directory, which is then a data directory itself');
  const examples = ['backup /mnt/backups/monday --data-dir relay-data', 'backup copy --config waystone.toml'];
  configure(backup, { settings, examples }, (flags: BackupFlags, destination) =>
    copy(flags, backup.opts().dataDir, readPath(destination)),
  );
}

async function copy(flags: BackupFlags, flagged: string | undefined, destination: string): Promise<void> {
  const { backUp } = await import('../../base/store/backup.ts');
  const dataDir = await chosenDirectory(flags, flagged);
  const report = await backUp(dataDir, destination, { signal: interruption() });
  const stores = report.stores.map(({ name, records, isPartial }) => [
    name,
    `${records} ${records === 1 ? 'record' : 'records'}${isPartial ? '; the original is damaged, and this is what was whole in it' : ''}`,
  ]);
  const rows = Object.fromEntries([...report.keys.map((key) => [key, 'a private key']), ...stores]);
  print(
    flags,
    { dataDir, destination, ...report },
    `Copied ${dataDir} to ${destination}\n${table(rows, '  ')}`,
  );
}

/** Without the flag, the variable or the file may name the directory of either kind of node. */
async function chosenDirectory(flags: BackupFlags, flagged: string | undefined): Promise<string> {
  const relay = await loadSettings({ dataDir: RELAY.dataDir }, { ...flags, dataDir: flagged }, process.env);
  const [dataDir, another] = new Set([flags.dataDir, relay.dataDir].filter((dir) => dir !== undefined));
  if (dataDir !== undefined && another === undefined) return dataDir;
  const reason = dataDir === undefined ? '' : `: the settings name both ${dataDir} and ${another}`;
  throw new WaystoneError('misuse', `give --data-dir, the directory to copy${reason}`);
}
