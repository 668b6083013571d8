import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { describeIfPresent } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';

const FIXED_PORT = /\b42[1-3][1-3]\b/g;
const hasTools = spawnSync('bash', ['-c', 'type openssl curl']).status === 0;

async function withFreePorts(page) {
  const servers = new Map(
    [...new Set(page.match(FIXED_PORT))].map((port) => [port, createServer().listen(0, '127.0.0.1')]),
  );
  await Promise.all([...servers.values()].map((server) => once(server, 'listening')));
  const changed = page.replace(FIXED_PORT, (port) => servers.get(port).address().port);
  await Promise.all([...servers.values()].map((server) => once(server.close(), 'close')));
  return changed;
}

const blocksOf = (page, language) =>
  [...page.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\`$`, 'gms'))].map(([, body]) => body).join('');

/** Runs a script in an empty directory, with `waystone` on its path, and stops at the first failure. */
async function runScript(script) {
  const bin = tempDir();
  const main = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
  writeFileSync(join(bin, 'waystone'), `#!/bin/sh\nexec "${process.execPath}" "${main}" "$@"\n`, {
    mode: 0o755,
  });
  const env = { PATH: bin + delimiter + process.env.PATH };
  const shell = spawn('bash', ['-e', '-o', 'pipefail', '-c', script], {
    cwd: tempDir(),
    env,
    detached: true,
  });
  let hasSucceeded = false;
  // A script that stops early leaves its relays running, in the shell's process group.
  onTestFinished(() => void (hasSucceeded || spawnSync('bash', ['-c', `kill -KILL -- -${shell.pid}`])));
  const [stdout, stderr, [code]] = await Promise.all([
    text(shell.stdout),
    text(shell.stderr),
    once(shell, 'exit'),
  ]);
  hasSucceeded = code === 0;
  return { code, stdout, stderr };
}

describeIfPresent(hasTools, 'bash, openssl and curl', 'the relay tutorial', () => {
  test('runs word for word over real TLS, and prints what it says', async () => {
    const page = await withFreePorts(
      readFileSync(new URL('../../docs/relay/running.md', import.meta.url), 'utf8'),
    );
    const { code, stdout, stderr } = await runScript(blocksOf(page, 'sh'));
    expect(code, stdout + stderr).toBe(0);
    const [published, resolved] = stdout.split(/^replicas +[12]\n/m);
    expect(published).toMatch(new RegExp(`^${blocksOf(page, 'text').replaceAll('…', '\\S+')}$`));
    expect(resolved).toBe(published);
  });
});
