import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { asyncBufferFromFile, parquetReadObjects } from 'hyparquet';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { startMirrorServer, writeEreFolder } from '../../src/api/testing.ts';
import { toHex } from '../../src/base/bytes.ts';
import { PartialFile } from '../../src/history/export/partial-file.ts';
import { runCli } from '../support/cli.ts';
import { describeIfPresent } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { springOf2024, TRANSFER, WETH } from './export-fixtures.ts';

const PYTHON = process.env.DASK_PYTHON ?? 'python3';
const hasDask =
  spawnSync(PYTHON, ['-c', 'from importlib.util import find_spec; exit(not find_spec("distributed"))'])
    .status === 0;

/** Dask learns its own address by connecting a socket to a public one. This refuses that, and it does without. */
const LOOPBACK_ONLY = `import sys
def check(event, args):
    if event in ("socket.connect", "socket.sendto") and args[1][0] != "127.0.0.1":
        raise OSError("not on loopback")
sys.addaudithook(check)
`;

const blocks = await springOf2024();
/** Eight blocks a day, and ten days of February before them. */
const MARCH = Array.from({ length: 31 * 8 }, (_, at) => 80 + at);

async function sourceFlags() {
  const folder = tempDir();
  await writeEreFolder(folder, blocks);
  const mirror = await startMirrorServer(folder);
  onTestFinished(() => mirror.close());
  const { number, hash } = blocks.at(-1).header;
  return [
    '--chain=1337',
    '--bootnodes=none',
    `--mirror=${mirror.url}`,
    `--checkpoint=${number}:${toHex(hash)}`,
  ];
}

async function blockNumbersIn(folder) {
  const files = await Promise.all(readdirSync(folder).map((name) => asyncBufferFromFile(join(folder, name))));
  const rows = await Promise.all(
    files.map((file) => parquetReadObjects({ file, columns: ['block_number'] })),
  );
  return rows.flat().map((row) => row.block_number);
}

test("the pods of the Kubernetes job write March's transfers, and the last says that they link", async () => {
  const { spec } = parse(readFileSync('deploy/export-job.yaml', 'utf8'));
  const [{ command, args, env }] = spec.template.spec.containers;
  const [sources, out] = [await sourceFlags(), tempDir()];
  const said = [];
  for (let index = 0; index < spec.completions; index++) {
    const own = args.map((arg) =>
      arg.replace(`$(${env[0].name})`, index).replace('=/out', `=${out}`).replace('=/data', `=${tempDir()}`),
    );
    const { code, stdout, stderr } = await runCli([
      ...command.slice(1),
      ...own,
      ...sources,
      '--chunk-size=20',
    ]);
    expect(code, stderr).toBe(0);
    said.push(stdout.includes('one linked chain'));
  }
  expect(said.indexOf(true)).toBe(spec.completions - 1);
  expect(await blockNumbersIn(join(out, 'weth'))).toEqual(MARCH);
});

describeIfPresent(hasDask, "Dask's `distributed`, in python3 or DASK_PYTHON", 'the recipe for Dask', () => {
  test('finishes the folder when one of two workers is killed in the middle of a shard', async () => {
    const [home, out] = [tempDir(), tempDir()];
    const [bin, starts, schedulerFile] = ['bin', 'starts', 'scheduler.json'].map((name) => join(home, name));
    mkdirSync(bin);
    writeFileSync(join(bin, 'sitecustomize.py'), LOOPBACK_ONLY);
    const shim = `#!/bin/sh\necho "$PPID $*" >> ${starts}\nexec ${process.execPath} ${resolve('dist/cli/main.js')} "$@" --data-dir ${home}/$PPID\n`;
    writeFileSync(join(bin, 'waystone'), shim, { mode: 0o755 });
    const env = {
      ...process.env,
      PATH: `${bin}:${process.env.PATH}`,
      PYTHONPATH: bin,
      HOME: home,
      TMPDIR: home,
    };

    /** In a process group of its own, so that a kill takes its children too, as the loss of a machine does. */
    function python(args, stdio = 'ignore') {
      const child = spawn(PYTHON, args, { env, stdio, detached: true });
      const kill = () => child.exitCode === null && !child.signalCode && process.kill(-child.pid, 'SIGKILL');
      onTestFinished(() => void kill());
      return Object.assign(child, { killGroup: kill });
    }
    const local = ['--host', '127.0.0.1', '--no-dashboard', '--dashboard-address', '127.0.0.1:0'];
    const dask = (...args) => python(['-m', 'dask', ...args, ...local, '--scheduler-file', schedulerFile]);
    dask('scheduler', '--port', '0');
    const workers = [0, 1].map(() => dask('worker', '--nthreads', '1', '--no-nanny'));
    const patiently = { timeout: 400_000 };
    await expect
      .poll(() => existsSync(schedulerFile) && readFileSync(schedulerFile, 'utf8'), patiently)
      .toMatch(/}\s*$/);

    // While the test holds the second chunk of shard 0, that shard cannot end.
    const held = await PartialFile.open(join(out, 'unused'), join(out, '.logs__00000100.partial'));
    const { address } = JSON.parse(readFileSync(schedulerFile, 'utf8'));
    const flags = [
      '--address',
      WETH,
      '--event',
      TRANSFER,
      '--out',
      `${out}/`,
      '--chunk-size=20',
      ...(await sourceFlags()),
    ];
    const recipe = python(
      ['examples/export-dask.py', address, '4', '2024-03-01..2024-03-31', ...flags],
      'pipe',
    );
    const ended = Promise.all([text(recipe.stdout), text(recipe.stderr), once(recipe, 'exit')]);
    await expect.poll(() => readdirSync(out), patiently).toContain('logs__00000080_to_00000099.parquet');

    const startersOfShard0 = () =>
      readFileSync(starts, 'utf8')
        .match(/^\d+(?=.*--shard 0\/4)/gm)
        .map(Number);
    const victim = workers.find(({ pid }) => pid === startersOfShard0()[0]);
    victim.killGroup();
    await held.close();

    const [stdout, stderr, [status]] = await ended;
    expect(status, stderr).toBe(0);
    expect(stdout).toContain(
      'one linked chain, with no gap or repeat: blocks 80 to 327, 248 rows in 13 files',
    );
    expect(startersOfShard0()).toEqual([victim.pid, workers.find((worker) => worker !== victim).pid]);
    expect(await blockNumbersIn(out)).toEqual(MARCH);
  }, 900_000);
});
