// A client and a bare proxy, for forwarded calls. They share no code with Waystone.
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { json } from 'node:stream/consumers';

async function listen(serve) {
  const server = createServer(serve).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** An execution client that takes no time. `eth_call` gives as many bytes as its last parameter says. */
export function client() {
  return listen(async (incoming, response) => {
    const { id, method, params } = await json(incoming);
    const result = method === 'eth_chainId' ? '0x539' : `0x${'ab'.repeat(params.at(-1))}`;
    response
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify({ jsonrpc: '2.0', id, result }));
  });
}

/** Pipes bytes both ways over connections that it keeps open, and looks at none of them. */
export function bareProxy(upstream) {
  const { hostname, port } = new URL(upstream);
  const agent = new Agent({ keepAlive: true });
  return listen((incoming, response) => {
    const { method, headers } = incoming;
    const passOn = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    incoming.pipe(request({ hostname, port, method, headers, agent }, passOn));
  });
}
