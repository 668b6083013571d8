import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { DatabaseSync } from '@photostructure/sqlite';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey, createHistoryNode } from '../../src/api/history.ts';
import { generateChain, headersOf } from '../../src/api/testing.ts';
import { openDatabase } from '../../src/base/store/disk-database.ts';
import { runCli, spawnProgram, startCli } from '../support/cli.ts';
import { writeEra1 } from '../support/era1-writer.ts';
import { tempDir } from '../support/temp-dir.ts';
import { closedAtEnd, failure, LOCAL, recordsOf, released, releasedDirectory } from './support.ts';

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));
const [MAIN, PROGRAM] = [beside('../../dist/cli/main.js'), beside('program.js')];
const NETWORK = ['--chain', '1337', '--bootnodes', 'none'];
const RUN = ['portal', 'run', ...NETWORK, '--listen', '127.0.0.1:0', '--rpc', '127.0.0.1:0'];
const spec = { name: 'revisions', format: 1, network: 'test' };

const archived = await generateChain({ length: 240 });

async function importArgs(dataDir) {
  const path = join(tempDir(), 'blocks.era1');
  await writeEra1(path, archived);
  return ['history', 'import', path, '--chain', '1337', '--trust', '--data-dir', dataDir];
}

/** A node on the directory, and a peer that holds blocks which no archive has. */
async function nodeAndPeer(dataDir, length) {
  const blocks = await generateChain({ length, first: 10_000 });
  const options = { ...LOCAL, headers: headersOf(blocks), fillBytesPerSecond: 0 };
  const peer = await closedAtEnd(createHistoryNode(options));
  const wanted = blocks
    .filter(({ body }) => body.length > 10)
    .map(({ header, body }) => ({ ...header, body }));
  for (const { number, body } of wanted) await peer.overlay.store(contentKey('body', number), body);
  const node = await closedAtEnd(createHistoryNode({ ...options, dataDir, bootnodes: [peer.portal.enr] }));
  return { node, wanted };
}

/** Runs `waystone` through another program, such as a shell that sets a limit. */
function startThrough([command, ...prefix], args) {
  const child = spawn(command, [...prefix, process.execPath, MAIN, ...args]);
  const [stderr, closed] = [child.stderr.toArray(), once(child, 'close')];
  onTestFinished(() => child.kill('SIGKILL') && closed);
  const firstLine = once(createInterface({ input: child.stdout }), 'line').then(([line]) => line);
  const ended = closed.then(async ([code]) => ({ code, stderr: Buffer.concat(await stderr).toString() }));
  return { firstLine, ended };
}

test('during an import, the node beside it fetches and stores, and then has the imported content', async () => {
  const dataDir = tempDir();
  const { node, wanted } = await nodeAndPeer(dataDir, 120);
  const { exited } = spawnProgram(MAIN, await importArgs(dataDir));
  await expect.poll(() => node.overlay.storage.count, { interval: 2, timeout: 100_000 }).toBeGreaterThan(0);
  for (const { number, body } of wanted)
    expect(Buffer.from(await node.getBody(number)).equals(body)).toBe(true);
  expect((await exited).code).toBe(0);
  await expect.poll(() => node.overlay.storage.count).toBe(2 * archived.length + wanted.length);
});

test('whenever Ctrl-Z suspends a command, it holds no lock on the store or on its log', async () => {
  const dataDir = tempDir();
  const database = await closedAtEnd(openDatabase(dataDir, spec));
  const { child } = spawnProgram(PROGRAM, [dataDir, 'busy', 'test']);
  const raw = new DatabaseSync(join(dataDir, 'revisions.sqlite'));
  onTestFinished(() => raw.close());
  const stateOf = () => spawnSync('ps', ['-o', 'state=', '-p', child.pid]).stdout.toString();
  for (let round = 0; round < 20; round++) {
    const count = database.table('t').count();
    await expect.poll(() => database.table('t').count(), { interval: 2 }).toBeGreaterThan(count);
    await sleep(round);
    child.kill('SIGTSTP');
    await expect.poll(stateOf, { interval: 2 }).toMatch(/^T/);
    expect(raw.prepare('PRAGMA wal_checkpoint(TRUNCATE)').get().busy).toBe(0);
    child.kill('SIGCONT');
  }
});

test('a node moves to the file that a command has rebuilt, and sees what it wrote there', async () => {
  const dataDir = tempDir();
  const database = await closedAtEnd(openDatabase(dataDir, spec));
  await database.write(() => database.table('kept').put(Buffer.of(1), Buffer.of(2)));
  const raw = new DatabaseSync(join(dataDir, 'revisions.sqlite'));
  raw.exec('DROP INDEX witness');
  raw.close();
  expect(await spawnProgram(PROGRAM, [dataDir, 'counting', 'test', '3']).exited).toMatchObject({ code: 0 });
  await expect.poll(() => Number(database.table('counter').get(Buffer.of(1)))).toBe(3);
  await database.write(() => database.table('kept').put(Buffer.of(3), Buffer.of(4)));
  expect(database.table('kept').count()).toBe(2);
});

