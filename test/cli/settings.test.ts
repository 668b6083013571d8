import { truncateSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parseDuration } from '../../src/base/quantities.ts';
import { GENERAL, HISTORY, PORTAL, RELAY, SETTINGS } from '../../src/cli/settings/catalog.ts';
import { required } from '../../src/cli/settings/definition.ts';
import { loadSettings } from '../../src/cli/settings/load.ts';
import { failure } from '../relay/fixtures.ts';
import { tempDir } from '../support/temp-dir.ts';
import { saved, savedOnWindows, waystone } from './in-process.ts';

const portal = (flags, env = {}) => loadSettings({ ...GENERAL, ...PORTAL, ...HISTORY }, flags, env);

test('a flag wins over a variable, a variable over the file, and the file over the default', async () => {
  const config = saved('[portal]\nstorage = "1GB"\nchain = 5\nrpc = "localhost:1"\n[relay]\nstorage = 7');
  const env = {
    WAYSTONE_CONFIG: config,
    WAYSTONE_PORTAL_STORAGE: '2GB',
    WAYSTONE_PORTAL_CHAIN: 'Hoodi\r',
    WAYSTONE_PORTAL_RPC: '',
  };
  expect(await portal({ storage: '3 GiB' }, env)).toEqual({
    storage: 3 * 2 ** 30,
    chain: { id: 560048, name: 'hoodi' },
    rpc: '127.0.0.1:1',
    listen: '0.0.0.0:9009',
    nat: 'none',
    fillRate: 250_000,
    logLevel: 'info',
  });
  expect((await loadSettings(RELAY, {}, env)).storage).toBe(7);
});

test("a file saved on Windows works, and its paths are relative to it, unlike a flag's", async () => {
  const config = savedOnWindows(
    'registry = "r.json"\ntimeout = "1m 30s"\n[portal]\ndata-dir = "~/x"\nbootnodes = []',
  );
  expect(await portal({ config })).toMatchObject({
    registry: join(dirname(config), 'r.json'),
    timeout: 90_000,
    dataDir: join(homedir(), 'x'),
    bootnodes: [],
  });
  expect((await portal({ config, registry: 'r.json' })).registry).toBe('r.json');
  expect((await portal({ config: saved('registry = "http://127.0.0.1:1"') })).registry).toBe(
    'http://127.0.0.1:1',
  );
});

test("a list is an array, a repeated flag or commas, and a key in a variable wins over the file's", async () => {
  const announce = ['/ip4/127.0.0.1/tcp/1', '/ip4/127.0.0.1/tcp/2'];
  const config = saved(`[relay]\nannounce = ${JSON.stringify(announce)}\nwallet = "w.json"`);
  expect(await loadSettings(RELAY, { config }, {})).toMatchObject({ announce, wallet: expect.any(String) });
  expect(await loadSettings(RELAY, { announce }, {})).toMatchObject({ announce });
  expect(await loadSettings(RELAY, {}, { WAYSTONE_RELAY_ANNOUNCE: announce.join(', ') })).toMatchObject({
    announce,
  });
  expect(await loadSettings(RELAY, { config }, { WAYSTONE_RELAY_WIF: 'key' })).not.toHaveProperty('wallet');
});

