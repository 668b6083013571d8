// eth_call through the gateway and through a bare Node proxy, to one client. The cost is that of the middle process.
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { RELEASED, THIS_BUILD } from '../lib/builds.js';
import { compare, describeRate, figure, inFlight } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const CASES = [
  { name: 'a 32-byte result, one at a time', bytes: 32, width: 1, count: 1500 },
  { name: 'a 32-byte result, 32 at a time', bytes: 32, width: 32, count: 3000 },
  { name: 'a 500 KB result, 4 at a time', bytes: 500_000, width: 4, count: 60 },
];
const BALANCE_OF = { to: `0x${'11'.repeat(20)}`, data: `0x70a08231${'22'.repeat(32)}` };
const ROUNDS = 5;

export async function* run(scope) {
  const upstream = await spawnRole(scope, 'forwarding').call('client');
  const agent = new Agent({ keepAlive: true });
  scope.defer(() => agent.destroy());
  const middles = [];
  for (const [name, method, ...args] of [
    ['gateway-node', 'start', THIS_BUILD, { upstream }],
    ['forwarding', 'bareProxy', upstream],
    ...(RELEASED ? [['gateway-node', 'start', RELEASED, { upstream }]] : []),
  ]) {
    const role = spawnRole(scope, name);
    middles.push({ role, url: await role.call(method, ...args) });
  }

  for (const { name, bytes, width, count } of CASES) {
    async function call(url, id) {
      const sent = request(url, { method: 'POST', agent, headers: { 'content-type': 'application/json' } });
      sent.end(
        JSON.stringify({ jsonrpc: '2.0', id, method: 'eth_call', params: [BALANCE_OF, 'latest', bytes] }),
      );
      const reply = await json((await once(sent, 'response'))[0]);
      if (reply.id !== id || reply.result?.length !== 2 + 2 * bytes) throw new Error('wrong answer');
    }
    const [ours, bare, released] = await compare(
      middles.map(({ role, url }) => ({
        processes: [role],
        units: count,
        run: () => inFlight(width, count, (id) => call(url, id)),
      })),
      { rounds: ROUNDS },
    );
    const [cpu, time] = [ours.cpuMsEach / bare.cpuMsEach, bare.perSecond / ours.perSecond];
    yield {
      work: `Forwarding eth_call, ${name}: at most twice a bare proxy's cost`,
      ours: `${describeRate(ours, 'calls')}: ${figure(cpu)}× the CPU, ${figure(time)}× the time`,
      beside: `A bare Node proxy: ${describeRate(bare, 'calls')}${released ? `. The released build: ${describeRate(released, 'calls')}` : ''}`,
      holds: cpu <= 2 && time <= 2,
    };
  }
}
