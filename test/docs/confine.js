// Loaded first into every Node process that an example starts. Listeners move to free ports on loopback, the
// default bootnodes and hosts become the stage's, and a process that reaches for anything else ends before it has.
import assert from 'node:assert/strict';
import dgram from 'node:dgram';
import dns from 'node:dns';
import { existsSync, writeSync } from 'node:fs';
import { register, syncBuiltinESMExports } from 'node:module';
import net from 'node:net';

const LOOPBACK = '127.0.0.1';
const { bootnodes, anchors, mirrors, ports } = JSON.parse(process.env.EXAMPLE_STAGE);
/** By the port that an example names, the real one. */
const reachable = new Map(Object.entries(ports));

function refuse(what) {
  writeSync(2, `the example reached for ${what}, which is not part of its network\n`);
  process.exit(70);
}

function intercept(owner, name, change) {
  const original = owner[name];
  owner[name] = function (...args) {
    return original.apply(this, change(args, this));
  };
}

const callbacks = (args) => args.filter((arg) => typeof arg === 'function');

intercept(dgram.Socket.prototype, 'bind', (args) => [0, LOOPBACK, ...callbacks(args)]);
intercept(dgram.Socket.prototype, 'connect', () => refuse('a connected UDP socket'));
intercept(dgram.Socket.prototype, 'send', (args) => (args[2] === LOOPBACK ? args : refuse(args[2])));

/** Commands reach a running node by a socket in its data directory. */
const isWriterSocket = (options) => options?.path?.endsWith('/writer.sock');

intercept(net.Server.prototype, 'listen', (args, server) => {
  if (isWriterSocket(args[0])) return args;
  server.prependOnceListener('listening', () => {
    const { port } = server.address();
    for (const named of [port, args[0]?.port ?? args[0]]) reachable.set(String(named), port);
  });
  return [0, LOOPBACK, ...callbacks(args)];
});
intercept(net.Socket.prototype, 'connect', (args) => {
  const [options] = args.flat();
  if (isWriterSocket(options)) return args;
  const port = [LOOPBACK, 'localhost'].includes(options.host) && reachable.get(String(options.port));
  if (!port) refuse(options.path ?? `${options.host}:${options.port}`);
  return [{ ...options, host: LOOPBACK, port }, ...callbacks(args.flat())];
});

for (const resolver of [dns, dns.promises]) {
  intercept(resolver, 'lookup', (args) => (args[0] === LOOPBACK ? args : refuse(args[0])));
}
syncBuiltinESMExports();

const inBuild = (path) => new URL(`../../dist/${path}`, import.meta.url).href;
const [bootnodesUrl, anchorsUrl] = [
  inBuild('portal/bootnodes.js'),
  inBuild('history/chain/anchors/public.js'),
];
const sources = {
  [bootnodesUrl]: `export const defaultBootnodes = () => ${JSON.stringify(bootnodes)};`,
  [inBuild('history/sources/default-mirrors.js')]:
    `export const DEFAULT_MIRRORS = ${JSON.stringify(mirrors)};`,
  [anchorsUrl]: `export const PUBLIC_ANCHORS = ${JSON.stringify(anchors)};`,
};
// A module that has moved would leave its real default in place.
for (const url of Object.keys(sources)) assert(existsSync(new URL(url)), `${url} is not in the build`);
const hook = `const sources = ${JSON.stringify(sources)};
  export const load = (url, context, next) =>
    sources[url] ? { format: 'module', source: sources[url], shortCircuit: true } : next(url, context);`;
register(`data:text/javascript,${encodeURIComponent(hook)}`);
assert.deepEqual((await import(bootnodesUrl)).defaultBootnodes(1), bootnodes);

// A command that runs until interrupted gets its Ctrl-C once it has said where it serves.
if (process.argv.includes('run') || process.argv.includes('--serve')) {
  let isServing = false;
  intercept(process.stdout, 'write', (args) => {
    if (isServing) return args;
    isServing = /https?:\/\//.test(args[0]);
    if (isServing) setImmediate(() => process.kill(process.pid, 'SIGINT'));
    return args;
  });
}
