// Keeps a test or benchmark, and every Node process that it starts, from reaching past this machine's loopback.
// One that forgets to name its own bootnodes, mirror or anchors fails here, before anything is sent.
import dgram from 'node:dgram';
import dns from 'node:dns';
import { existsSync, readlinkSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';

const LOCAL = /^(localhost|(::ffff:)?127(\.\d+){3}|::1|0\.0\.0\.0|::)$/;
const NAMESPACE = '/proc/self/ns/net';
const namespace = existsSync(NAMESPACE) ? readlinkSync(NAMESPACE) : 'none';

if (!process.env.LOOPBACK_ONLY_IN) {
  process.env.LOOPBACK_ONLY_IN = namespace;
  process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --import=${import.meta.url}`.trim();
  // A proxy on loopback would carry a request anywhere.
  for (const name of Object.keys(process.env))
    if (/^(https?|all)_proxy$/i.test(name)) delete process.env[name];
}

function check(host = 'localhost') {
  if (!LOCAL.test(host)) throw new Error(`a test reached for ${host}, which is not on loopback`);
}

function guard(owner, name, hostOf) {
  const original = owner[name];
  owner[name] = function (...args) {
    check(hostOf(args));
    return original.apply(this, args);
  };
}

// A network namespace that a test made has no way out, so any address in it is the test's own.
if (namespace === process.env.LOOPBACK_ONLY_IN) {
  const address = (args) => args.slice(1).find((arg) => typeof arg === 'string');
  const nameOnly = ([host]) => (net.isIP(host) ? undefined : host);
  guard(dgram.Socket.prototype, 'send', address);
  guard(dgram.Socket.prototype, 'connect', address);
  guard(net.Socket.prototype, 'connect', (args) => args.flat()[0]?.host ?? address(args));
  guard(dns, 'lookup', nameOnly);
  guard(dns.promises, 'lookup', nameOnly);
  syncBuiltinESMExports();
}
