import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdtemp, rm, symlink } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** A Python that has web3.py. */
export const { WEB3_PYTHON } = process.env;

/** No settings of the user's, no telemetry, and for Node no way past loopback. */
const bareEnv = (home, env) => ({
  PATH: process.env.PATH,
  HOME: home,
  NODE_OPTIONS: `--import=${new URL('../../../test/support/loopback-only.js', import.meta.url)}`,
  CI: 'true',
  NO_COLOR: '1',
  PONDER_TELEMETRY_DISABLED: 'true',
  ...env,
});

/** Starts a program that lives as long as `scope`, and waits for its output to match `ready`. */
export async function start(scope, [command, ...args], ready, options) {
  const child = spawn(command, args, options);
  const exited = once(child, 'close');
  scope.defer(() => {
    child.kill('SIGKILL');
    return exited;
  });
  let output = '';
  const match = await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (text) => {
        output += text;
        const found = ready.exec(output);
        if (found) resolve(found);
      });
    }
    exited.then(() => reject(new Error(`${command} ended:\n${output}`)), reject);
  });
  return { match, child, exited, output: () => output, hasEnded: () => child.exitCode !== null };
}

export async function scratchDir(scope) {
  const dir = await mkdtemp(join(tmpdir(), 'waystone-applications-'));
  scope.defer(() => rm(dir, { recursive: true, force: true }));
  return dir;
}

export async function freePort() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  await once(listener.close(), 'close');
  return port;
}

function foundry(program) {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  return createRequire(import.meta.url).resolve(`@foundry-rs/${program}-${platform}/bin/${program}`);
}

/** Foundry's execution client. A block is final once eight more follow it. */
export async function startAnvil(scope, more = []) {
  const home = await scratchDir(scope);
  const flags = ['--port', '0', '--slots-in-an-epoch', '4', '--cache-path', home, ...more];
  const { match } = await start(scope, [foundry('anvil'), ...flags], /Listening on (\S+)\n/, {
    env: bareEnv(home),
  });
  return `http://${match[1]}`;
}

/** Runs a program to its end, in a copy of projects/, and gives the JSON on its last line. */
async function run(scope, [command, ...args], env) {
  const root = await scratchDir(scope);
  await cp(here('projects'), root, { recursive: true });
  await symlink(here('node_modules'), join(root, 'node_modules'));
  const options = { cwd: root, env: bareEnv(root, env), maxBuffer: 2 ** 26, timeout: 200_000 };
  const { stdout } = await promisify(execFile)(command, args, options);
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

export const runCast = (scope, args) => run(scope, [foundry('cast'), ...args]);
export const runSubsquid = (scope, env) => run(scope, [process.execPath, 'subsquid.cjs'], env);
export const runWeb3 = (scope, env) => run(scope, [WEB3_PYTHON, 'read_and_send.py'], env);

export function runHardhat(scope, env) {
  const hardhat = [process.execPath, here('node_modules/hardhat/internal/cli/bootstrap.js')];
  return run(scope, [...hardhat, 'run', '--no-compile', '--network', 'gateway', 'hardhat-script.cjs'], env);
}

/** Runs `waystone portal run`, and gives its ready line. */
export async function startWaystone(scope, flags) {
  const command = [process.execPath, here('../../../dist/cli/main.js'), 'portal', 'run', '--json', ...flags];
  const ports = ['--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0', '--data-dir', await scratchDir(scope)];
  const { match, output } = await start(scope, [...command, ...ports], /^(\{"event":"ready".*)\n/m);
  return { ...JSON.parse(match[1]), output };
}

/** Runs Ponder on a copy of the project in indexer/, since it writes beside its sources. */
export async function startPonder(scope, env) {
  const root = await scratchDir(scope);
  await cp(here('indexer'), root, { recursive: true });
  await cp(here('package.json'), join(root, 'package.json'));
  await symlink(here('node_modules'), join(root, 'node_modules'));
  const port = await freePort();
  const ponder = [process.execPath, here('node_modules/ponder/dist/esm/bin/ponder.js'), 'start'];
  const flags = [
    '--schema',
    'ticks',
    '--hostname',
    '127.0.0.1',
    '--port',
    String(port),
    '--log-level',
    'debug',
  ];
  const program = await start(scope, [...ponder, ...flags], /Created HTTP server/, {
    cwd: root,
    env: bareEnv(root, env),
  });
  return { ...program, url: `http://127.0.0.1:${port}` };
}
