import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdtemp, rm, symlink } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** Starts a program that lives as long as `scope`, and waits for its output to match `ready`. */
async function start(scope, [command, ...args], ready, options) {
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
  return { match, output: () => output, hasEnded: () => child.exitCode !== null };
}

async function scratchDir(scope) {
  const dir = await mkdtemp(join(tmpdir(), 'waystone-applications-'));
  scope.defer(() => rm(dir, { recursive: true, force: true }));
  return dir;
}

/** Foundry's execution client. A block is final once eight more follow it. */
export async function startAnvil(scope) {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const anvil = createRequire(import.meta.url).resolve(`@foundry-rs/anvil-${platform}/bin/anvil`);
  const flags = ['--port', '0', '--slots-in-an-epoch', '4', '--cache-path', await scratchDir(scope)];
  const { match } = await start(scope, [anvil, ...flags], /Listening on (\S+)\n/);
  return `http://${match[1]}`;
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
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  await once(listener.close(), 'close');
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
    env: { PATH: process.env.PATH, HOME: root, PONDER_TELEMETRY_DISABLED: 'true', NO_COLOR: '1', ...env },
  });
  return { ...program, url: `http://127.0.0.1:${port}` };
}
