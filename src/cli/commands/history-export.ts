import { WaystoneError } from '../../base/errors.ts';
import type { ExportOptions, ExportProgress, ExportReport } from '../../history/export/export.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { counted, print } from '../output/print.ts';
import { type ProgressBar, progressBar } from '../output/progress.ts';
import { EXPORT, GENERAL } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';

const settings = { ...EXPORT, ...NODE_SETTINGS, timeout: GENERAL.timeout };

export const historyExport = defineCommand({
  name: 'export',
  about: 'write verified blocks, transactions, receipts or logs as Parquet, CSV or JSON Lines',
  argument: ['<blocks>', 'FROM..TO, each a number, a date or a time; TO may be finalized'],
  settings,
  examples: [
    'history export 1000000..1000999 --table transactions --out transactions.parquet',
    "history export 2024-03-01..2024-03-31 --address 0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2 --event 'Transfer(address indexed from, address indexed to, uint256 value)' --out weth/",
  ],
  run: exportBlocks,
});

async function parseBounds(text: string): Promise<Pick<ExportOptions, 'from' | 'to'>> {
  const { parseBlockNumber } = await import('../../history/range.ts');
  // cryo's form, in which the end is left out. To take it for ours would be one block off.
  if (/^[^-]*:/.test(text.split('..')[0] ?? ''))
    throw new WaystoneError('misuse', 'write a range as FROM..TO, with both ends included');
  const [from = '', to = from] = text.split(/\.\.(.*)/s).map((end) => end.trim());
  const read = (end: string): number | string =>
    /^(finalized|safe|latest)$|^\d{4}-\d\d?(-|$)|\//i.test(end) ? end.toLowerCase() : parseBlockNumber(end);
  return { from: read(from), to: read(to) };
}

async function exportBlocks(flags: Values<typeof settings>, { args, teardown }: Invocation): Promise<void> {
  const signal = interruption(flags.timeout);
  const { createHistoryNode } = await import('../../history/node.ts');
  const { exportHistory } = await import('../../history/export/export.ts');
  const bounds = await parseBounds(args[0]);
  const nodeOptions = nodeOptionsFrom(flags);
  const node = teardown.own(await createHistoryNode({ ...nodeOptions, visitor: true }));

  let bar: ProgressBar | undefined;
  function onProgress({ from, to, resumedAt, blocks }: ExportProgress): void {
    if (!bar && resumedAt > from)
      nodeOptions.log.info({ block: resumedAt }, 'continuing an unfinished export');
    bar ??= progressBar({ total: to - resumedAt + 1, unit: 'blocks' });
    bar.update(from + blocks - resumedAt);
  }
  const report = await exportHistory(node, {
    ...flags,
    ...bounds,
    table: flags.table as ExportOptions['table'],
    topics: [flags.topic, flags.topic1, flags.topic2, flags.topic3],
    signal,
    onProgress,
  }).finally(() => bar?.finish());

  const { out, table = 'logs' } = flags;
  print(flags, { out, table, ...report }, summaryOf(out, table, report));
}

function summaryOf(out: string, table: string, { from, to, rows, undecoded, folder }: ExportReport): string {
  const lines = [
    from > to
      ? `${out}: there are more shards than chunks, and this one has none`
      : `${out}: ${counted(rows, 'row')} of ${table}, from blocks ${from} to ${to}`,
  ];
  if (undecoded > 0) {
    const advice = rows === 0 ? ': check which parameters are indexed' : ", as ERC-721's Transfer has";
    lines.push(`Left out: ${counted(undecoded, 'log')} with the event's topic and another shape${advice}.`);
  }
  if (folder?.missing.length === 0) {
    const whole = `blocks ${folder.from} to ${folder.to}, ${counted(folder.rows, 'row')} in ${counted(folder.files, 'file')}`;
    lines.push(`The folder is one linked chain, with no gap or repeat: ${whole}.`);
  } else if (folder) {
    const blocks = folder.missing.reduce((sum, gap) => sum + gap.to - gap.from + 1, 0);
    lines.push(
      `The folder still lacks ${counted(blocks, 'block')} of other shards, from ${folder.missing[0]?.from}.`,
    );
  }
  return lines.join('\n');
}
