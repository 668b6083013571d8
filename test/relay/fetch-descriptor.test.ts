import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createRelayNode } from '../../src/api/relay.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { sourcesFrom } from '../../src/relay/membership/sources.ts';
import { spawnProgram } from '../support/cli.ts';
import { describeIfPresent } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { context, entryFor, failure, LOOPBACK, signerNamed } from './fixtures.ts';

const { signal } = new AbortController();
const built = (path) => JSON.stringify(new URL(`../../dist/${path}.js`, import.meta.url).href);

/** An HTTPS server on loopback, under a throwaway certificate. */
async function endpoint(handle) {
  const directory = tempDir();
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(directory, name));
  const flags = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=relay';
  const names = ['-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', [...flags.split(' '), ...names, '-keyout', key, '-out', cert], { stdio: 'pipe' });
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, handle);
  const seen = { connections: 0 };
  server.on('connection', () => seen.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address();

  /** Node reads its extra authorities only as it starts, so this runs in a process of its own. */
  async function runTrusting(script) {
    const path = join(directory, 'script.mjs');
    writeFileSync(path, script);
    const { code, stdout, stderr } = await spawnProgram(path, [], { NODE_EXTRA_CA_CERTS: cert }).exited;
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  }
  return { url: `https://127.0.0.1:${port}`, port, seen, runTrusting };
}

const download = (registry, url, options) =>
  sourcesFrom({ context, registry, ...options }, runtimeFrom()).fetchDescriptor(url, signal);

const hasOpenssl = spawnSync('openssl', ['version']).status === 0;

describeIfPresent(hasOpenssl, 'openssl', 'descriptors over TLS', () => {
  test('a relay with no peers joins through an endpoint whose authority it trusts', async () => {
    const [host, guest] = ['host', 'guest'].map(signerNamed);
    const { url, runTrusting } = await endpoint((request, response) =>
      response.end(request.url === '/v1/relay/descriptor' ? node.descriptor() : undefined),
    );
    const registry = join(tempDir(), 'registry.json');
    writeFileSync(registry, JSON.stringify([{ ...entryFor(host), endpoint: `${url}/v1/` }, entryFor(guest)]));
    const options = { context, registry, listen: LOOPBACK };
    const node = await createRelayNode({ ...options, signer: host });
    onTestFinished(() => node.close());
    const peers = await runTrusting(`
    import { createRelayNode } from ${built('relay/node')};
    import { generateSigner } from ${built('relay/objects/neo')};
    import { seededRandom } from ${built('testing/seeded-random')};
    const node = await createRelayNode({ ...${JSON.stringify(options)}, signer: generateSigner(seededRandom('guest')) });
    while (node.peers().length === 0) await new Promise((resolve) => setTimeout(resolve, 20));
    console.log(JSON.stringify(node.peers()));
    await node.close();`);
    expect(peers).toMatchObject([{ relayId: node.relayId }]);
  });

  test('a redirect, an error, an endless body and a wrong name are refused, and no connection is left', async () => {
    const paths = [];
    const { url, port, runTrusting } = await endpoint((request, response) => {
      const path = request.url.split('/')[1];
      paths.push(path);
      if (path === 'good') return response.end('{}');
      response.writeHead({ moved: 302, missing: 404, endless: 200 }[path], { location: '/good' });
      response.write(Buffer.alloc(65_536));
    });
    const urls = [
      ...['good', 'moved', 'missing', 'endless'].map((path) => `${url}/${path}`),
      `https://localhost:${port}`,
    ];
    const outcomes = await runTrusting(`
    import { systemClock as clock } from ${built('base/clock')};
    import { sourcesFrom } from ${built('relay/membership/sources')};
    const { fetchDescriptor } = sourcesFrom({ registry: 'registry.json' }, { clock });
    const get = (url) => fetchDescriptor(url, new AbortController().signal).catch((e) => e.message);
    console.log(JSON.stringify((await Promise.all(${JSON.stringify(urls)}.map(get))).map(String)));`);
    expect(outcomes).toEqual(
      [/^\{\}$/, /302/, /404/, /more than 65535/, /does not match/].map((each) =>
        expect.stringMatching(each),
      ),
    );
    expect(paths.sort()).toEqual(['endless', 'good', 'missing', 'moved']);
  });

  test('an unknown authority is refused', async () => {
    const { url } = await endpoint((_, response) => response.end('{}'));
    await expect(download('registry.json', url)).rejects.toEqual(
      failure('unreachable', /self-signed certificate/),
    );
  });

  test('with a chain Registry, loopback is never dialled, however it is written', async () => {
    const { url, port, seen } = await endpoint();
    for (const host of ['127.0.0.1', 'localhost', '0x7f.1', '2130706433', '[::ffff:127.0.0.1]']) {
      await expect(download(url, `https://${host}:${port}`)).rejects.toEqual(
        failure('invalid', /not a public/),
      );
    }
    expect(seen.connections).toBe(0);
  });

  test("an embedder's fetch is told to follow no redirect", async () => {
    const fetch = async (url, { redirect }) => new Response(`${url} ${redirect}`);
    expect(String(await download('registry.json', 'https://127.0.0.1:0/v1', { fetch }))).toBe(
      'https://127.0.0.1:0/v1/relay/descriptor error',
    );
  });
});
