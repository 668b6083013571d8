import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeIfPresent } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { dashboardQueries, exposedMetrics, projectFile } from './exposed.ts';

function promtool(args, { input, files = {} }) {
  const cwd = tempDir();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const { status, stdout, stderr } = spawnSync('promtool', args, { cwd, input, encoding: 'utf8' });
  expect(status, stdout + stderr).toBe(0);
}

/** One value a minute for 40 minutes: from `start`, rising by `step`. */
const series = (start, step = 0) => `${start}+${step}x40`;
const HEALTHY = {
  'up{}': series(1),
  'waystone_info{}': series(1),
  'waystone_joined{}': series(1),
  'waystone_reachability{state="unreachable"}': series(0),
  'waystone_damaged_records_total{store="headers"}': series(0),
  'waystone_lookup_duration_seconds_count{outcome="found"}': series(0, 10),
  'waystone_lookup_duration_seconds_count{outcome="not_found"}': series(0, 50),
  'waystone_lookup_duration_seconds_count{outcome="unreachable"}': series(0, 1),
  'waystone_source_reads_total{source="client",outcome="answered"}': series(0, 10),
  'waystone_source_reads_total{source="client",outcome="failed"}': series(0, 1),
  'waystone_client_state{state="ok"}': series(1),
  'waystone_client_state{state="hanging"}': '0x35 1 0x4',
  'waystone_beacon_conflict{}': series(0),
  'waystone_client_head_age_seconds{}': series(6),
  'waystone_gateway_upstream_failures_total{}': series(3),
  'waystone_gateway_calls_total{outcome="refused"}': series(0, 1),
  'waystone_registry_age_seconds{}': series(60),
};
const TROUBLES = {
  WaystoneDown: { 'up{}': '1 0x40', 'waystone_info{}': '1 stale' },
  WaystoneNotJoined: { 'waystone_joined{}': series(0) },
  WaystoneUnreachable: {
    'waystone_reachability{state="unreachable"}': series(1),
    'waystone_warning{code="unreachable"}': series(1),
  },
  WaystoneDamage: { 'waystone_damaged_records_total{store="headers"}': '0x20 1x20' },
  WaystoneWarning: { 'waystone_warning{code="nat"}': series(1) },
  WaystoneLookupsFailing: { 'waystone_lookup_duration_seconds_count{outcome="unreachable"}': series(0, 30) },
  WaystoneClientFailing: {
    'waystone_client_state{state="failing"}': series(1),
    'waystone_warning{code="client"}': series(1),
    'waystone_source_reads_total{source="client",outcome="answered"}': series(9),
  },
  WaystoneClientBehind: {
    'waystone_client_state{state="behind"}': series(1),
    'waystone_warning{code="client"}': series(1),
  },
  WaystoneClientReadsFailing: {
    'waystone_source_reads_total{source="client",outcome="answered"}': series(9),
  },
  WaystoneBeaconConflict: { 'waystone_beacon_conflict{}': series(1) },
  WaystoneSourceLying: { 'waystone_source_reads_total{source="untrusted",outcome="invalid"}': '0x20 1x20' },
  WaystoneUpstreamFailing: { 'waystone_gateway_upstream_failures_total{}': series(0, 1) },
  WaystoneGatewayRefusing: { 'waystone_gateway_calls_total{outcome="refused"}': series(0, 600) },
  WaystoneRegistryStale: { 'waystone_registry_age_seconds{}': series(0, 60) },
};

describeIfPresent(
  spawnSync('promtool', ['--version']).status === 0,
  'promtool',
  "Prometheus's own checks",
  () => {
    test('both kinds of node give metrics that it accepts', async () => {
      for (const input of await exposedMetrics()) promtool(['check', 'metrics'], { input });
    });

    test("the dashboard's queries parse", () => {
      const rules = dashboardQueries().map((query, at) => ({
        record: `query${at}`,
        expr: query.replaceAll('$__rate_interval', '5m'),
      }));
      promtool(['check', 'rules', 'rules.json'], {
        files: { 'rules.json': JSON.stringify({ groups: [{ name: 'all', rules }] }) },
      });
    });

    test('each alert fires for its trouble alone, and none for a healthy node', () => {
      const alerts = projectFile('deploy/alerts.yml');
      expect(Array.from(alerts.matchAll(/alert: (\w+)/g), ([, name]) => name)).toEqual(Object.keys(TROUBLES));
      const tests = [[undefined, {}], ...Object.entries(TROUBLES)].map(([alert, trouble]) => ({
        interval: '1m',
        input_series: Object.entries({ ...HEALTHY, ...trouble }).map(([name, values]) => ({
          series: name.replace('{', '{job="nodes",instance="a",'),
          values,
        })),
        promql_expr_test: [
          {
            expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
            eval_time: '40m',
            exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
          },
        ],
      }));
      const files = {
        'alerts.yml': alerts,
        'tests.json': JSON.stringify({ rule_files: ['alerts.yml'], tests }),
      };
      promtool(['test', 'rules', 'tests.json'], { files });
    });
  },
);