test.each([
  ['[portal]\nstorage = "lots"', /^portal.storage in .*file: "lots" is not a size/],
  ['[portal]\ndata_dir = "x"', /portal.data_dir in .*did you mean portal.data-dir\?/],
  ['[relay]\nlistn = "x"', /did you mean relay.listen\?/],
  ['storage = "2GB"', /did you mean portal.storage or relay.storage\?/],
  ['[relay]\ncontext = "x"', /put context at the top/],
  ['[portal]\nheaders = true', /expected <url> in quotes/],
  ['[portal]\nstorage = 2GB', /line 2: .*text needs straight quotes/],
  ['[portal]\ndata-dir = "C:\\Users\\me"', /line 2: a backslash .* single quotes/],
  ['[portal]\ndata-dir = "C:\\temp\\new"', /portal.data-dir in .*a backslash/],
  ['timeout =\u00a0"1s"', /line 1: .*no-break/],
  ['# Settings\rtimeout = "1s"\r', /line 1: .*carriage return alone/],
  ['```toml\ntimeout = "1s"\n```', /line 1: remove the ``` lines/],
  ['timeout = 30', /"30" is not a duration/],
  ['timeout = "99d"', /between 1ms and 24d/],
  [Buffer.from('\ufefftimeout = "1s"', 'utf16le'), /--config: .* save it as UTF-8/],
])('the file %j is refused with its cause', async (text, reason) => {
  await expect(portal({ config: saved(text) })).rejects.toEqual(failure('misuse', reason));
});

test.each([
  [{ bootnodes: 'enr:AAAA' }, {}, /^--bootnodes: invalid ENR/],
  [{ dataDir: '' }, {}, /^--data-dir: expected <dir>/],
  [{}, { WAYSTONE_LOG_LEVEL: 'loud' }, /^WAYSTONE_LOG_LEVEL: "loud" is not one of debug/],
  [{}, { WAYSTONE_CHAIN: '1' }, /^WAYSTONE_CHAIN: .*did you mean WAYSTONE_PORTAL_CHAIN\?/],
  [{}, { WAYSTONE_CONFIG: 'absent.toml' }, /WAYSTONE_CONFIG: there is no such file/],
])('%j with %j is refused by name', async (flags, env, reason) => {
  await expect(portal(flags, env)).rejects.toEqual(failure('misuse', reason));
});

function logged() {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  return () => write.mock.calls.map(([line]) => JSON.parse(line));
}

test.each(['WAYSTONE', 'WAYSTONE_PORTAL', 'WAYSTONE_PORTAL_RPC', 'WAYSTONE_RELAY'])(
  'the variables that Kubernetes and Docker set for a service, as %s_*, change nothing',
  async (service) => {
    const links = {
      SERVICE_HOST: '10.0.0.11',
      SERVICE_PORT: '8566',
      SERVICE_PORT_GATEWAY: '8566',
      PORT: 'tcp://10.0.0.11:8566',
      PORT_8566_TCP: 'tcp://10.0.0.11:8566',
      PORT_8566_TCP_PROTO: 'tcp',
      PORT_8566_TCP_PORT: '8566',
      PORT_9009_UDP_ADDR: '10.0.0.11',
      NAME: '/indexer/waystone',
      ENV_NODE_VERSION: '22',
    };
    const env = Object.fromEntries(Object.entries(links).map(([name, text]) => [`${service}_${name}`, text]));
    const lines = logged();
    expect([await portal({}, env), lines()]).toEqual([await portal({}), []]);
  },
);

test('a variable that resembles no setting is ignored, with a warning', async () => {
  const env = { WAYSTONE_VERSION: '1', WAYSTONE_PORT: '9009', WAYSTONE_IMAGE_REGISTRY: 'x' };
  const lines = logged();
  expect(await portal({}, env)).toEqual(await portal({}));
  expect(lines()).toMatchObject([{ level: 'warn', variables: Object.keys(env) }]);
});

test.each([
  ['WAYSTONE_PROTAL_STORAGE', 'did you mean WAYSTONE_PORTAL_STORAGE?'],
  ['WAYSTONE_PORTAL_HEADER', 'did you mean WAYSTONE_PORTAL_HEADERS?'],
  ['WAYSTONE_LOGLEVEL', 'did you mean WAYSTONE_LOG_LEVEL?'],
  ['WAYSTONE_CHIAN', 'did you mean WAYSTONE_PORTAL_CHAIN?'],
  ['WAYSTONE_STORAGE', 'did you mean WAYSTONE_PORTAL_STORAGE or WAYSTONE_RELAY_STORAGE?'],
  ['WAYSTONE_PORTAL_DISK_BUDGET', 'a command run with --help lists its settings'],
])('%s was meant for a setting, and is refused', async (name, advice) => {
  await expect(portal({}, { [name]: '1' })).rejects.toMatchObject({
    code: 'misuse',
    message: `${name}: there is no such setting; ${advice}`,
  });
});

const INIT = ['relay', 'init', '--context', `neo:0:0x${'00'.repeat(20)}`];
const GET = ['history', 'get', '1', '--bootnodes', 'none', '--mirror', 'none', '--anchors', 'none'];

test.each([
  ['--config', 1, INIT],
  ['--wallet', 1, INIT],
  ['--wif-file', 1, INIT],
  ['--genesis', 256, GET],
])('a huge file given to %s is refused past %i MiB', async (flag, limit, command) => {
  const huge = saved('');
  truncateSync(huge, 64 * 2 ** 30);
  expect(await waystone(...command, flag, huge, '--data-dir', tempDir())).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`it is larger than ${limit} MiB`),
  });
});

test('a missing setting is named in all three forms', async () => {
  await expect(loadSettings({ context: required(GENERAL.context) }, {}, {})).rejects.toEqual(
    failure('misuse', /--context, WAYSTONE_CONTEXT, or context in/),
  );
});

test.each([
  [{}, { WAYSTONE_WALLET_PASWORD: 'hunter2' }],
  [{ headers: 'example.org/hunter2' }, {}],
  [{ toml: '[relay]\nwif = "hunter2"' }, {}],
  [{ toml: '[relay]\nwif = hunter2' }, {}],
])('a secret in the wrong place is never quoted: %j %j', async ({ toml, ...flags }, env) => {
  const error = await portal({ ...flags, config: toml && saved(toml) }, env).catch((thrown) => thrown);
  expect([error.code, `${error.stack} ${error.cause}`.includes('hunter2')]).toEqual(['misuse', false]);
});

test('durations read as people write them', () => {
  const texts = ['500ms', '30S', ' 1.5 hours ', '3m 20s', '1h30m', '2 days'];
  expect(texts.map(parseDuration)).toEqual([500, 30_000, 5_400_000, 200_000, 5_400_000, 172_800_000]);
  for (const text of ['', '30', '-1s', '1,5s', '1m 30', '5 months', 's']) {
    expect(() => parseDuration(text)).toThrow(/not a duration/);
  }
});

test("some command's help gives each setting's variable and default", async () => {
  let help = '';
  const write = vi.spyOn(process.stdout, 'write').mockImplementation((text) => (help += text));
  const commands = ['portal run', 'relay run', 'route publish', 'route resolve'];
  for (const command of [...commands, 'history import', 'history export'])
    await waystone(...command.split(' '), '--help');
  write.mockRestore();
  const unlisted = SETTINGS.filter(({ variable, default: fallback }) => {
    const notes = fallback === undefined ? variable : `default: ${fallback}; ${variable}`;
    return !help.replaceAll(/\s+/g, ' ').includes(`(${notes})`);
  });
  expect(unlisted.map(({ key }) => key)).toEqual([]);
});

test('every key that has been released is still known', () => {
  const released = `
    log-level timeout context registry portal.data-dir portal.chain portal.genesis portal.listen
    portal.advertise portal.rpc portal.bootnodes portal.headers portal.mirror portal.public-rpc
    portal.anchors portal.checkpoint portal.storage portal.keep-nearest portal.fill-rate portal.nat
    portal.bridge portal.gateway portal.upstream portal.allow-origin portal.allow-host portal.caller-rate
    import.headers-only import.index-transactions import.trust export.table export.out export.overwrite
    export.include-columns export.address export.topic export.topic1 export.topic2 export.topic3
    relay.data-dir relay.listen relay.announce relay.peer relay.http relay.admin relay.tls-cert
    relay.tls-key relay.storage relay.wallet relay.address relay.password-file relay.wif-file route.data-dir
    route.relay route.admin route.days route.wallet route.address route.password-file route.wif-file`;
  expect(SETTINGS.map(({ key }) => key)).toEqual(expect.arrayContaining(released.match(/\S+/g)));
});

test('every setting that a command takes is known as a variable and as a key', () => {
  const exported = Object.values(import.meta.glob('../../src/cli/settings/*.ts', { eager: true })).flatMap(
    Object.values,
  );
  const variables = exported.flatMap((section) =>
    Object.values(section).flatMap((setting) => setting?.variable ?? []),
  );
  expect(new Set(variables)).toEqual(new Set(SETTINGS.map(({ variable }) => variable)));
});
