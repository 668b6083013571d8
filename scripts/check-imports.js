// Fails when a folder of src/ imports one that it must not know. docs/contributing/architecture.md gives the reasons.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';

const portalSide = ['base', 'net', 'kademlia', 'discv5', 'utp', 'portal', 'history'];
const mayImport = {
  base: [],
  net: ['base'],
  kademlia: ['base'],
  discv5: ['base', 'kademlia'],
  utp: ['base'],
  portal: ['base', 'net', 'kademlia', 'discv5', 'utp'],
  history: ['base', 'net', 'kademlia', 'discv5', 'portal'],
  relay: ['base', 'net', 'kademlia'],
  server: [...portalSide, 'relay'],
  testing: [...portalSide, 'relay', 'server'],
  api: [...portalSide, 'relay', 'server', 'testing'],
  cli: [...portalSide, 'relay', 'server', 'testing', 'api'],
};

const root = process.argv[2] ?? 'src';
const folderOf = (path) => path.split(sep)[0];

for (const file of readdirSync(root, { recursive: true }).filter((name) => name.endsWith('.ts'))) {
  const source = readFileSync(join(root, file), 'utf8');
  for (const [, specifier] of source.matchAll(/\b(?:from|import)\s*\(?\s*'(\.[^']*)'/g)) {
    const from = folderOf(file);
    const to = folderOf(join(dirname(file), specifier));
    if (from === to || mayImport[from]?.includes(to)) continue;
    console.error(`${join(root, file)}: ${from}/ must not import ${to}/ (${specifier})`);
    process.exitCode = 1;
  }
}
