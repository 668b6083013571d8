// Fails when a part of src/ imports one that it must not know, or when imports form a cycle. Imports of types and
// lazy ones count too. docs/contributing/architecture.md gives the reasons.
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

/** Each part of history/ may import only those before it. */
const historyOrder = [
  ...['chains.ts', 'genesis.ts', 'content-key.ts', 'range.ts', 'work.ts'],
  ...['block', 'archive', 'views', 'sources', 'chain', 'read', 'eth', 'bridge', 'import'],
  ...['node.ts', 'export', 'tasks.ts', 'worker.ts'],
];

const root = process.argv[2] ?? 'src';
const files = readdirSync(root, { recursive: true }).filter((name) => name.endsWith('.ts'));
const importsOf = new Map(
  files.map((file) => {
    const found = readFileSync(join(root, file), 'utf8').matchAll(/\b(?:from|import)\s*\(?\s*'(\.[^']*)'/g);
    return [file, Array.from(found, ([, specifier]) => join(dirname(file), specifier))];
  }),
);

function fail(message) {
  console.error(message);
  process.exitCode = 1;
}

for (const [file, imports] of importsOf) {
  for (const imported of imports) {
    const [[from, fromPart], [to, toPart]] = [file, imported].map((path) => path.split(sep));
    if (from !== to && !mayImport[from]?.includes(to))
      fail(`${join(root, file)}: ${from}/ must not import ${to}/ (${imported})`);
    if (from === 'history' && to === from && historyOrder.indexOf(toPart) > historyOrder.indexOf(fromPart))
      fail(`${join(root, file)}: history/${fromPart} must not import history/${toPart}`);
  }
}

const visited = new Set();
function visit(file, path) {
  if (path.includes(file)) fail(`a cycle: ${[...path.slice(path.indexOf(file)), file].join(' > ')}`);
  if (visited.has(file)) return;
  visited.add(file);
  for (const imported of new Set(importsOf.get(file))) visit(imported, [...path, file]);
}
for (const file of files) visit(file, []);
