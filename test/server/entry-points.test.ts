import { readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const SRC = fileURLToPath(new URL('../../src', import.meta.url));
const VALUE_IMPORT = /^(?:import|export) (?!type\b)[^;']*from '(\.[^']*)'/gm;

function foldersLoadedBy(entry: string): string[] {
  const files = new Set([join(SRC, 'api', entry)]);
  for (const file of files) {
    for (const [, path = ''] of readFileSync(file, 'utf8').matchAll(VALUE_IMPORT)) {
      files.add(join(dirname(file), path));
    }
  }
  return [...new Set(Array.from(files, (file) => relative(SRC, file).split(sep)[0] ?? ''))].sort();
}

test("the relay's servers load nothing of Portal", () => {
  expect(foldersLoadedBy('relay.ts')).toEqual(['api', 'base', 'kademlia', 'net', 'relay', 'server']);
});

test("History's server loads nothing of the relay", () => {
  const folders = foldersLoadedBy('history.ts');
  expect(folders).toContain('server');
  expect(folders).not.toContain('relay');
});
