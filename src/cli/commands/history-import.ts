import { existsSync } from 'node:fs';
import { WaystoneError } from '../../base/errors.ts';
import { TRUST_WORDS } from '../../history/chain/claims.ts';
import type { ImportOptions, ImportProgress, ImportReport } from '../../history/import/destination.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { counted, print } from '../output/print.ts';
import { type ProgressBar, progressBar } from '../output/progress.ts';
import { IMPORT, PORTAL } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';

const settings = { ...IMPORT, ...NODE_SETTINGS, storage: PORTAL.storage, keepNearest: PORTAL.keepNearest };

type ImportFlags = Values<typeof settings>;

export const historyImport = defineCommand({
  name: 'import',
  about: 'prove and store era1 and ere archives, or a range of blocks from a mirror or your client',
  argument: ['<what...>', 'files, folders of them, or one range as FROM..TO or FROM..finalized'],
  settings,
  examples: [
    'history import mainnet-00000-5ec1ffb8.era1',
    'history import archives/ --chain sepolia --anchors anchors/',
    'history import 15,000,000..15,537,393 --headers-only',
  ],
  run: runImport,
});

/** Also a mistyped one, such as 100-200, which then gets advice. A file of that very name wins. */
const isRange = (text: string): boolean =>
  /^\s*\d[\da-fx_,]*\s*(\.\.[^/\\]*|-\s*\d[\d_,]*)?$/i.test(text) && !existsSync(text);

async function runImport(flags: ImportFlags, { args: what }: Invocation): Promise<void> {
  const options = { ...nodeOptionsFrom(flags), storageBytes: flags.storage, signal: interruption() };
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
  const mended = replaced > 0 ? `; removed ${counted(replaced, 'false header')}, and their content` : '';
  const text = `imported ${part}blocks ${first} to ${last}, ${TRUST_WORDS[trust]}${mended}`;
  bar?.finish();
  print(flags, report, file ? `${file}: ${text}` : text);
}
