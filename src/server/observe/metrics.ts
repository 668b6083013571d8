import type { NodeStatus } from './status.ts';

/** A name that ends in `_total` is a counter, and any other a gauge. */
export type Metric = readonly [name: string, help: string, value: number];

export function commonMetrics({ joined, peers, storage, traffic }: NodeStatus): Metric[] {
  return [
    ['joined', '1 if any peer is known to answer.', Number(joined)],
    ['peers', 'Peers in the routing table that are known to answer.', peers],
    ['storage_items', 'Content items or routes held.', storage.items],
    ['storage_used_bytes', 'What counts against the storage budget.', storage.usedBytes],
    ['storage_budget_bytes', 'The storage budget.', storage.budgetBytes],
    ['received_bytes_total', 'Bytes from peers.', traffic.bytesIn],
    ['sent_bytes_total', 'Bytes to peers.', traffic.bytesOut],
    ['process_resident_bytes', 'Resident memory of the whole process.', process.memoryUsage.rss()],
  ];
}

/** Prometheus's text format, version 0.0.4. */
export function formatMetrics(metrics: readonly Metric[]): string {
  return metrics
    .map(([suffix, help, value]) => {
      const name = `waystone_${suffix}`;
      const type = name.endsWith('_total') ? 'counter' : 'gauge';
      return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${name} ${value}\n`;
    })
    .join('');
}