test('a writer that is frozen in the middle of a commit holds up no fetch', async () => {
  const dataDir = tempDir();
  const { node, wanted } = await nodeAndPeer(dataDir, 4);
  const [{ number, body }] = wanted;
  const stuck = new DatabaseSync(join(dataDir, 'content-5000.sqlite'));
  stuck.exec('BEGIN IMMEDIATE');
  expect(Buffer.from(await node.getBody(number)).equals(body)).toBe(true);
  const store = () => node.overlay.store(contentKey('body', number), body);
  await expect(store()).rejects.toEqual(failure('storage', /another process .* may be suspended/));
  stuck.close();
  expect(await store()).toBe(true);
});

test('processes lose none of each other’s writes', async () => {
  const dataDir = tempDir();
  const programs = Promise.all(
    [1, 2].map(() => spawnProgram(PROGRAM, [dataDir, 'counting', 'test', '150']).exited),
  );
  expect(await programs).toMatchObject([{ code: 0 }, { code: 0 }]);
  const database = await closedAtEnd(openDatabase(dataDir, spec));
  expect(Number(database.table('counter').get(Buffer.of(1)))).toBe(300);
});

test('a killed node leaves its directory free for commands and for the next node', async () => {
  const dataDir = tempDir();
  await (await startCli([...RUN, '--data-dir', dataDir])).stop('SIGKILL');
  expect(await runCli(await importArgs(dataDir))).toMatchObject({ code: 0 });
  const node = await closedAtEnd(createHistoryNode({ ...LOCAL, dataDir }));
  expect(node.overlay.storage.count).toBe(2 * archived.length);
});

test('two containers share a volume, both as process 1: an import works, and a second node is refused', async ({
  skip,
}) => {
  const container = ['unshare', '--map-root-user', '--pid', '--fork', '--kill-child', '--mount-proc'];
  if (spawnSync(container[0], [...container.slice(1), 'true']).status !== 0)
    skip('no process namespaces here');
  const dataDir = tempDir();
  const run = [...RUN, '--data-dir', dataDir, '--json'];
  const { rpc } = JSON.parse(await startThrough(container, run).firstLine);
  expect(await startThrough(container, await importArgs(dataDir)).ended).toMatchObject({ code: 0 });
  const status = await (await fetch(`${rpc}/status`)).json();
  expect(status.storage.items).toBe(2 * archived.length);
  expect(await startThrough(container, run).ended).toEqual({
    code: 2,
    stderr: expect.stringContaining(`already running on ${dataDir} (process 1)`),
  });
});

test.each(['-v 4000000', '-n 32'])(
  'under ulimit %s, an import works, or one sentence says why not',
  async (limit) => {
    const shell = ['sh', '-c', `ulimit ${limit} && exec "$@"`, 'sh'];
    const { code, stderr } = await startThrough(shell, await importArgs(tempDir())).ended;
    if (code === 0) return;
    expect([code, stderr]).toEqual([
      8,
      expect.stringMatching(`^waystone: .*ulimit ${limit.slice(0, 2)}.*\n$`),
    ]);
  },
);

test('process.exit in the middle of a checkpoint is a clean exit', async () => {
  expect(await spawnProgram(PROGRAM, [tempDir(), 'exiting', 'test']).exited).toMatchObject({
    code: 0,
    stderr: '',
  });
});

/** Kills an opening before its first step, then before its second, and so on. Returns how many there were. */
async function killAtEveryStep(prepare, { name, network, records }) {
  for (let step = 1; ; step++) {
    const dataDir = await prepare();
    const { code } = await spawnProgram(PROGRAM, [dataDir, 'dying', network, String(step)]).exited;
    const database = await closedAtEnd(openDatabase(dataDir, { name, network, format: 1 }));
    expect(recordsOf(database, Object.keys(records))).toEqual(records);
    if (code !== null) return code === 0 && step - 1;
  }
}

test('the conversion of a released store survives a kill at every step', async () => {
  const store = released.stores.find(({ name }) => name === 'revisions');
  expect(await killAtEveryStep(() => releasedDirectory('client'), store)).toBeGreaterThan(5);
});

test('a rebuild survives a kill at every step', async () => {
  let records;
  async function prepare() {
    const dataDir = tempDir();
    const database = await openDatabase(dataDir, spec);
    await database.write(() => database.table('kept').put(Buffer.of(1), Buffer.of(2)));
    await database.write(() => database.table('lost').put(Buffer.of(1), Buffer.alloc(20_000)));
    records = recordsOf(database, ['kept']);
    await database.close();
    const path = join(dataDir, 'revisions.sqlite');
    truncateSync(path, statSync(path).size - 4096);
    return dataDir;
  }
  await prepare();
  expect(await killAtEveryStep(prepare, { ...spec, records })).toBeGreaterThan(3);
});
