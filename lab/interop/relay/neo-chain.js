// A one-validator neo-go chain on loopback, with no seeds, that has the contract in registry/ deployed.
import { execFile, spawn } from 'node:child_process';
import { createCipheriv, hash, randomBytes, scryptSync } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { addressOf, base58check, relayIdOf, signerFrom } from '../../../dist/relay/objects/neo.js';
import { tempDir } from '../../../test/support/temp-dir.ts';

const MAGIC = 4321;
const PASSWORD = 'test';
const SCRYPT = { n: 2, r: 1, p: 1 };
const CONTRACT_DIR = fileURLToPath(new URL('registry', import.meta.url));

const sha256 = (bytes) => hash('sha256', bytes, 'buffer');

/** A NEP-6 account. Its script takes one signature, either directly or as a committee of one. */
function accountOf(privateKey, isCommittee = false) {
  const signer = signerFrom(privateKey);
  const key = signer.publicKey.toString('hex');
  const script = Buffer.from(isCommittee ? `110c21${key}11419ed0dc3a` : `0c21${key}4156e7b327`, 'hex');
  const salt = sha256(sha256(addressOf(signer.publicKey))).subarray(0, 4);
  const derived = scryptSync(PASSWORD, salt, 64, { N: SCRYPT.n, r: SCRYPT.r, p: SCRYPT.p });
  const cipher = createCipheriv('aes-256-ecb', derived.subarray(32), null).setAutoPadding(false);
  const sealed = cipher.update(privateKey.map((byte, at) => byte ^ derived[at]));
  return {
    address: base58check.encode(Uint8Array.of(0x35, ...hash('ripemd160', sha256(script), 'buffer'))),
    key: base58check.encode(Uint8Array.of(0x01, 0x42, 0xe0, ...salt, ...sealed)),
    contract: { script: script.toString('base64'), parameters: [{ name: 'signature', type: 'Signature' }] },
  };
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Gives `relays` accounts that have not registered yet. `start` takes settings for neo-go's RPC server. */
export async function startChain(relayCount) {
  const dir = tempDir();
  const saved = (name, json) => {
    writeFileSync(join(dir, name), JSON.stringify(json));
    return join(dir, name);
  };
  const [validatorKey, ...relayKeys] = Array.from({ length: relayCount + 1 }, () => randomBytes(32));
  const committee = accountOf(validatorKey, true);
  const accounts = [committee, ...[validatorKey, ...relayKeys].map((key) => accountOf(key))];
  const wallet = {
    Path: saved('wallet.json', { version: '1.0', scrypt: SCRYPT, accounts }),
    Password: PASSWORD,
  };
  const url = `http://127.0.0.1:${await freePort()}`;
  let stop;

  async function start(rpcSettings) {
    const config = saved('node.yml', {
      ProtocolConfiguration: {
        Magic: MAGIC,
        MaxTraceableBlocks: 200_000,
        TimePerBlock: '300ms',
        StandbyCommittee: [signerFrom(validatorKey).publicKey.toString('hex')],
        ValidatorsCount: 1,
        SeedList: [],
      },
      ApplicationConfiguration: {
        DBConfiguration: { Type: 'leveldb', LevelDBOptions: { DataDirectoryPath: join(dir, 'chain') } },
        P2P: { Addresses: ['127.0.0.1:0'], MinPeers: 0 },
        Consensus: { Enabled: true, UnlockWallet: wallet },
        RPC: { Enabled: true, Addresses: [new URL(url).host], MaxGasInvoke: 100, ...rpcSettings },
      },
    });
    const node = spawn(process.env.NEO_GO, ['node', '--config-file', config], { stdio: 'ignore' });
    const exited = once(node, 'exit');
    stop = () => node.kill() && exited;
    await expect.poll(() => fetch(url).then(Boolean, () => false)).toBe(true);
  }

  const neoGo = async (...args) =>
    (await promisify(execFile)(process.env.NEO_GO, args, { cwd: CONTRACT_DIR })).stdout;
  const contract = (...args) => neoGo('contract', ...args);
  const sending = ['-r', url, '--wallet-config', saved('wallet.yml', wallet), '--force', '--await'];
  const [nef, manifest] = [join(dir, 'registry.nef'), join(dir, 'registry.json')];
  await contract('compile', '-i', 'registry.go', '-c', 'registry.yml', '-o', nef, '-m', manifest);
  onTestFinished(() => stop?.());
  await start({ SessionEnabled: true });
  const [, scriptHash] = /Contract: (\w+)/.exec(
    await contract('deploy', '-i', nef, '-m', manifest, '-a', committee.address, ...sending),
  );

  const relays = relayKeys.map(signerFrom).map((signer) => {
    const address = addressOf(signer.publicKey);
    const gas = ['--token', 'GAS', '--amount', '100', '--from', committee.address, '--to', address];
    const invoke = (method, argument) =>
      contract(
        'invokefunction',
        '-a',
        address,
        ...sending,
        scriptHash,
        method,
        `hash160:${address}`,
        argument,
        '--',
        address,
      );
    return {
      signer,
      relayId: relayIdOf(signer.publicKey),
      async register(endpoint) {
        await neoGo('wallet', 'nep17', 'transfer', ...gas, ...sending);
        await invoke('registerRelay', `string:${endpoint}`);
      },
      setEnabled: (isEnabled) => invoke('setRelayEnabled', `bool:${isEnabled}`),
    };
  });
  return { url, context: `neo:${MAGIC}:0x${scriptHash}`, relays, start, stop: () => stop() };
}
