import { spawn } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { rpcClient } from '../../test/support/rpc.js';

/** What `--network=none` means to Nimbus. Any other network would dial its built-in bootnodes. */
export const NIMBUS_CHAIN_ID = 0;

const LOOPBACK = '127.0.0.1';
const START_TIMEOUT_MS = 30_000;
const KEPT_LOG_CHARS = 16_384;

export function nimbusBinary() {
  const path = process.env.NIMBUS_PORTAL;
  if (!path) throw new Error('Set NIMBUS_PORTAL to the path of a nimbus_portal_client binary.');
  if (!existsSync(path)) throw new Error(`NIMBUS_PORTAL names ${path}, which does not exist.`);
  return resolve(path);
}

/**
 * Starts a Nimbus History node that knows only loopback, and waits for its JSON-RPC.
 * It validates offers against `headersUrl`, and drops them without one. `flags` are passed on as they are.
 * Another `ip` is for a network namespace with no way out.
 */
export async function startNimbus({
  headersUrl,
  bootnodes = [],
  flags = [],
  udpPort,
  ip = LOOPBACK,
  advertisedIp = ip,
} = {}) {
  const binary = nimbusBinary();
  const rpcPort = await freeTcpPort();
  const dataDir = await mkdtemp(join(tmpdir(), 'waystone-nimbus-'));
  const child = spawn(binary, [
    '--network=none',
    '--portal-subnetworks=history',
    `--listen-address=${ip}`,
    // A stated address turns off UPnP and NAT-PMP.
    `--nat=extip:${advertisedIp}`,
    `--udp-port=${udpPort ?? (await freeUdpPort())}`,
    `--data-dir=${dataDir}`,
    '--rpc',
    `--rpc-address=${LOOPBACK}`,
    `--rpc-port=${rpcPort}`,
    '--rpc-api=portal,discovery',
    // Its caps for one address apply to loopback too.
    ...(ip === LOOPBACK ? ['--table-ip-limit=1024', '--bucket-ip-limit=24'] : []),
    ...(headersUrl ? [`--web3-url=${headersUrl}`] : []),
    ...bootnodes.map((enr) => `--bootstrap-node=${enr}`),
    ...flags,
  ]);

  let log = '';
  const record = (text) => {
    log = (log + text).slice(-KEPT_LOG_CHARS);
  };
  child.stdout.on('data', record);
  child.stderr.on('data', record);
  child.on('error', record);
  const kill = () => child.kill('SIGKILL');
  // A benchmark may run a dozen nodes.
  process.setMaxListeners(0).once('exit', kill);
  const exited = new Promise((done) => child.once('close', done));

  const rpc = rpcClient(`http://${LOOPBACK}:${rpcPort}`);
  async function close() {
    process.off('exit', kill);
    kill();
    await exited;
    await rm(dataDir, { recursive: true, force: true });
  }

  const deadlineMs = performance.now() + START_TIMEOUT_MS;
  while (child.exitCode === null && child.signalCode === null && performance.now() < deadlineMs) {
    const info = await rpc('discv5_nodeInfo').catch(() => sleep(25));
    if (info) return { enr: info.enr, nodeId: info.nodeId, pid: child.pid, rpc, close };
  }
  await close();
  throw new Error(`Nimbus did not start:\n${log}`);
}

// Given port 0, Nimbus would put 0 in its record.
const freeUdpPort = () => portOf(createSocket('udp4').bind(0, LOOPBACK));
const freeTcpPort = () => portOf(createServer().listen(0, LOOPBACK));

async function portOf(listener) {
  await once(listener, 'listening');
  const { port } = listener.address();
  await new Promise((done) => listener.close(done));
  return port;
}
