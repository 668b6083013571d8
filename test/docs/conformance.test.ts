import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

test('every test that the conformance page names exists', () => {
  const rows = [
    ...read('docs/contributing/relay-conformance.md').matchAll(/^\|.*\| `([\w.-]+)` +\| (.*?) +\|$/gm),
  ];
  expect(rows.length).toBeGreaterThan(20);
  expect(rows.filter(([, file, title]) => !read(`test/relay/${file}.test.ts`).includes(title))).toEqual([]);
});
