import type { Command } from 'commander';
import { Teardown } from '../../base/async/teardown.ts';
import { WaystoneError } from '../../base/errors.ts';
import type { ExportOptions, ExportProgress } from '../../history/export/export.ts';
import { type ProgressBar, progressBar } from '../output/progress.ts';
import { configure, type Values } from '../settings/configure.ts';
import { EXPORT } from '../settings/export.ts';
import { GENERAL } from '../settings/general.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';
import { print, withinTimeout } from '../shared.ts';

const settings = { ...EXPORT, ...NODE_SETTINGS, timeout: GENERAL.timeout };

type ExportFlags = Values<typeof settings>;

const UP_TO_TAG = /^([^.]*)\.\.\s*(finalized|safe|latest)\s*$/i;

export function addExportCommand(history: Command): void {
  const command = history
    .command('export')
    .description('write verified blocks, transactions, receipts or logs as Parquet, CSV or JSON Lines')
    .argument('<blocks>', 'NUMBER, FROM..TO or FROM..finalized');
  const examples = [
    'history export 1000000..1000999 --table transactions --out transactions.parquet',
    'history export 22000000..finalized --table logs --address 0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2 --out weth.csv',
  ];
  configure(command, { settings, examples }, (flags: ExportFlags, blocks) =>
    withinTimeout(flags.timeout, (signal) => exportBlocks(blocks, flags, signal)),
  );
}

function exportBlocks(blocks: string, flags: ExportFlags, signal: AbortSignal): Promise<void> {
  return Teardown.scoped(async (teardown) => {
    const { createHistoryNode } = await import('../../history/node.ts');
    const { exportHistory } = await import('../../history/export/export.ts');
    const { parseBlockRange } = await import('../../history/range.ts');
    // cryo's form, in which the end is left out. To take it for ours would be one block off.
    if (blocks.includes(':'))
      throw new WaystoneError('misuse', 'write a range as FROM..TO, with both ends included');
    const [, start = blocks, tag] = UP_TO_TAG.exec(blocks) ?? [];
    const { from, to } = parseBlockRange(start);
    const nodeOptions = nodeOptionsFrom(flags);
    const node = teardown.own(await createHistoryNode({ ...nodeOptions, visitor: true }));

    let bar: ProgressBar | undefined;
    function onProgress({ to, resumedAt, blocks }: ExportProgress): void {
      if (!bar && resumedAt > from)
        nodeOptions.log.info({ block: resumedAt }, 'continuing an unfinished export');
      bar ??= progressBar({ total: to - resumedAt + 1, unit: 'blocks' });
      bar.update(from + blocks - resumedAt);
    }
    const { table, out, overwrite, includeColumns, address } = flags;
    const report = await exportHistory(node, {
      table: table as ExportOptions['table'],
      from,
      to: (tag?.toLowerCase() ?? to) as ExportOptions['to'],
      out,
      overwrite,
      includeColumns,
      address,
      topics: [flags.topic, flags.topic1, flags.topic2, flags.topic3],
      signal,
      onProgress,
    }).finally(() => bar?.finish());

    const rows = `${report.rows.toLocaleString('en')} ${report.rows === 1 ? 'row' : 'rows'}`;
    print(
      flags,
      { out, table, ...report },
      `${out}: ${rows} of ${table}, from blocks ${from} to ${report.to}`,
    );
  });
}
