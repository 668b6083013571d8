import { expect, test } from 'vitest';
import { dashboardQueries, exposedMetrics, projectFile } from './exposed.ts';

const all = (text, pattern) => Array.from(text.matchAll(pattern), ([, ...groups]) => groups);

/** Operators' own dashboards may use any of these. */
const RELEASED = `
  info joined peers warning lookup_duration_seconds storage_items storage_used_bytes storage_budget_bytes
  damaged_records_total damaged_files_total received_bytes_total sent_bytes_total process_resident_bytes
  reachability radius_ratio discovery_peers discovery_sessions received_packets_total sent_packets_total
  offers_received_total offers_sent_total gossip_backlog fill_items_total fill_bytes_total fill_misses_total
  repair_items_total repair_bytes_total source_reads_total gateway_calls_total
  gateway_upstream_failures_total gateway_dropped_connections_total gateway_websockets gateway_subscriptions
  gateway_reply_bytes accounts registry_active_relays registry_descriptors registry_age_seconds connections
  received_requests_total sent_requests_total refused_streams_total`;

test('nodes give every metric that has been released', async () => {
  const given = all((await exposedMetrics()).join(''), /^# HELP waystone_(\w+) \w/gm).flat();
  expect(RELEASED.match(/\w+/g).filter((name) => !given.includes(name))).toEqual([]);
});

test('the dashboard and the alerts use only metrics, labels and values that nodes give', async () => {
  const text = (await exposedMetrics()).join('');
  // A node in good health has no warning to give.
  const warnings = ['unreachable', 'client'].map((code) => ['waystone_warning', `{code="${code}"}`]);
  const samples = [...all(text, /^(waystone_\w+)(\{.*\})? /gm), ...warnings];
  const selectors = all(
    [...dashboardQueries(), projectFile('deploy/alerts.yml')].join('\n'),
    /(waystone_\w+)(\{[^}]*\})?/g,
  );
  expect(selectors.length).toBeGreaterThan(40);
  const unknown = selectors.flatMap(([name, matchers = '']) => {
    const labelSets = samples.filter(([sample]) => sample === name).map(([, labels = '']) => labels);
    const pairs = all(matchers, /(\w+)[=!~]+"([^"]*)"/g)
      .filter(([label]) => label !== 'instance')
      .flatMap(([label, values]) => values.split('|').map((value) => `${label}="${value}"`));
    const missing = pairs.filter((pair) => !labelSets.some((labels) => labels.includes(pair)));
    return labelSets.length === 0 ? [name] : missing.map((pair) => `${name}{${pair}}`);
  });
  expect(unknown).toEqual([]);
});
