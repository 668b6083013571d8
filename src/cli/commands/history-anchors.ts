import { formatDuration } from '../../base/quantities.ts';
import type { AnchorReport, ReportedAnchor } from '../../history/chain/anchors/report.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { print, table } from '../output/print.ts';
import { GENERAL } from '../settings/catalog.ts';
import type { Values } from '../settings/definition.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';

const settings = { ...NODE_SETTINGS, timeout: GENERAL.timeout };

const LABELS: Record<ReportedAnchor['anchor'], string> = {
  epochRoots: 'public epoch roots',
  fileDigests: 'public file digests',
  hashList: 'public block hashes',
  builtIn: 'built-in block hash',
  checkpoint: 'your checkpoint',
  client: 'your client',
  imported: 'imported headers',
  beacon: 'beacon light client',
};

export const historyAnchors = defineCommand({
  name: 'anchors',
  about: 'bring the light client up to date, and print what can be proven and from what',
  settings,
  examples: ['history anchors', 'history anchors --beacon http://127.0.0.1:5052 --json'],
  run: showAnchors,
});

async function showAnchors(flags: Values<typeof settings>, { teardown }: Invocation): Promise<void> {
  const signal = interruption(flags.timeout);
  const { reportAnchors } = await import('../../history/chain/anchors/report.ts');
  const { report, failure } = await reportAnchors({ ...nodeOptionsFrom(flags), signal }, teardown);
  print(flags, report, textOf(report));
  if (failure) throw failure;
}

function textOf({ chain, anchors, newest }: AnchorReport): string {
  if (anchors.length === 0)
    return `Nothing proves blocks of ${chain} yet: give --beacon, --checkpoint or --headers`;
  const rows = anchors.map((each) => [LABELS[each.anchor], `up to ${blockOf(each)}`]);
  const last = newest ? `\nNewest proven: ${blockOf(newest)}` : '';
  return `Blocks of ${chain} can be proven from:\n${table(Object.fromEntries(rows), '  ')}${last}`;
}

function blockOf({ number, hash, slot, ageSeconds = 0 }: ReportedAnchor): string {
  const block = ['block', number?.toLocaleString('en'), hash].filter(Boolean).join(' ');
  return slot === undefined ? block : `${block} (slot ${slot}, ${formatDuration(1000 * ageSeconds)} old)`;
}
