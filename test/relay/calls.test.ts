import { describe, expect, test } from 'vitest';
import { accountOf, RelayError } from '../../src/api/relay.ts';
import { signDescriptor } from '../../src/relay/objects/descriptor.ts';
import { context, finalRoute, idOf, json, peerIdNamed, refusal, signerNamed } from './fixtures.ts';
import { virtualNetwork } from './virtual-network.ts';

const alice = signerNamed('alice');
const account = accountOf(context, alice.publicKey);

/** Each relay answers `where` with its index if it is the account's home, and notes every call. */
async function hosts(size) {
  const world = await virtualNetwork(0);
  const calls = [];
  for (let index = 0; index < size; index++) world.register(signerNamed(`relay ${index}`));
  for (let index = 0; index < size; index++) {
    async function relayRpc(call) {
      calls.push({ index, ...call });
      if (world.relays[index].handle) return world.relays[index].handle(call);
      await world.relays[index].confirmHome(call.params.account);
      return index;
    }
    await world.add({ relayRpc });
  }
  const settle = async (index, revision) =>
    world.run(world.relays[index].publish(await world.relays[index].draft(alice, { revision })));
  const where = (index) => world.run(world.relays[index].call({ account }, 'where', { account }));
  /** The first relay misses the move. */
  async function moveUnseen(index, revision) {
    world.relays[0].silent = true;
    await settle(index, revision);
    world.relays[0].silent = false;
  }
  return { ...world, calls, settle, where, moveUnseen };
}

describe('by relay id', () => {
  test('a call gives its result, a notification nothing, and the callee learns who sent each', async () => {
    const { relays, calls, run } = await hosts(2);
    const [caller, callee] = relays;
    callee.handle = ({ params }) => params.echo;
    const target = { relayId: callee.relayId };
    expect(await run(caller.call(target, 'echo', { echo: ['é', 1] }))).toEqual(['é', 1]);
    expect(await run(caller.call(target, 'echo'))).toBeNull();
    expect(await run(caller.notify(target, 'hint', { echo: 1 }))).toBeUndefined();
    const { relayId, peerId } = caller;
    expect(calls.at(-1)).toEqual({
      index: 1,
      relayId,
      peerId,
      method: 'hint',
      params: { echo: 1 },
      isNotification: true,
    });
  });

  test("a refusal arrives with the protocol's code and data, and a failure gives nothing away", async () => {
    const { relays, run } = await hosts(2);
    const failWith = (error) => {
      relays[1].handle = () => Promise.reject(error);
      return run(relays[0].call({ relayId: relays[1].relayId }, 'any')).catch((reason) => reason);
    };
    expect(
      await failWith(new RelayError('rate_limited', 'wait', { data: { retry_after: 30 } })),
    ).toMatchObject({
      ...{ code: 'limit', protocolCode: 'rate_limited', rpcCode: -32030, httpStatus: 429 },
      data: { retry_after: 30 },
    });
    const withData = (data) => failWith(new RelayError('rate_limited', 'wait', { data }));
    expect((await withData({ retry_after: 1.5 })).data).toEqual({ retry_after: 2 });
    expect(await withData({ load: 0.5 })).toEqual(refusal('internal_error'));
    expect(await failWith(new Error('a secret'))).toEqual(refusal('internal_error', /"internal error"$/));
  });

  test.each([
    ['is not JSON', '{'],
    ['repeats a name', '{"jsonrpc":"2.0","id":1,"result":1,"result":2}'],
    ['has another id', '{"jsonrpc":"2.0","id":2,"result":1}'],
    ['has both outcomes', '{"jsonrpc":"2.0","id":1,"result":1,"error":{"code":-32010,"message":""}}'],
    ['has neither', '{"jsonrpc":"2.0","id":1}'],
    ['has an unknown code', '{"jsonrpc":"2.0","id":1,"error":{"code":7,"message":""}}'],
    [
      'asks for a negative wait',
      '{"jsonrpc":"2.0","id":1,"error":{"code":-32030,"message":"","data":{"retry_after":-1}}}',
    ],
  ])('a response that %s is bad_gateway', async (_, text) => {
    const { relays, run } = await hosts(2);
    relays[1].service.answerCall = async () => Buffer.from(text);
    await expect(run(relays[0].call({ relayId: relays[1].relayId }, 'any'))).rejects.toEqual(
      refusal('bad_gateway'),
    );
  });

  test('what the protocol cannot carry is refused on the side that made it', async () => {
    const { relays, calls, run } = await hosts(2);
    const target = { relayId: relays[1].relayId };
    const call = (...args) => run(relays[0].call(...args));
    await expect(call(target, 'any', { share: 0.5 })).rejects.toEqual(refusal('bad_request', /safe integer/));
    await expect(call(target, 'any', [])).rejects.toEqual(refusal('bad_request'));
    await expect(call(target, 'any', { text: 'x'.repeat(1 << 20) })).rejects.toEqual(
      refusal('request_too_large'),
    );
    await expect(call(account, 'any')).rejects.toEqual(refusal('bad_request', /\{ account \}/));
    await expect(call({ relayId: idOf(alice) }, 'any')).rejects.toEqual(refusal('not_found', /not active/));
    await expect(run(relays[0].descriptorOf('0x12'))).rejects.toEqual(refusal('bad_request'));
    expect(calls).toEqual([]);
    for (const result of [0.5, 'x'.repeat(1 << 20)]) {
      relays[1].handle = () => result;
      await expect(call(target, 'any')).rejects.toEqual(refusal('internal_error'));
    }
  });

  test('a relay that never responds is given up on after 30 s, and is not asked twice', async () => {
    const { relays, calls, run } = await hosts(2);
    relays[1].handle = () => new Promise(() => {});
    await expect(run(relays[0].call({ relayId: relays[1].relayId }, 'any'))).rejects.toEqual(
      refusal('temporarily_unavailable', /30 s/),
    );
    expect(calls).toHaveLength(1);
  });

  test('a relay that has a new Peer ID is found through its endpoint', async () => {
    const { relays, restart, run } = await hosts(2);
    const [caller, old] = relays;
    const reborn = await restart(old, {
      peerId: peerIdNamed('new'),
      relayRpc: () => 'here',
      host: { silent: true },
    });
    reborn.silent = false;
    expect(await run(caller.call({ relayId: old.relayId }, 'any'))).toBe('here');
  });

  test('a relay that claims the Peer ID of another cannot have its calls sent there', async () => {
    const { relays, add, calls, run } = await hosts(2);
    const [caller, victim] = relays;
    const thief = await add({ through: [], host: { silent: true } });
    const endpoints = [thief.entry.endpoint, victim.multiaddr];
    thief.endpoint = () => signDescriptor(context, thief.signer, { endpoints, expiresAtMs: 2 ** 42 });
    await expect(run(caller.call({ relayId: thief.relayId }, 'any'))).rejects.toEqual(
      refusal('temporarily_unavailable', /another relay answers/),
    );
    expect(calls).toEqual([]);
  });
});

