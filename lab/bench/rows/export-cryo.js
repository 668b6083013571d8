// cryo and Waystone read the same blocks from one go-ethereum, each with its default settings. cryo trusts what it is
// told, and Waystone checks it against the headers. Then DuckDB compares every column that both wrote.
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { THIS_BUILD } from '../lib/builds.js';
import { busyChain } from '../lib/export-geth.js';
import { exported, measured, TRANSFER } from '../lib/export-runs.js';
import { figure, median } from '../lib/measure.js';

const { GETH, CRYO_PYTHON } = process.env;
const BLOCKS = 500;
const ROUNDS = 3;

/** Python's start is left out of cryo's time, since its own command would not pay for that. */
const CRYO = `import cryo, json, sys, time
began = time.perf_counter()
cryo.freeze(sys.argv[1], output_dir="out", verbose=False, **json.loads(sys.argv[2]))
print(time.perf_counter() - began)`;

export async function* run(scope) {
  if (!GETH || !CRYO_PYTHON)
    return yield {
      work: 'Beside cryo',
      notRun: 'set GETH to that program, and CRYO_PYTHON to a Python with cryo',
    };
  const { url, from, to, token } = await busyChain(scope, BLOCKS);
  const decoding = [['--event', TRANSFER], { event_signature: TRANSFER }];
  const work = [
    ['blocks', 'blocks', [], {}],
    ['transactions', 'transactions', [], {}],
    ['logs', 'logs', [], {}],
    [
      "one token's transfers, decoded",
      'logs',
      ['--address', token, ...decoding[0]],
      { contract: [token], ...decoding[1] },
    ],
    ['all transfers, decoded, among those of ERC-721', 'logs', ...decoding],
  ];

  for (const [name, table, flags, options] of work) {
    const cryoOptions = JSON.stringify({ rpc: url, blocks: [`${from}:${to + 1}`], ...options });
    const [ours, theirs] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      ours.push(
        await exported(scope, THIS_BUILD, `${from}..${to}`, [
          '--table',
          table,
          ...flags,
          '--headers',
          url,
          '--out',
          'out/',
        ]),
      );
      const cryo = await measured(scope, CRYO_PYTHON, ['-c', CRYO, table, cryoOptions]);
      theirs.push({ ...cryo, seconds: Number(cryo.stdout.trim().split('\n').at(-1)) });
    }
    const [ourSeconds, theirSeconds] = [ours, theirs].map((runs) =>
      median(runs.map(({ seconds }) => seconds)),
    );
    const { shared, differing, onlyTheirs, rows } = await compare(ours[0].cwd, theirs[0].cwd);
    const values =
      differing.length > 0
        ? `DIFFERENT in ${differing.join(', ')}`
        : `equal in all ${shared.length} shared columns, ${shared.filter((name) => name.startsWith('event__')).length} of them decoded`;
    yield {
      work: `Beside cryo, ${name}: ${to - from + 1} blocks and ${figure(rows)} rows; values ${values}`,
      ours: `${figure(ourSeconds)} s, ${figure(ours[0].peakMiB)} MiB`,
      beside: `cryo: ${figure(theirSeconds)} s, ${figure(theirs[0].peakMiB)} MiB; columns that only it has: ${onlyTheirs.join(', ') || 'none'}`,
      holds: rows > 0 && differing.length === 0,
    };
  }
}

/** Row by row, in the order of the files. A row that only one side has differs in every column. */
async function compare(...folders) {
  const instance = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  const duckdb = await instance.connect();
  const select = async (sql) => (await duckdb.runAndReadAll(sql)).getRows();
  const [ours, theirs] = folders.map((folder) => `read_parquet('${join(folder, 'out', '*.parquet')}')`);
  const namesIn = async (table) => (await select(`DESCRIBE FROM ${table}`)).map(([name]) => name);
  const ourNames = await namesIn(ours);
  const theirNames = await namesIn(theirs);
  const shared = theirNames.filter((name) => ourNames.includes(name));
  const counts = shared.map((name) => `count(*) FILTER (a."${name}" IS DISTINCT FROM b."${name}")`);
  const [[rows, ...differences]] = await select(
    `SELECT count(*), ${counts} FROM ${ours} a POSITIONAL JOIN ${theirs} b`,
  );
  instance.closeSync();
  return {
    rows: Number(rows),
    shared,
    onlyTheirs: theirNames.filter((name) => !shared.includes(name)),
    differing: shared.filter((_, at) => differences[at] > 0),
  };
}
