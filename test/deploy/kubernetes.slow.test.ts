// Runs the manifest's container as a plain process: its arguments, its variables and the cluster's, and its probes.
import { once } from 'node:events';
import { request } from 'node:http';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { runCli, startCli } from '../support/cli.ts';
import { tempDir } from '../support/temp-dir.ts';
import { projectFile } from './exposed.ts';

const [service, set] = parseAllDocuments(projectFile('deploy/kubernetes.yml')).map((part) => part.toJS());
const [container] = set.spec.template.spec.containers;
const portNamed = (name) => container.ports.find((port) => port.name === name).containerPort;

function variablesOf({ metadata, spec }) {
  const [prefix, ip, [{ name, port }]] = [metadata.name.toUpperCase(), '10.96.0.7', spec.ports];
  return {
    [`${prefix}_SERVICE_HOST`]: ip,
    [`${prefix}_SERVICE_PORT`]: String(port),
    [`${prefix}_SERVICE_PORT_${name.toUpperCase()}`]: String(port),
    [`${prefix}_PORT`]: `tcp://${ip}:${port}`,
    [`${prefix}_PORT_${port}_TCP`]: `tcp://${ip}:${port}`,
    [`${prefix}_PORT_${port}_TCP_PROTO`]: 'tcp',
    [`${prefix}_PORT_${port}_TCP_PORT`]: String(port),
    [`${prefix}_PORT_${port}_TCP_ADDR`]: ip,
  };
}

async function statusOf(url, host, body) {
  const options = { method: body ? 'POST' : 'GET', headers: { host, 'content-type': 'application/json' } };
  const [reply] = await once(request(url, options).end(body && JSON.stringify(body)), 'response');
  return reply.resume().statusCode;
}

test("a pod with no peers starts, passes its probes, answers to its service's names, and stops cleanly", async () => {
  const own = Object.fromEntries(
    container.env.map(({ name, value = 'chain' }) => [name, value.replaceAll('$(NAMESPACE)', 'chain')]),
  );
  for (const port of [service.spec.ports[0].targetPort, container.readinessProbe.httpGet.port])
    expect(own.WAYSTONE_PORTAL_GATEWAY).toBe(`0.0.0.0:${portNamed(port)}`);
  const env = {
    ...variablesOf(service),
    ...own,
    XDG_DATA_HOME: tempDir(),
    // These keep the test on free ports of loopback.
    WAYSTONE_PORTAL_CHAIN: '1337',
    WAYSTONE_PORTAL_BOOTNODES: 'none',
    ...Object.fromEntries(
      ['LISTEN', 'RPC', 'GATEWAY'].map((name) => [`WAYSTONE_PORTAL_${name}`, '127.0.0.1:0']),
    ),
  };
  const { ready, stop } = await startCli(container.args, env);

  expect(await statusOf(ready.gateway + container.readinessProbe.httpGet.path, '10.244.0.5:8566')).toBe(200);
  const [, ...args] = container.livenessProbe.exec.command;
  expect(await runCli(args, { ...env, WAYSTONE_PORTAL_RPC: new URL(ready.rpc).host })).toMatchObject({
    code: 0,
    stderr: '',
  });

  const call = { jsonrpc: '2.0', id: 1, method: 'eth_chainId' };
  const names = ['waystone', 'waystone.chain', 'waystone.chain.svc.cluster.local', 'waystone.example'];
  const statuses = await Promise.all(names.map((name) => statusOf(ready.gateway, `${name}:8566`, call)));
  expect(statuses).toEqual([200, 200, 200, 403]);
  expect(await stop()).toMatchObject({ code: 0 });
});