describe('by account', () => {
  test('a call goes to the home relay, which may be the caller, and one lookup serves a minute', async () => {
    const { relays, settle, where, clock } = await hosts(3);
    await expect(where(0)).rejects.toEqual(refusal('route_not_found'));
    await settle(1, 1);
    expect([await where(0), await where(0), await where(1)]).toEqual([1, 1, 1]);
    const lookups = () => relays.slice(0, 2).map((relay) => relay.status().lookups.found.count);
    expect(lookups()).toEqual([1, 1]);
    await clock.advance(60_000);
    await where(0);
    expect(lookups()).toEqual([2, 2]);
  });

  test('after route_stale, it follows the account to its new home', async () => {
    const { settle, where, moveUnseen, calls } = await hosts(4);
    await settle(1, 1);
    await where(0);
    await moveUnseen(2, 2);
    expect(await where(0)).toBe(2);
    expect(calls.map(({ index }) => index)).toEqual([1, 1, 2]);
  });

  test('it follows when the old home is dead, too', async () => {
    const { relays, settle, where, moveUnseen } = await hosts(5);
    await settle(1, 1);
    await where(0);
    relays[1].stop();
    await moveUnseen(2, 2);
    expect(await where(0)).toBe(2);
  });

  test.each([
    ['no response', () => new Promise(() => {})],
    ['a temporary error', () => Promise.reject(new RelayError('temporarily_unavailable', 'busy'))],
  ])('after %s the old home may have acted, so only a later call goes to the new one', async (_, handle) => {
    const { relays, settle, where, moveUnseen, calls } = await hosts(4);
    await settle(1, 1);
    await where(0);
    await moveUnseen(2, 2);
    relays[1].handle = handle;
    await expect(where(0)).rejects.toMatchObject({
      protocolCode: 'temporarily_unavailable',
      sentTo: relays[1].relayId,
    });
    expect(await where(0)).toBe(2);
    expect(calls.map(({ index }) => index)).toEqual([1, 1, 2]);
  });

  test('without a newer route to another home, the error stands and nothing is sent again', async () => {
    const { relays, settle, where, moveUnseen, calls } = await hosts(4);
    await settle(1, 1);
    await where(0);
    await moveUnseen(1, 2);
    relays[1].handle = () => Promise.reject(new RelayError('target_not_local', 'not here'));
    await expect(where(0)).rejects.toEqual(refusal('target_not_local', /not here/));
    expect(calls).toHaveLength(2);
  });

  test('a relay that is not the home says which of the three cases it is, with no lookup', async () => {
    const { relays, settle, run, clock } = await hosts(3);
    const [other, home, third] = relays;
    await expect(run(other.confirmHome(account))).rejects.toEqual(refusal('target_not_local'));
    await settle(1, 1);
    await expect(run(other.confirmHome(account))).rejects.toEqual(refusal('route_stale'));
    await run(third.putValue(other.multiaddr, await finalRoute(alice, third.signer, { revision: 1, clock })));
    await expect(run(other.confirmHome(account))).rejects.toEqual(refusal('invalid_state'));
    expect(other.status().lookups.found.count).toBe(0);
    await expect(run(other.call({ account }, 'where', { account }))).rejects.toEqual(
      refusal('invalid_state'),
    );

    home.silent = true;
    await expect(run(home.confirmHome(account))).rejects.toEqual(refusal('target_not_local'));
  });
});

test('a RelayError turns into the body of an HTTP error', () => {
  const error = new RelayError('state_conflict', 'taken', { data: { revision: 3 } });
  expect([error.httpStatus, `${json(error)}`]).toEqual([
    409,
    '{"code":"state_conflict","message":"taken","data":{"revision":3}}',
  ]);
  expect(() => new RelayError('toString', '')).toThrow(/not one of the protocol's/);
});
