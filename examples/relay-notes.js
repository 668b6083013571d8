// Three relays that embed the DHT, and deliver signed notes between accounts. Bob moves, and his notes follow him.
// Usage: npm run build && node examples/relay-notes.js
import { once } from 'node:events';
import { createServer } from 'node:http';
import {
  accountOf,
  createRelayNode,
  generateSigner,
  RelayError,
  relayHandler,
  relayIdOf,
  signatureOf,
  signRoute,
  verifySigned,
} from 'waystone/relay';

const context = `neo:1234:0x${'00'.repeat(20)}`;
const entries = [];

async function startRelay(name) {
  const signer = generateSigner();
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `https://127.0.0.1:${server.address().port}/meshline/v1`;
  entries.push({ relay_id: relayIdOf(signer.publicKey), endpoint, status: 'active' });

  const departure = new EventTarget();
  const node = await createRelayNode({
    context,
    signer,
    registry: { list: async () => entries },
    listen: '/ip4/127.0.0.1/tcp/0',
    // A real relay has a certificate, and needs no fetch of its own.
    fetch: (url, init) => fetch(url.replace('https:', 'http:'), init),
    capabilities: ['example.notes.v1'],
    relayRpc: ({ method, params }) => {
      if (method !== 'note.deliver') throw new RelayError('method_not_found', 'there is no such method');
      return deliver(params);
    },
    onAccountMoved: () => departure.dispatchEvent(new Event('moved')),
  });
  // The descriptor and route lookups. Your own HTTP methods would go in a third argument, `next`.
  server.on('request', relayHandler(node));

  // These checks throw a RelayError, which reaches the calling relay with the protocol's code.
  async function deliver({ account, note }) {
    await node.confirmHome(account);
    const { route: sender } = await node.resolve(note.from);
    verifySigned(note, { context, field: 'signature', publicKey: sender.account_public_key });
    if (note.to !== account) throw new RelayError('bad_request', 'the note is for another account');
    const { deviceState } = await node.localRoute(account);
    console.log(`${name} delivers "${note.text}" to ${Buffer.from(deviceState)}`);
    return { delivered: true };
  }

  async function close() {
    await node.close();
    server.close().closeAllConnections();
  }
  return { name, node, departure, close };
}

function newUser(name) {
  const signer = generateSigner();
  return { name, signer, account: accountOf(context, signer.publicKey), revision: 0 };
}

/** The user signs a route that names the relay. The relay commits it together with the user's device state. */
async function settle(user, relay, device) {
  const { signer } = user;
  const draft = await signRoute({ context, signer, relayId: relay.node.relayId, revision: ++user.revision });
  await relay.node.publish(draft, { deviceState: Buffer.from(device) });
  console.log(`${user.name} is at ${relay.name}`);
  user.home = relay;
}

/** The sender's relay finds the recipient's through the DHT. */
async function send(from, { account }, text) {
  const body = { $type: 'example.note', from: from.account, to: account, text };
  const note = { ...body, signature: await signatureOf(context, body, from.signer) };
  await from.home.node.call({ account }, 'note.deliver', { account, note });
}

const relays = [await startRelay('North'), await startRelay('East'), await startRelay('South')];
const [north, east, south] = relays;
const [alice, bob] = [newUser('Alice'), newUser('Bob')];

await settle(alice, north, "Alice's laptop");
await settle(bob, east, "Bob's phone");
await send(alice, bob, 'Hello');

await Promise.all([once(east.departure, 'moved'), settle(bob, south, "Bob's new phone")]);
console.log('East knows that Bob has left');
await send(alice, bob, 'Hello again');

await Promise.all(relays.map((relay) => relay.close()));
