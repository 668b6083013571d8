import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { tempDir } from '../support/temp-dir.ts';

const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const pathOf = (program) => execFileSync('bash', ['-c', `type -P ${program}`], { encoding: 'utf8' }).trim();

/** None of these can open a connection. */
const PLAIN_TOOLS = ['cat', 'cp', 'grep', 'head', 'mkdir', 'tail', 'tee', 'wc'];
/** What would get round the programs on the example's path. */
const ESCAPES = /\/s?bin\/|\/dev\/(tcp|udp)|\b(PATH|NODE_OPTIONS)=|child_process|worker_threads/;

/** The only programs that an example can start, as shell scripts. */
function programsFor({ ports }) {
  const scripts = Object.keys(JSON.parse(readFileSync(inProject('package.json'), 'utf8')).scripts);
  const redirects = Object.entries(ports).map(([named, port]) => `--connect-to :${named}:127.0.0.1:${port}`);
  return {
    ...Object.fromEntries(PLAIN_TOOLS.map((tool) => [tool, `exec "${pathOf(tool)}" "$@"`])),
    node: `exec "${process.execPath}" --import "${inProject('test/docs/confine.js')}" "$@"`,
    waystone: `exec node "${inProject('dist/cli/main.js')}" "$@"`,
    npx: '[ "$1" = waystone ] && exec "$@"',
    // Installs are left to scripts/check-install.js, and the project's own scripts need only exist.
    npm: `[ "$1" = run ] && shift; [ "$1" = -s ] && shift
      case $1 in ci|install|link|pack|${scripts.join('|')}) ;; *) echo "no npm script $1" >&2; exit 1;; esac`,
    curl: `named=
      for arg; do case $arg in ${Object.keys(ports)
        .flatMap((port) => [`http://127.0.0.1:${port}`, `http://127.0.0.1:${port}/*`])
        .join('|')}) named=yes;; *://*) named=; break;; esac; done
      [ "$named" ] || { echo "curl was not pointed at the example's network" >&2; exit 70; }
      exec "${pathOf('curl')}" -q --fail ${redirects.join(' ')} --connect-to ::127.0.0.1:${Object.values(ports)[0]} "$@"`,
  };
}

/** Runs a `js` or `sh` block in a directory of its own, where it can reach the stage and nothing else. */
export async function runExample({ language, code }, stage) {
  if (ESCAPES.test(code))
    throw new Error(`an example cannot be confined if it uses ${code.match(ESCAPES)[0]}`);
  const [bin, home] = [tempDir(), tempDir()];
  for (const [name, body] of Object.entries(programsFor(stage))) {
    writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }
  mkdirSync(join(home, 'node_modules'));
  symlinkSync(inProject(''), join(home, 'node_modules/waystone'));
  for (const path of ['node_modules/viem', 'node_modules/ethers', 'examples'])
    symlinkSync(inProject(path), join(home, path));
  await stage.furnish(home);

  // Port 8545 is the execution client's where it is given for headers, and a running node's elsewhere.
  const pointed = code.replaceAll(
    /(headers\W{1,4})http:\/\/(127\.0\.0\.1|localhost):8545/gi,
    `$1${stage.env.EXECUTION_CLIENT_URL}`,
  );
  if (language === 'js') writeFileSync(join(home, 'example.mjs'), pointed);
  const script = language === 'js' ? 'node example.mjs' : pointed;
  const shell = spawn(pathOf('bash'), ['-e', '-o', 'pipefail', '-c', script], {
    cwd: home,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    env: {
      ...stage.env,
      PATH: bin,
      HOME: home,
      EXAMPLE_STAGE: JSON.stringify({
        bootnodes: stage.bootnodes,
        anchors: stage.anchors,
        mirrors: stage.mirrors,
        ports: stage.ports,
      }),
    },
  });
  let hasEnded = false;
  onTestFinished(() => void (hasEnded || process.kill(-shell.pid, 'SIGKILL')));
  const [stdout, stderr, [status]] = await Promise.all([
    text(shell.stdout),
    text(shell.stderr),
    once(shell, 'exit'),
  ]);
  hasEnded = true;
  return { status, stdout, stderr };
}
