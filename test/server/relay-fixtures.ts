import { once } from 'node:events';
import { createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { generateSigner, serveRelay, signRoute } from '../../src/api/relay.ts';
import { createRelayTestNetwork } from '../../src/api/testing.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { jsonReply, startHttpServer } from '../../src/net/http-server.ts';

/** The private key 1 as a compressed WIF, a form that Neo shares with Bitcoin, and its address by Neo's own code. */
export const WIF = 'KwDiBf89QgGbjEhKnhXJuH7LrciVrZi3qYjgd9M7rFU73sVHnoWn';
export const WIF_ADDRESS = 'NVHt5YtAnadMwntAVAJLUy36M2nLYKHUeK';

export async function served(node, options = {}) {
  const server = await serveRelay(node, { http: '127.0.0.1:0', admin: '127.0.0.1:0', ...options });
  onTestFinished(() => server.close());
  return server;
}

export async function servedNetwork(size) {
  const { context, nodes, close } = await createRelayTestNetwork({ size });
  onTestFinished(close);
  const endpoint = await deadEndpoint();
  const entries = nodes.map(({ relayId }) => ({ relay_id: relayId, endpoint, status: 'active' }));
  return { context, nodes, entries, servers: await Promise.all(nodes.map((node) => served(node))) };
}

/** The route of a new account. */
export async function publishedAt(home, revision) {
  const { route, allWrites } = await home.publish(
    await signRoute({ ...home, signer: generateSigner(), revision }),
  );
  await allWrites();
  return route;
}

/** A Registry endpoint on a port of our own, which hangs up on everyone. */
export async function deadEndpoint() {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `https://127.0.0.1:${server.address().port}/meshline/v1`;
}

/** A relay that answers each path with whatever `replies` holds under its last segment at the time. */
export async function scriptedRelay(replies) {
  const { url, close } = await startHttpServer('127.0.0.1:0', runtimeFrom().log, (request) => {
    const reply = replies[request.url.pathname.split('/').at(-1)] ?? { code: 'method_not_found' };
    return typeof reply === 'function' ? reply(request) : jsonReply(reply, reply.code ? 400 : 200);
  });
  onTestFinished(close);
  return url;
}
