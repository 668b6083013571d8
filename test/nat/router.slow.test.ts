import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { loadKeccak } from '../../src/base/keccak.ts';
import { parseEnr } from '../../src/discv5/enr.ts';
import { describeIfPresent } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';
import { buildRig, canBuildRig, NEEDS, OUTSIDE_IP } from './rig.ts';

const program = (path) => [process.execPath, fileURLToPath(new URL(path, import.meta.url))];
const WAYSTONE = program('../../dist/cli/main.js');
const INTERNET = program('./internet.js');
const ADDRESS = `${OUTSIDE_IP}:9009`;
const PATIENTLY = { timeout: 90_000, interval: 500 };

/** `portal run` at home, with three peers on the internet. */
async function runAtHome({ home, internet }, ...flags) {
  await loadKeccak();
  const bootnode = await internet.start(INTERNET).firstLine();
  const options = ['--chain', '1337', '--bootnodes', bootnode, '--data-dir', tempDir(), '--json'];
  // With no budget, the node does not warn that it has no headers.
  options.push('--storage', '0', '--mirror', 'none', '--anchors', 'none');
  const node = home.start([...WAYSTONE, 'portal', 'run', ...options, ...flags]);
  const { enr, rpc } = JSON.parse(await node.firstLine());
  const get = (path) => JSON.parse(home.run(['curl', '-s', '--noproxy', '*', rpc + path]));
  const reaches = (state) => expect.poll(() => get('/health').reachability, PATIENTLY).toBe(state);
  const pingByStranger = () => internet.start([...INTERNET, enr, ADDRESS]).firstLine();
  return { ...node, get, reaches, pingByStranger };
}

describeIfPresent(canBuildRig, NEEDS, 'behind a Linux router', () => {
  test('a node finds that strangers cannot reach it, says so everywhere, and withdraws its address', async () => {
    const rig = buildRig();
    const node = await runAtHome(rig);
    await node.reaches('unreachable');
    const advice = `Strangers cannot reach ${ADDRESS}. Forward UDP port 9009`;
    expect(node.get('/health')).toMatchObject({
      joined: true,
      warnings: [{ code: 'unreachable', message: expect.stringContaining(advice) }],
    });
    const status = rig.home.run([...WAYSTONE, 'status']);
    expect(status).toContain('joined but unreachable');
    expect(status).toContain(advice);
    await expect.poll(node.stderr).toContain(advice);
    expect(parseEnr(node.get('/status').enr).udp4).toBeUndefined();
    expect(await node.pingByStranger()).toBe('unreachable');
  });

  test.each([
    ['NAT-PMP', '192.168.7.254', ['enable_natpmp=yes', 'enable_upnp=no']],
    ['UPnP', '192.168.7.1', ['enable_natpmp=no', 'enable_upnp=yes']],
    ['UPnP', '192.168.7.77', ['enable_natpmp=no', 'enable_upnp=yes', 'force_igd_desc_v1=yes']],
  ])(
    '--nat upnp opens the port by %s at %s (%j), and closes it again',
    async (protocol, routerIp, settings) => {
      const rig = buildRig({ routerIp });
      await rig.startDaemon(settings);
      const node = await runAtHome(rig, '--nat', 'upnp');
      await node.reaches('reachable');
      const status = node.get('/status');
      expect(status).toMatchObject({ portMapping: { protocol, outside: ADDRESS }, warnings: [] });
      expect(parseEnr(status.enr).udp4).toEqual({ ip: OUTSIDE_IP, port: 9009 });
      expect(rig.mappings()).toEqual([expect.stringContaining('192.168.7.2:9009')]);
      expect(await node.pingByStranger()).toBe('answered');
      expect(node.stderr()).not.toContain('cannot reach');
      await node.stop('SIGTERM');
      expect(rig.mappings()).toEqual([]);
    },
  );

  test('a router that refuses is reported, and is asked again until it agrees', async () => {
    const rig = buildRig();
    const upnp = ['enable_natpmp=no', 'enable_upnp=yes'];
    const refusing = await rig.startDaemon([...upnp, 'deny 0-65535 0.0.0.0/0 0-65535']);
    const node = await runAtHome(rig, '--nat', 'upnp', '--listen', '192.168.7.2:9009');
    await node.reaches('unreachable');
    await expect
      .poll(() => node.get('/health').warnings, PATIENTLY)
      .toContainEqual({
        code: 'nat',
        message: expect.stringMatching(/NAT-PMP: no router answered; UPnP: the router refused/),
      });
    await refusing.stop('SIGTERM');
    await rig.startDaemon(upnp);
    await node.reaches('reachable');
    expect(node.get('/health').warnings).toEqual([]);
  });

  test.each([
    ['behind-nat', 'The router is itself behind NAT, at 100.64.0.9', ''],
    ['misdirecting', 'UPnP: no router answered', 'searched'],
  ])(
    'a router that is %s, and sends malformed replies too, only causes a warning',
    async (mode, message, said) => {
      const rig = buildRig();
      const router = rig.router.start([...program('./odd-router.js'), mode]);
      await router.firstLine();
      const node = await runAtHome(rig, '--nat', 'upnp');
      await expect
        .poll(() => node.get('/health').warnings, PATIENTLY)
        .toContainEqual({ code: 'nat', message: expect.stringContaining(message) });
      expect([...new Set(router.stderr().trim().split('\n'))]).toEqual([said]);
    },
  );
});
