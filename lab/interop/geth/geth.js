import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { rpcClient } from '../../../test/support/rpc.js';
import { freePort, scratchDir, start } from '../applications/programs.js';

const { GETH } = process.env;
/** It neither listens for peers, nor looks for any, nor asks a router for a port. */
const NO_NETWORK = {
  flags: ['--nodiscover', '--maxpeers', '0', '--nat', 'none', '--bootnodes', '', '--discovery.dns', ''],
  config:
    '[Node.P2P]\nListenAddr = ""\nNoDial = true\nNoDiscovery = true\nDiscoveryV4 = false\nDiscoveryV5 = false\n',
};

/** A go-ethereum with a data directory and a port of its own, which can be stopped and started again. */
export async function newGeth(scope, flags) {
  const [dir, port] = [await scratchDir(scope), await freePort()];
  const config = join(dir, 'config.toml');
  await writeFile(config, NO_NETWORK.config);
  const common = ['--datadir', dir, '--config', config, '--cache', '64', ...NO_NETWORK.flags];
  const http = ['--http', '--http.port', String(port), '--http.api', 'eth,net,web3,debug,txpool,dev'];
  const url = `http://127.0.0.1:${port}`;
  let running;
  return {
    url,
    rpc: rpcClient(url),
    /** Runs a subcommand, such as import-history. */
    run: (...args) => promisify(execFile)(GETH, [...common, ...args]),
    async start() {
      const command = [GETH, ...common, ...http, '--authrpc.port', '0', '--ipcdisable', ...flags];
      running = await start(scope, command, /HTTP server started.*auth=false/);
    },
    signal: (name) => running.child.kill(name),
    stop() {
      running.child.kill('SIGTERM');
      return running.exited;
    },
  };
}

export const devGenesis = async () => (await promisify(execFile)(GETH, ['--dev', 'dumpgenesis'])).stdout;
