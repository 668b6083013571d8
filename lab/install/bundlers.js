// Bundles a program that uses the installed package, with the setting that the manual gives for each bundler.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CONFINED, directory, run } from './scratch.js';

const NEXT = ['next@16', 'react@19', 'react-dom@19'];

/** Uses what a bundler would lose: the addon, WebAssembly, worker scripts and the status page's files. */
const PROGRAM = `
import { mkdtempSync } from 'node:fs';
import { contentKey, createHistoryNode, serveHistory } from 'waystone/history';
import { createRelayTestNetwork, generateChain, headersOf } from 'waystone/testing';

export async function work() {
  const warnings = [];
  process.on('warning', ({ message }) => warnings.push(message));
  let usedWorker = false;
  process.on('worker', () => (usedWorker = true));
  const blocks = await generateChain({ length: 16 });
  const largest = blocks.reduce((a, b) => (b.body.length > a.body.length ? b : a));
  const { number } = largest.header;
  const alone = { chain: 1337, bootnodes: [], listen: '127.0.0.1:0' };
  const node = await createHistoryNode({ ...alone, dataDir: mkdtempSync('data-'), headers: headersOf(blocks) });
  for (const kind of ['body', 'receipts']) await node.overlay.store(contentKey(kind, number), largest[kind]);
  const block = await node.provider.request({ method: 'eth_getBlockByNumber', params: ['0x' + number.toString(16), true] });
  const server = await serveHistory(node, { listen: '127.0.0.1:0' });
  const { status } = await fetch(server.url);
  const relays = await createRelayTestNetwork({ size: 2 });
  for (const part of [relays, server, node]) await part.close();
  return { hasSenders: block.transactions.every(({ from }) => from), usedWorker, page: status, relays: relays.nodes.length, warnings };
}
`;
const WORKED = { hasSenders: true, usedWorker: true, page: 200, relays: 2, warnings: [] };

/** Starts a standalone Next.js server in this process, and prints its answer. */
const ASK_NEXT = `
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
const probe = createServer().listen(0, '127.0.0.1');
await once(probe, 'listening');
const { port } = probe.address();
await once(probe.close(), 'close');
Object.assign(process.env, { HOSTNAME: '127.0.0.1', PORT: port });
await import('./server.js');
let reply;
while (!reply) reply = await fetch('http://127.0.0.1:' + port).catch(() => setTimeout(200));
console.log(await reply.text());
process.exit();
`;

/** The first code span that names the package after this word. */
function settingFor(word, clone) {
  const manual = readFileSync(join(clone, 'docs/operating/deployment.md'), 'utf8');
  return new RegExp(`${word}[^\`]*\`([^\`]*waystone[^\`]*)\``).exec(manual)[1];
}

function expectWorked(output) {
  assert(output.includes(JSON.stringify(WORKED)), output);
}

export function checkEsbuild(app, clone) {
  writeFileSync(join(app, 'main.js'), `${PROGRAM}work().then((done) => console.log(JSON.stringify(done)));`);
  for (const [format, file] of Object.entries({ esm: 'out/main.mjs', cjs: 'out/main.cjs' })) {
    const flags = ['--bundle', '--platform=node', `--format=${format}`, `--outfile=${file}`];
    run(app, join(clone, 'node_modules/.bin/esbuild'), ['main.js', ...flags, settingFor('esbuild', clone)]);
    expectWorked(run(app, process.execPath, [file], CONFINED));
  }
  console.log('esbuild: the bundle works, as a module and as CommonJS');
}

export function checkNext(app, clone) {
  const env = { ...CONFINED, NEXT_TELEMETRY_DISABLED: '1' };
  run(app, 'npm', ['install', ...NEXT]);
  const settings = ['Next.js', 'standalone'].map((use) => settingFor(use, clone));
  const config = `export default { output: 'standalone', ${settings.join(', ')} };`;
  writeFileSync(join(app, 'next.config.js'), config);
  mkdirSync(join(app, 'app'));
  writeFileSync(join(app, 'work.js'), PROGRAM);
  const route =
    "import { work } from '../work.js';\nexport const GET = async () => Response.json(await work());";
  writeFileSync(join(app, 'app/route.js'), route);
  run(app, join(app, 'node_modules/.bin/next'), ['build'], env);
  // Away from the installed package, the server has only the files that Next.js traced.
  const deployed = join(directory('next'), 'standalone');
  renameSync(join(app, '.next/standalone'), deployed);
  expectWorked(run(deployed, process.execPath, ['--input-type=module', '--eval', ASK_NEXT], env));
  console.log('Next.js: a standalone build works');
}
