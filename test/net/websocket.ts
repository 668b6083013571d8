import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { WebSocket } from 'ws';

/** A WebSocket client that keeps every message. A failed `call` rejects with the error object. */
export async function openWebSocket(url, options) {
  const socket = new WebSocket(url.replace('http', 'ws'), options);
  const messages = [];
  const waiting = new Map();
  socket.on('message', (data) => {
    const message = JSON.parse(data);
    messages.push(message);
    waiting.get(message.id)?.(message);
  });
  await once(socket, 'open');
  onTestFinished(() => socket.terminate());
  socket.on('error', () => {});
  return {
    socket,
    messages,
    closed: new Promise((resolve) => socket.on('close', (code, why) => resolve({ code, reason: `${why}` }))),
    async call(method, ...params) {
      const id = `call ${waiting.size}`;
      socket.send(JSON.stringify({ jsonrpc: '2.0', id, method, params }));
      const { result, error } = await new Promise((resolve) => waiting.set(id, resolve));
      if (error) throw Object.assign(new Error(error.message), error);
      return result;
    },
  };
}
