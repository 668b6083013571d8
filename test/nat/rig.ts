import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished } from 'vitest';
import { tempDir } from '../support/temp-dir.ts';

export const OUTSIDE_IP = '11.0.0.1';
export const NEEDS = 'root, and the Debian packages iproute2, nftables and miniupnpd-nftables';
export const canBuildRig =
  process.getuid?.() === 0 &&
  ['ip', 'nft', 'miniupnpd'].every((program) => spawnSync('which', [program]).status === 0);

/** As a home router has them. miniupnpd fills the three empty chains. */
const RULES = `table inet filter {
  chain miniupnpd {}
  chain prerouting_miniupnpd {}
  chain postrouting_miniupnpd {}
  chain input { type filter hook input priority 0; iifname "wan" ct state new drop; }
  chain forward {
    type filter hook forward priority 0; policy drop;
    iifname "lan" accept; ct state established accept; jump miniupnpd
  }
  chain prerouting { type nat hook prerouting priority -100; jump prerouting_miniupnpd; }
  chain postrouting { type nat hook postrouting priority 100; jump postrouting_miniupnpd; oifname "wan" masquerade; }
}`;

/**
 * Three network namespaces in a row: home, router and internet. None has a way out to the machine's own
 * network, so the addresses that look public, and every search for a router, stay inside them.
 */
export function buildRig({ routerIp = '192.168.7.1' } = {}) {
  const id = randomUUID().slice(0, 8);
  const [home, router, internet] = ['home', 'router', 'internet'].map((role) =>
    namespace(`waystone-${id}-${role}`),
  );
  router.ip(`link add lan type veth peer name eth0 netns ${home.name}`);
  router.ip(`link add wan type veth peer name eth0 netns ${internet.name}`);
  for (const [host, device, ...addresses] of [
    [home, 'eth0', '192.168.7.2/24'],
    [router, 'lan', `${routerIp}/24`],
    [router, 'wan', `${OUTSIDE_IP}/16`],
    [internet, 'eth0', ...[1, 2, 3, 9].map((subnet) => `11.0.${subnet}.2/16`)],
  ]) {
    for (const address of addresses) host.ip(`address add ${address} dev ${device}`);
    host.ip(`link set ${device} up`);
  }
  home.ip(`route add default via ${routerIp}`);
  router.run(['sh', '-c', 'echo 1 > /proc/sys/net/ipv4/ip_forward']);
  router.run(['nft', '-f', '-'], RULES);

  /** `settings` are lines of miniupnpd.conf. */
  async function startDaemon(settings) {
    const dir = tempDir();
    const usual = {
      ext_ifname: 'wan',
      listening_ip: 'lan',
      secure_mode: 'yes',
      uuid: randomUUID(),
      minissdpdsocket: join(dir, 'none'),
    };
    const lines = Object.entries(usual).map(([name, value]) => `${name}=${value}`);
    writeFileSync(join(dir, 'conf'), [...lines, ...settings, ''].join('\n'));
    const daemon = router.start(['miniupnpd', '-d', '-f', join(dir, 'conf'), '-P', join(dir, 'pid')]);
    await expect.poll(() => daemon.stderr()).toMatch(/listening/i);
    return daemon;
  }

  const mappings = () =>
    router.run(['nft', 'list', 'chain', 'inet', 'filter', 'prerouting_miniupnpd']).match(/dnat .*/g) ?? [];
  return { home, router, internet, startDaemon, mappings };
}

function namespace(name) {
  const ip = (command) => execFileSync('ip', ['-n', name, ...command.split(' ')]);
  const inside = (command) => ['netns', 'exec', name, ...command];
  execFileSync('ip', ['netns', 'add', name]);
  onTestFinished(() => void execFileSync('ip', ['netns', 'delete', name]));
  ip('link set lo up');

  /** It is killed when the test ends. */
  function start(command) {
    const child = spawn('ip', inside(command));
    const closed = once(child, 'close');
    let stderr = '';
    child.stderr.on('data', (text) => {
      stderr += text;
    });
    const stop = async (signal) => {
      child.kill(signal);
      await closed;
    };
    onTestFinished(() => stop('SIGKILL'));
    const firstLine = () =>
      Promise.race([
        once(createInterface({ input: child.stdout }), 'line').then(([line]) => line),
        closed.then(() => Promise.reject(new Error(`the program ended: ${stderr}`))),
      ]);
    return { stop, firstLine, stderr: () => stderr };
  }

  const run = (command, input) => execFileSync('ip', inside(command), { input, encoding: 'utf8' });
  return { name, ip, run, start };
}
