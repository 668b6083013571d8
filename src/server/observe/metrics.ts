import { TIME_BOUNDS_MS, type Timings } from '../../base/outcome-times.ts';
import type { NodeStatus } from './status.ts';

/** One line of a metric that has several. Label values are our own words, never a peer's. */
interface Sample {
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
  /** Only a histogram's lines have one. */
  readonly suffix?: '_bucket' | '_sum' | '_count';
}

/** A name that ends in `_total` is a counter, one in `_duration_seconds` a histogram, and any other a gauge. */
export type Metric = readonly [name: string, help: string, value: number | undefined | readonly Sample[]];

/** One sample for each entry, with its key as the value of `label`. */
export function byLabel(label: string, values: Readonly<Record<string, number>>): Sample[] {
  return Object.entries(values).map(([name, value]) => ({ labels: { [label]: name }, value }));
}

/** 1 for the state that holds, and 0 for the others. */
export function byState(states: readonly string[], current: string): Sample[] {
  return states.map((state) => ({ labels: { state }, value: Number(state === current) }));
}

export function lookupMetric(byOutcome: Readonly<Record<string, Timings>>): Metric {
  const samples = Object.entries(byOutcome).flatMap(([outcome, { count, totalMs, within }]): Sample[] => [
    ...[...TIME_BOUNDS_MS.map((boundMs) => String(boundMs / 1000)), '+Inf'].map(
      (le, at): Sample => ({ suffix: '_bucket', labels: { outcome, le }, value: within[at] ?? count }),
    ),
    { suffix: '_sum', labels: { outcome }, value: totalMs / 1000 },
    { suffix: '_count', labels: { outcome }, value: count },
  ]);
  return [
    'lookup_duration_seconds',
    "Callers' lookups on the network. The outcome is found, or the error's code.",
    samples,
  ];
}

export function commonMetrics(status: NodeStatus): Metric[] {
  const { kind, version, joined, peers, storage, traffic, warnings, damage } = status;
  const codes = Object.fromEntries(warnings.map(({ code }) => [code, 1]));
  const damaged = (what: 'records' | 'mended' | 'lost' | 'files'): Sample[] =>
    damage.map((count) => ({ labels: { store: count.store }, value: count[what] }));
  return [
    ['info', 'Always 1. Its labels say what is running.', [{ labels: { kind, version }, value: 1 }]],
    ['joined', '1 if any peer is known to answer.', Number(joined)],
    ['peers', 'Peers in the routing table that are known to answer.', peers],
    ['warning', '1 for each warning in the status.', byLabel('code', codes)],
    ['storage_items', 'Content items or routes held.', storage.items],
    ['storage_used_bytes', 'What counts against the storage budget.', storage.usedBytes],
    ['storage_budget_bytes', 'The storage budget.', storage.budgetBytes],
    ['damaged_records_total', 'Stored records that failed their check.', damaged('records')],
    ['mended_records_total', 'Those of them that have been stored again.', damaged('mended')],
    ['lost_records', 'Those that have not, so far.', damaged('lost')],
    ['damaged_files_total', "Times that a store's file was found broken.", damaged('files')],
    [
      'received_bytes_total',
      'Bytes from peers: UDP payloads, or frames without Yamux, Noise and TCP.',
      traffic.bytesIn,
    ],
    ['sent_bytes_total', 'Bytes to peers, counted likewise.', traffic.bytesOut],
    ['process_resident_bytes', 'Resident memory of the whole process.', process.memoryUsage.rss()],
  ];
}

/** Prometheus's text format, version 0.0.4. */
export function formatMetrics(metrics: readonly Metric[]): string {
  return metrics
    .flatMap(([shortName, help, values = []]) => {
      const name = `waystone_${shortName}`;
      const samples = typeof values === 'number' ? [{ labels: {}, value: values }] : values;
      const lines = samples.map((sample) => formatSample(name, sample));
      return [`# HELP ${name} ${help}\n`, `# TYPE ${name} ${typeOf(name)}\n`, ...lines];
    })
    .join('');
}

function formatSample(name: string, { suffix, labels, value }: Sample): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}=${JSON.stringify(text)}`);
  return `${name}${suffix ?? ''}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${value}\n`;
}

function typeOf(name: string): string {
  if (name.endsWith('_duration_seconds')) return 'histogram';
  return name.endsWith('_total') ? 'counter' : 'gauge';
}
