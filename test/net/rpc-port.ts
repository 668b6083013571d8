import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { HttpAccess } from '../../src/net/http-access.ts';
import { answerOverHttp, startRpcPort } from '../../src/net/serving/rpc-http.ts';
import { RpcServer } from '../../src/net/serving/rpc-server.ts';
import { RpcWebSockets } from '../../src/net/serving/rpc-websocket.ts';

export const MIB = 2 ** 20;
export const callOf = (id, method, ...params) => ({ jsonrpc: '2.0', id, method, params });

/** Unlike fetch, this may set Host, and call from another loopback address. */
export const open = (url, { method = 'POST', headers, ...options } = {}) =>
  request(url, {
    method,
    agent: false,
    headers: { 'content-type': 'application/json', connection: 'keep-alive', ...headers },
    ...options,
  });

export async function replyTo(sent) {
  const [response] = await once(sent, 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

export const send = (url, body, options) => replyTo(open(url, options).end(body));
export const exchange = async (url, message, options) =>
  JSON.parse((await send(url, JSON.stringify(message), options)).body);

/** Sends each message as a request on one connection, and reads nothing. */
export function sendWithoutReading(url, ...messages) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').pause();
  onTestFinished(() => socket.destroy());
  for (const body of messages.map((message) => JSON.stringify(message))) {
    const headers = `host: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
    socket.write(`POST / HTTP/1.1\r\n${headers}\r\n\r\n${body}`);
  }
  return socket.on('error', () => {});
}

const LIMITS = {
  maxRequestBytes: MIB,
  maxRequestValues: 100_000,
  requestBytes: { total: 8 * MIB, perPeer: 8 * MIB },
};

/** Serves `methods` over HTTP and WebSocket. A caller is whoever the `x-caller` header names. */
export async function serveMethods(methods, { limits, clock, turnsFor } = {}) {
  const log = { error: vi.fn() };
  const runtime = runtimeFrom({ clock, log });
  const rpc = new RpcServer({ ...runtime, turnsFor, limits: { ...LIMITS, ...limits } });
  const webSockets = new RpcWebSockets(rpc, runtime);
  const byName = new Map(Object.entries(methods));
  const connections = [];
  const webSocket = (...upgrade) =>
    webSockets.accept(upgrade, '', (connection) => {
      connections.push(connection);
      return () => byName;
    });
  const settings = { listen: '127.0.0.1:0', access: new HttpAccess({}), log, webSocket };
  const { url, close } = await startRpcPort(rpc, settings, (received) =>
    answerOverHttp(rpc, received, { methods: byName, caller: received.message.headers['x-caller'] ?? '' }),
  );
  onTestFinished(close);
  return { url, log, rpc, connections };
}
