// A temporary folder, in which programs run as on a machine with no compiler.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';

const BUILD_TOOLS = ['cc', 'c++', 'gcc', 'g++', 'clang', 'clang++', 'make', 'python', 'python3'];
const STEP_TIMEOUT_MS = 600_000;

/** Variables for every program but npm, which alone may leave loopback. */
export const CONFINED = {
  NODE_OPTIONS: `--import=${new URL('../../test/support/loopback-only.js', import.meta.url)}`,
};

const scratch = mkdtempSync(join(tmpdir(), 'waystone-install-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

export function directory(name) {
  const path = join(scratch, name);
  mkdirSync(path);
  return path;
}

function withoutCompiler() {
  const bin = directory('bin');
  for (const tool of BUILD_TOOLS) writeFileSync(join(bin, tool), '#!/bin/sh\nexit 127\n', { mode: 0o755 });
  return {
    ...process.env,
    PATH: bin + delimiter + process.env.PATH,
    // Hides utp-native's prebuilt binary, as on a platform that has none.
    UTP_NATIVE_PREBUILD: bin,
    npm_config_audit: 'false',
    npm_config_engine_strict: 'true',
    npm_config_fund: 'false',
    npm_config_prefer_offline: 'true',
  };
}

const env = withoutCompiler();

/** Gives what the program printed, and throws unless it succeeds. */
export function run(cwd, program, args, extraEnv) {
  const options = { cwd, env: { ...env, ...extraEnv }, encoding: 'utf8', timeout: STEP_TIMEOUT_MS };
  const { status, stdout, stderr, error } = spawnSync(program, args, options);
  assert.equal(status, 0, `${program} failed in ${cwd}: ${error ?? ''}\n${stdout}${stderr}`);
  return stdout + stderr;
}
