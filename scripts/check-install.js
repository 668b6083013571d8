// Installs the last commit as a user would, from a tarball and from a git URL, with no compiler and with
// --engine-strict, and uses it: as a command, as a library, bundled, and as the container file lays it out.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { checkEsbuild, checkNext } from '../lab/install/bundlers.js';
import { checkContainerfile } from '../lab/install/container.js';
import { CONFINED, directory, run } from '../lab/install/scratch.js';

/** inline-libp2p.js copies these into the package. */
const INLINED = /^(libp2p|@libp2p\/(noise|tcp|yamux))$/;

const PORTAL_ONLY =
  /\/dist\/(discv5|utp|portal|history)\/|\/node_modules\/(hysnappy|tiny-secp256k1|hash-wasm|crc-32)\//;
const RELAY_ONLY = /\/dist\/relay\/|\/node_modules\/(@?libp2p|@multiformats|protons-runtime)\//;
/** What importing each entry point must load, and must not. */
const ENTRY_POINTS = {
  portal: { loads: PORTAL_ONLY, avoids: RELAY_ONLY },
  history: { loads: PORTAL_ONLY, avoids: RELAY_ONLY },
  relay: { loads: RELAY_ONLY, avoids: PORTAL_ONLY },
  testing: { loads: /\/dist\/testing\// },
};

/** Imports one module, and fails if that leaves a handle, a timer or a listener. Lists every file loaded. */
const IMPORTER = `
import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { createRequire, register } from 'node:module';
// Node opens the standard streams when this is first imported.
import process from 'node:process';
import { setTimeout } from 'node:timers/promises';
const [specifier, list] = process.argv.slice(1);
const hook = \`import { appendFileSync } from 'node:fs';
  export const load = (url, context, next) => (appendFileSync(\${JSON.stringify(list)}, url + '\\\\n'), next(url, context));\`;
register('data:text/javascript,' + encodeURIComponent(hook));
async function state() {
  await setTimeout(100);
  return [process.getActiveResourcesInfo(), process.eventNames().map((name) => [name, process.listenerCount(name)])];
}
const before = await state();
await import(specifier);
assert.deepEqual(await state(), before);
appendFileSync(list, Object.keys(createRequire(import.meta.url).cache).join('\\n'));
`;

/** Each expected error shows that an entry point's types are real, and not `any`. */
const CONSUMER = `
import { createHistoryNode } from 'waystone/history';
import { createPortalNode } from 'waystone/portal';
import { createRelayNode } from 'waystone/relay';
import { createRelayTestNetwork } from 'waystone/testing';

export const body: Uint8Array = await (await createHistoryNode({ bootnodes: [] })).getBody(1);
export const enr: string = (await createPortalNode({ bootnodes: [] })).enr;
export const relayId: string = (await createRelayNode({ context: '', registry: '' })).relayId;
export const context: string = (await createRelayTestNetwork({ size: 1 })).context;
// @ts-expect-error
createHistoryNode({ headers: 1 });
// @ts-expect-error
createPortalNode({ listen: 1 });
// @ts-expect-error
createRelayNode({});
// @ts-expect-error
createRelayTestNetwork({ size: '1' });
`;

const root = fileURLToPath(new URL('..', import.meta.url));
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

function checkDependencies(clone) {
  const sources = readdirSync(join(clone, 'src'), { recursive: true }).filter((name) => name.endsWith('.ts'));
  const imported = sources
    .flatMap((name) => [
      ...readFileSync(join(clone, 'src', name), 'utf8').matchAll(
        /(?:\bfrom |\bimport ?\(?|\.url\)\()'((?:@[\w-]+\/)?\w[\w.:-]*)[\w./-]*'/g,
      ),
    ])
    .map(([, name]) => name)
    .filter((name) => !name.startsWith('node:'));
  const { dependencies, optionalDependencies } = readJson(clone, 'package.json');
  assert.deepEqual(
    new Set(imported.filter((name) => !INLINED.test(name))),
    new Set(Object.keys({ ...dependencies, ...optionalDependencies })),
  );

  const locked = Object.values(readJson(clone, 'package-lock.json').packages);
  const addresses = locked.map(({ resolved }) => resolved).filter((address) => address?.includes('://'));
  assert.deepEqual(addresses, [], 'the lockfile must name no registry');
}

function pack(clone) {
  run(clone, 'npm', ['ci']);
  assert(!existsSync(join(clone, 'node_modules/utp-native')), 'utp-native was to fail its build');
  rmSync(join(clone, 'dist'), { recursive: true });
  const destination = directory('packed');
  run(clone, 'npm', ['pack', '--pack-destination', destination]);
  return join(destination, readdirSync(destination)[0]);
}

function checkImports(app) {
  const home = join(app, 'home');
  mkdirSync(home);
  for (const [name, { loads, avoids }] of Object.entries(ENTRY_POINTS)) {
    const list = join(app, `${name}.loaded`);
    const args = ['--input-type=module', '--eval', IMPORTER, `waystone/${name}`, list];
    const output = run(home, process.execPath, args, { HOME: home, TMPDIR: home, XDG_DATA_HOME: home });
    assert.equal(output, '', `importing waystone/${name} printed something`);
    assert.deepEqual(readdirSync(home), [], `importing waystone/${name} wrote a file`);
    const loaded = readFileSync(list, 'utf8').split('\n');
    assert.match(loaded.join('\n'), loads);
    const foreign = loaded.filter((path) => avoids?.test(path));
    assert.deepEqual(foreign, [], `waystone/${name} loads the other network's code`);
  }
}

function checkTypes(app, clone) {
  const typeRoots = [join(clone, 'node_modules/@types')];
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
    typeRoots,
  };
  writeFileSync(join(app, 'consumer.ts'), CONSUMER);
  writeFileSync(join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['consumer.ts'] }));
  run(app, join(clone, 'node_modules/.bin/tsc'), []);
  // Next.js would take these for a TypeScript project, and install a compiler.
  for (const file of ['consumer.ts', 'tsconfig.json']) rmSync(join(app, file));
}

function checkInstall(name, source, clone) {
  const app = directory(name);
  writeFileSync(join(app, 'package.json'), '{ "private": true, "type": "module" }');
  run(app, 'npm', ['install', source]);
  for (const shipped of readJson(clone, 'package.json').files) {
    assert(existsSync(join(app, 'node_modules/waystone', shipped)), `${shipped} is not in the package`);
  }
  assert.match(run(app, join(app, 'node_modules/.bin/waystone'), ['demo'], CONFINED), /Every step held/);
  run(app, 'npm', ['ls', '--all']);
  checkImports(app);
  checkTypes(app, clone);
  console.log(`${name}: installs with no compiler, runs the demo, and imports with its types`);
  return app;
}

const clone = directory('clone');
run(root, 'git', ['clone', '--quiet', root, clone]);
checkDependencies(clone);
checkContainerfile(clone);
const app = checkInstall('tarball', pack(clone), clone);
checkEsbuild(app, clone);
checkNext(app, clone);
checkInstall('git', `git+${pathToFileURL(clone)}`, clone);
