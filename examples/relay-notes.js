// Three relays that embed the DHT, and deliver signed notes between accounts. Bob moves between a note and its
// retry, which is not delivered twice, and the next note follows him.
// Usage: npm run build && node examples/relay-notes.js
import { once } from 'node:events';
import { createServer } from 'node:http';
import {
  accountOf,
  canonicalJson,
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
    // The descriptor and route lookups. Your own HTTP methods would go in a third argument, `next`.
    onListening: (joining) => server.on('request', relayHandler(joining)),
  });

  // In the order of the protocol's `message.deliver`. A RelayError reaches the calling relay with its code.
  const accepted = new Map(); // A real relay keeps these on disk, for its `message_retention`.
  async function deliver(params) {
    const key = JSON.stringify([params.note?.from, params.note?.message_id]);
    const content = String(canonicalJson(params));
    // A repeat is answered first. After `route_stale`, its sender would deliver it again at the new home.
    if (!accepted.has(key)) {
      // Noted before anything is awaited, so that a repeat that comes meanwhile shares the result.
      const result = accept(params.note);
      accepted.set(key, { content, result });
      result.catch(() => accepted.delete(key));
    }
    const earlier = accepted.get(key);
    if (earlier.content !== content) throw new RelayError('state_conflict', 'that id is of another note');
    return earlier.result;
  }

  async function accept(note) {
    // This fails with `route_stale` or `target_not_local` unless the account is ours.
    const devices = await node.deviceStates.get(note?.to);
    if (!devices) throw new RelayError('device_unknown', 'the account has no devices');
    const { route: sender } = await node.resolve(note.from, { maxAgeMs: 60_000 });
    verifySigned(note, { context, field: 'signature', publicKey: sender.account_public_key });
    console.log(`${name} delivers "${note.text}" to ${Buffer.from(devices.bytes)}`);
    return { status: 'target_accepted', accepted_at: Math.floor(Date.now() / 1000) };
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

async function noteFrom(from, to, text) {
  const body = {
    $type: 'example.note',
    message_id: crypto.randomUUID(),
    from: from.account,
    to: to.account,
    text,
  };
  return { ...body, signature: await signatureOf(context, body, from.signer) };
}

const relays = [await startRelay('North'), await startRelay('East'), await startRelay('South')];
const [north, east, south] = relays;
const [alice, bob] = [newUser('Alice'), newUser('Bob')];

await settle(alice, north, "Alice's laptop");
await settle(bob, east, "Bob's phone");
// A sender notes where a message went, since a retry must go to the same relay.
const hello = await noteFrom(alice, bob, 'Hello');
const target = { relayId: (await north.node.resolve(bob.account)).route.relay_id };
await north.node.call(target, 'note.deliver', { note: hello });

await Promise.all([once(east.departure, 'moved'), settle(bob, south, "Bob's new phone")]);
console.log('East knows that Bob has left');
// As if the first answer had been lost.
const { status } = await north.node.call(target, 'note.deliver', { note: hello });
console.log(`East answers the retry with ${status}`);

// A call by account follows the move.
await north.node.call({ account: bob.account }, 'note.deliver', {
  note: await noteFrom(alice, bob, 'Hello again'),
});

await Promise.all(relays.map((relay) => relay.close()));
