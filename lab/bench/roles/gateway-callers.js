// Callers that load a gateway. They count what they get, and decode none of it.
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { WebSocket } from 'ws';

const CALLS_AT_ONCE = 64;
const hex = (number) => `0x${number.toString(16)}`;

/** A search gives 15,000 logs and 10 MB, which is near the most that one may. */
const HEAVY = [
  (at) => ['eth_getLogs', { fromBlock: hex(at), toBlock: hex(at + 29) }],
  (at) => ['eth_getBlockReceipts', hex(at)],
  (at) => ['eth_getBlockByNumber', hex(at), true],
  (at) => ['eth_feeHistory', hex(30), hex(at + 29), [50]],
];

const counts = { answered: 0, refused: 0, bytes: 0 };

/** Four callers, each at an address of its own, until the process ends. */
export function keepFull(url, blocks) {
  let calls = 0;
  async function callForEver(agent, callAt) {
    for (;;) {
      const [method, ...params] = callAt(1 + ((++calls * 37) % (blocks - 30)));
      const sent = request(url, { method: 'POST', agent, headers: { 'content-type': 'application/json' } });
      const [reply] = await once(
        sent.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })),
        'response',
      );
      let start;
      for await (const chunk of reply) {
        start ??= chunk.toString('latin1', 0, 40);
        counts.bytes += chunk.length;
      }
      counts[start.includes('"result"') ? 'answered' : 'refused']++;
    }
  }
  for (const host of [2, 3, 4, 5]) {
    const agent = new Agent({ keepAlive: true, localAddress: `127.0.0.${host}` });
    for (let lane = 0; lane < CALLS_AT_ONCE; lane++) void callForEver(agent, HEAVY[lane % HEAVY.length]);
  }
}

export const heavyCounts = () => counts;

const subscribers = [];

export async function subscribe(url, count) {
  while (subscribers.length < count) {
    const socket = new WebSocket(url.replace('http', 'ws'), { skipUTF8Validation: true });
    await once(socket, 'open');
    socket.send(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'eth_subscribe', params: ['logs', {}] }));
    const [answer] = await once(socket, 'message');
    if (!JSON.parse(answer).result) throw new Error(String(answer));
    const subscriber = { socket, logs: 0 };
    socket.on('message', () => subscriber.logs++).on('error', () => {});
    subscribers.push(subscriber);
  }
}

/** How many subscribers have exactly this many logs, and how many have been dropped. */
export function progress(logs) {
  const open = subscribers.filter(({ socket }) => socket.readyState === WebSocket.OPEN);
  return {
    whole: open.filter((each) => each.logs === logs).length,
    dropped: subscribers.length - open.length,
  };
}
