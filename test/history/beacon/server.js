// Plain JavaScript, since the benchmark uses it too.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';

const sharedPath = (name) => new URL(`../../../../shared/data/${name}`, import.meta.url);

/**
 * A beacon API on loopback. `data` may be changed while it runs: `bootstraps` by root, `updates` by period, `finality`
 * and `genesis`. Bytes go out as SSZ, and anything else as JSON. `data.intercept` may answer in its place.
 */
export async function serveBeacon(data) {
  const requests = [];
  const server = createServer((request, response) => {
    const url = new URL(request.url, 'http://localhost');
    const method = url.pathname.replace(/^\/eth\/v1\/beacon\/(light_client\/)?/, '');
    requests.push(method + url.search);
    if (data.intercept?.(response, method, url.searchParams)) return;
    const body = answer(data, method, url.searchParams);
    if (!body) return void response.writeHead(404).end('{"code":404,"message":"not found"}');
    const isSsz = body instanceof Uint8Array;
    response.setHeader('content-type', isSsz ? 'application/octet-stream' : 'application/json');
    response.end(isSsz ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, close, data, requests };
}

function answer({ bootstraps = {}, updates = {}, finality, genesis }, method, query) {
  if (method === 'genesis') return genesis && { data: genesis };
  if (method === 'finality_update') return finality;
  if (method !== 'updates') return bootstraps[method.replace('bootstrap/', '')];
  const first = Number(query.get('start_period'));
  const found = Array.from({ length: query.get('count') }, (_, at) => updates[first + at]).filter(Boolean);
  return found[0] instanceof Uint8Array ? Buffer.concat(found.map(framed)) : found;
}

function framed(update) {
  const head = Buffer.alloc(12);
  head.writeUInt32LE(4 + update.length);
  return Buffer.concat([head, update]);
}

const keysIn = (bytes) =>
  asJson(bytes)
    .slice(2)
    .match(/.{96}/g)
    .map((key) => `0x${key}`);

/** A decoded message as the beacon API writes it. */
export function asJson(value) {
  if (value instanceof Uint8Array) return `0x${Buffer.from(value).toString('hex')}`;
  if (typeof value !== 'object') return String(value);
  if (Array.isArray(value)) return value.map(asJson);
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, key === 'pubkeys' ? keysIn(field) : asJson(field)]),
  );
}

export const ROOTS = {
  fulu: '0x9bcb90ec3a294591b77dd2a58e973578715cdc0e6eeeb286bc06dd120057f18b',
  'deneb-60-periods': '0x2e522016a5ac7d8d57d758b633a25491a43d12750db8f417fd6cf264b7ec5650',
  'deneb-to-electra': '0xd9717ecc253684291f828688f311ba74d05af74c31654f6e14077669fca62f6a',
  1407: '0xfc728271f234a95e04a101d2dc01717cd8e88edbc694f8a5377e396b08ff2591',
  1422: '0xb8758d4bd976e1b33e62937ed31a709dba0a855869641581bef3d2a48b527690',
};

/** One of the recorded mainnet sets, for `serveBeacon`. */
export function mainnetSet(name) {
  const folder = `beacon/mainnet-${name}`;
  if (name === 'fulu') {
    const [bootstrap, updates, finality] = ['bootstrap', 'updates', 'finality'].map((file) =>
      JSON.parse(readFileSync(sharedPath(`${folder}/${file}.json`))),
    );
    return { bootstraps: { [ROOTS.fulu]: bootstrap }, updates: { 1711: updates[0] }, finality };
  }
  const set = { bootstraps: {}, updates: {} };
  for (const file of readdirSync(sharedPath(folder))) {
    const bytes = readFileSync(sharedPath(`${folder}/${file}`));
    const [kind, period] = file.split(/[-.]/);
    if (kind === 'bootstrap') set.bootstraps[ROOTS[period] ?? ROOTS[name]] = bytes;
    for (let at = 0, index = 0; kind === 'updates' && at < bytes.length; index++) {
      const end = at + 8 + bytes.readUInt32LE(at);
      set.updates[Number(period) + index] = bytes.subarray(at + 12, end);
      at = end;
    }
  }
  return set;
}
