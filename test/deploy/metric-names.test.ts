import { expect, test } from 'vitest';
import { dashboardQueries, exposedMetrics, projectFile } from './exposed.ts';

const all = (text, pattern) => Array.from(text.matchAll(pattern), ([, ...groups]) => groups);

test('the manual lists exactly the metrics that nodes give', async () => {
  const given = new Set(all((await exposedMetrics()).join(''), /^# TYPE waystone_(\w+)/gm).flat());
  const [, section] = projectFile('docs/operating/observing.md').split(/^## (?:Metrics|Logs)$/m);
  const listed = all(section, /^\| (`[^|]*)\|/gm).flatMap(([cell]) => all(cell, /`(\w+)`/g).flat());
  expect(listed.sort()).toEqual([...given].sort());
});

test('the dashboard and the alerts use only metrics, labels and values that nodes give', async () => {
  const text = (await exposedMetrics()).join('');
  // A node in good health has no warning to give.
  const samples = [...all(text, /^(waystone_\w+)(\{.*\})? /gm), ['waystone_warning', '{code="unreachable"}']];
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
