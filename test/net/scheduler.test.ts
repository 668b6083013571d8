import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Scheduler } from '../../src/net/serving/scheduler.ts';

const settled = () => new Promise(setImmediate);

function rig(limits = { turns: 256, bytes: 1000 }) {
  const scheduler = new Scheduler(limits);
  const running = [];
  function ask(caller, kind, turns = 1) {
    const leaving = new AbortController();
    const call = { caller, turns, leaving };
    Promise.resolve(scheduler.start({ caller, kind, turns, signal: leaving.signal })).then(
      (share) => running.push(Object.assign(call, { share })),
      () => {},
    );
    return call;
  }
  const flood = (caller, kind, turns) => Array.from({ length: 300 }, () => ask(caller, kind, turns));
  return { scheduler, running, ask, flood };
}

const startedOf = (calls) => calls.filter(({ share }) => share).length;

test('one caller leaves room for its own other calls, and for a heavy call of another', async () => {
  const { ask, flood } = rig();
  const searches = flood('a', 'search', 32);
  const others = [ask('a', 'light'), ask('a', 'light'), ask('b', 'search', 32)];
  await settled();
  expect([startedOf(searches), startedOf(others)]).toEqual([3, 3]);
});

test('callers that came late get as many turns as the one that came first', async () => {
  const { flood, running } = rig();
  const floods = [...'abcd'].map((caller) => flood(caller, 'search', 32));
  for (let ended = 0; ended < 400; ended++) {
    await settled();
    running.shift().share.release();
  }
  const counts = floods.map(startedOf);
  expect(Math.min(...counts)).toBeGreaterThan(0.8 * Math.max(...counts));
});

test('a light call starts at once however many callers are heavy, and whatever memory they hold', async () => {
  const { ask, flood, running } = rig();
  for (let caller = 0; caller < 40; caller++) flood(`heavy ${caller}`, 'search', 32);
  await settled();
  expect(running).toHaveLength(8);
  running[0].share.hold(5000);
  const light = ask('another', 'light');
  await settled();
  expect(light.share).toBeDefined();
});

test('light calls of countless callers stop at twice the limit', async () => {
  const { ask, running } = rig();
  for (let caller = 0; caller < 1000; caller++) ask(String(caller), 'light');
  await settled();
  expect(running).toHaveLength(512);
});

test('every call that is not abandoned ends, and nothing stays held', () => {
  const call = fc.record({
    caller: fc.constantFrom('a', 'b', 'c'),
    kind: fc.constantFrom('x', 'y'),
    turns: fc.constantFrom(1, 32, 100),
    pieces: fc.array(fc.nat(300), { maxLength: 4 }),
    leaves: fc.boolean(),
  });
  return fc.assert(
    fc.asyncProperty(fc.array(call, { maxLength: 40, size: 'max' }), async (calls) => {
      const scheduler = new Scheduler({ turns: 64, bytes: 1000 });
      async function run({ pieces, leaves, ...claim }) {
        const leaving = new AbortController();
        if (leaves) setImmediate(() => leaving.abort());
        const share = await scheduler.start({ ...claim, signal: leaving.signal });
        try {
          for (const bytes of pieces) await Promise.all([share.hold(bytes), settled()]);
          share.finish(100);
        } finally {
          share.release();
        }
      }
      const outcomes = await Promise.allSettled(calls.map(run));
      const stayed = outcomes.filter((_, at) => !calls[at].leaves);
      expect(stayed.filter(({ status }) => status === 'rejected')).toEqual([]);
      expect(scheduler.usedBytes).toBe(0);
    }),
  );
});
