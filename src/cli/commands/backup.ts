import { WaystoneError } from '../../base/errors.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { counted, print, table } from '../output/print.ts';
import { HISTORY, RELAY } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { readPath } from '../settings/kinds.ts';
import { loadSettings } from '../settings/load.ts';

const settings = { dataDir: { ...HISTORY.dataDir, about: 'the directory to copy, of either kind of node' } };

export const backup = defineCommand({
  name: 'backup',
  about: "copy a node's keys and stores, whether or not it is running",
  argument: ['<destination>', 'a new or empty directory, which is then a data directory itself'],
  settings,
  examples: ['backup /mnt/backups/monday --data-dir relay-data', 'backup copy --config waystone.toml'],
  run: copy,
});

async function copy(flags: Values<typeof settings>, { args, rawFlags }: Invocation): Promise<void> {
  // Without the flag, the variable or the file may name the directory of either kind of node.
  const relay = await loadSettings({ dataDir: RELAY.dataDir }, rawFlags, process.env);
  const [dataDir, another] = new Set([flags.dataDir, relay.dataDir].filter((dir) => dir !== undefined));
  if (dataDir === undefined || another !== undefined) {
    const reason = dataDir === undefined ? '' : `: the settings name both ${dataDir} and ${another}`;
    throw new WaystoneError('misuse', `give --data-dir, the directory to copy${reason}`);
  }

  const { backUp } = await import('../../base/store/backup.ts');
  const destination = readPath(args[0]);
  const report = await backUp(dataDir, destination, { signal: interruption() });
  const stores = report.stores.map(({ name, records, isPartial }) => [
    name,
    `${counted(records, 'record')}${isPartial ? '; the original is damaged, and this is what was whole in it' : ''}`,
  ]);
  const rows = Object.fromEntries([...report.keys.map((key) => [key, 'a private key']), ...stores]);
  const text = `Copied ${dataDir} to ${destination}\n${table(rows, '  ')}`;
  print(flags, { dataDir, destination, ...report }, text);
}
