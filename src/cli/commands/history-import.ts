import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { WaystoneError } from '../../base/errors.ts';
import { TRUST_WORDS } from '../../history/chain/claims.ts';
import type { ImportOptions, ImportProgress, ImportReport } from '../../history/import/destination.ts';
import { type ProgressBar, progressBar } from '../output/progress.ts';
import { configure, type Values } from '../settings/configure.ts';
import { PORTAL } from '../settings/portal.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';
import { IMPORT } from '../settings/sources.ts';
import { interruption, print } from '../shared.ts';

const settings = { ...IMPORT, ...NODE_SETTINGS, storage: PORTAL.storage, keepNearest: PORTAL.keepNearest };

type ImportFlags = Values<typeof settings>;

export function addImportCommand(history: Command): void {
  const command = history
    .command('import')
    .description('prove and store era1 and ere archives, or a range of blocks from a mirror or your client')
    .argument('<what...>', 'files, folders of them, or one range as FROM..TO or FROM..finalized');
  const examples = [
    'history import mainnet-00000-5ec1ffb8.era1',
    'history import archives/ --chain sepolia --anchors anchors/',
    'history import 15,000,000..15,537,393 --headers-only',
  ];
  configure(command, { settings, examples }, runImport);
}

/** Also a mistyped one, such as 100-200, which then gets advice. A file of that very name wins. */
const isRange = (text: string): boolean =>
  /^\s*\d[\da-fx_,]*\s*(\.\.[^/\\]*|-\s*\d[\d_,]*)?$/i.test(text) && !existsSync(text);

async function runImport(flags: ImportFlags, ...what: string[]): Promise<void> {
  const { headersOnly, indexTransactions, keepNearest, trust, storage: storageBytes } = flags;
  const options = {
    ...nodeOptionsFrom(flags),
    storageBytes,
    headersOnly,
    indexTransactions,
    keepNearest,
    trust,
    signal: interruption(),
  };
  const range = what.find(isRange);
  if (range === undefined) return importFiles(what, options, flags);
  if (what.length > 1)
    throw new WaystoneError('misuse', `give the range ${range} alone, with no file or other range`);
  return importRange(range, options, flags);
}

async function importFiles(paths: string[], options: ImportOptions, flags: ImportFlags): Promise<void> {
  const { importArchives } = await import('../../history/import/archives.ts');
  const bar = progressBar({ total: 100, unit: '%' });
  await importArchives(paths, {
    ...options,
    // Files are read twice, and each pass fills half of the bar.
    onProgress: ({ phase, fraction }) => bar.update(50 * (fraction + (phase === 'write' ? 1 : 0))),
    onImported: (report) => announce(report, bar, flags),
  }).finally(() => bar.finish());
}

async function importRange(text: string, options: ImportOptions, flags: ImportFlags): Promise<void> {
  const { importBlocks } = await import('../../api/history.ts');
  const { parseBlockNumber, parseBlockRange } = await import('../../history/range.ts');
  const [, from] = /^(.*)\.\.\s*finalized\s*$/i.exec(text) ?? [];
  const range = from ? ({ from: parseBlockNumber(from), to: 'finalized' } as const) : parseBlockRange(text);
  let bar: ProgressBar | undefined;
  const onProgress = ({ blocks, fraction }: ImportProgress): void => {
    // Only the import knows which block is finalized.
    bar ??= progressBar({ total: blocks / fraction, unit: 'blocks' });
    bar.update(blocks);
  };
  announce(await importBlocks(range, { ...options, onProgress }).finally(() => bar?.finish()), bar, flags);
}

function announce(report: ImportReport, bar: ProgressBar | undefined, flags: ImportFlags): void {
  const { file, first, last, hasReceipts, trust, replaced } = report;
  const part = flags.headersOnly ? 'the headers of ' : hasReceipts ? '' : 'the headers and bodies of ';
  const mended =
    replaced > 0
      ? `; removed ${replaced} false ${replaced === 1 ? 'header' : 'headers'}, and their content`
      : '';
  bar?.finish();
  print(
    flags,
    report,
    `${file ? `${file}: ` : ''}imported ${part}blocks ${first} to ${last}, ${TRUST_WORDS[trust]}${mended}`,
  );
}
