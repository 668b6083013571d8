import { stat } from 'node:fs/promises';
import type { Command } from 'commander';
import type { ImportOptions, ImportReport } from '../../api/history.ts';
import { progressBar } from '../output/progress.ts';
import { configure, type Values } from '../settings/configure.ts';
import { PORTAL } from '../settings/portal.ts';
import { STORE_SETTINGS, storeOptionsFrom } from '../settings/portal-options.ts';
import { interruption, print } from '../shared.ts';

const settings = { ...STORE_SETTINGS, storage: PORTAL.storage };

type ImportFlags = Values<typeof settings> & { headersOnly?: boolean; keepNearest?: boolean };

export function addImportCommand(history: Command): void {
  const command = history
    .command('import')
    .description('verify era1 and ere archives, against --headers too if given, and store what they hold')
    .argument('<paths...>', 'files, or folders of them')
    .option('--headers-only', 'store no bodies or receipts')
    .option('--keep-nearest', 'if the content does not fit the budget, keep what is nearest to the node');
  const examples = [
    'history import mainnet-00000-5ec1ffb8.era1',
    'history import archives/ --chain sepolia --headers-only',
  ];
  configure(command, { settings, examples }, importPaths);
}

async function importPaths(flags: ImportFlags, ...paths: string[]): Promise<void> {
  const { archivesIn } = await import('../../api/history.ts');
  const { headersOnly, keepNearest, storage: storageBytes } = flags;
  const options = {
    ...storeOptionsFrom(flags),
    storageBytes,
    headersOnly,
    keepNearest,
    signal: interruption(),
  };
  for (const file of await archivesIn(paths)) {
    const report = await importWithProgress(file, options);
    const part = headersOnly ? 'the headers of ' : report.hasReceipts ? '' : 'the headers and bodies of ';
    const text = `${file}: imported ${part}blocks ${report.first} to ${report.last}; ${describeTrust(report)}`;
    print(flags, { file, ...report }, text);
  }
}

async function importWithProgress(file: string, options: ImportOptions): Promise<ImportReport> {
  const { importHistory } = await import('../../api/history.ts');
  const total = Math.ceil((await stat(file)).size / 1000);
  const bar = progressBar({ total, unit: 'kB' });
  // The file is read twice, and each pass fills half of the bar.
  const onProgress: ImportOptions['onProgress'] = ({ phase, fraction }) =>
    bar.update(Math.round((total * (fraction + (phase === 'write' ? 1 : 0))) / 2));
  return importHistory(file, { ...options, onProgress }).finally(() => bar.finish());
}

function describeTrust({ first, last, anchors }: ImportReport): string {
  if (anchors.length === 0) return 'consistent, but anchored to nothing: trust it as far as its source';
  const reaches = anchors.map(({ to, provenThrough }) => {
    const reach =
      provenThrough === undefined ? `the parent of block ${first}` : `through block ${provenThrough}`;
    return `the ${to === 'genesis' ? 'genesis hash' : to} (${reach})`;
  });
  const unproven = Math.max(first, ...anchors.map(({ provenThrough = -1 }) => provenThrough + 1));
  const rest = unproven > last ? '' : `; trust blocks ${unproven} to ${last} as far as the file's source`;
  return `anchored to ${reaches.join(' and ')}${rest}`;
}
