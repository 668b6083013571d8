import { hash } from 'node:crypto';
import { getEventListeners } from 'node:events';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mayRefer, parseEndpoint, subnetOf } from '../../src/base/address.ts';
import { untilAborted, withAnySignal } from '../../src/base/async/abort.ts';
import { Quota } from '../../src/base/async/quota.ts';
import { SharedWork } from '../../src/base/async/shared-work.ts';
import { fromHex, hexDigits, sha256, toBigInt } from '../../src/base/bytes.ts';
import { Lru } from '../../src/base/lru.ts';
import { formatSize, parseSize } from '../../src/base/quantities.ts';

const never = new Promise(() => {});

test('a thousand waiters put one listener on a signal, and all hear it', async () => {
  const controller = new AbortController();
  const waits = Array.from({ length: 1000 }, () =>
    withAnySignal([controller.signal], (signal) => untilAborted(never, signal)).catch((reason) => reason),
  );
  expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);
  controller.abort('stop');
  expect(new Set(await Promise.all(waits))).toEqual(new Set(['stop']));
});

test('shared work runs once, and is aborted only when its last caller leaves', async () => {
  const shared = new SharedWork();
  const signals = [];
  const callers = [new AbortController(), new AbortController()];
  const work = (signal) => {
    signals.push(signal);
    return untilAborted(never, signal);
  };
  const runs = callers.map(({ signal }) => shared.run('key', work, signal).catch(() => {}));
  callers[0].abort();
  await runs[0];
  expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
  callers[1].abort();
  await runs[1];
  expect([signals[0].aborted, shared.has('key')]).toEqual([true, false]);
});

test('a quota holds each peer and all of them to its limits, and serves waiters as shares come back', async () => {
  const quota = new Quota({ total: 3, perPeer: 2 });
  const first = quota.tryTake('a', 2);
  expect([quota.tryTake('a'), quota.tryTake('b', 2)]).toEqual([undefined, undefined]);
  const oversized = quota.take('b', 10, undefined);
  first();
  first();
  (await oversized)();
  expect(quota.used).toBe(0);
});

test('an Lru forgets what was used least recently', () => {
  const lru = new Lru(2);
  lru.set('a', 1);
  lru.set('b', 2);
  lru.get('a');
  lru.set('c', 3);
  expect([...lru].map(([key]) => key)).toEqual(['a', 'c']);
});

test.each([
  ['8.8.8.8', '1.1.1.1', true],
  ['8.8.8.8', '10.0.0.1', false],
  ['8.8.8.8', '127.0.0.1', false],
  ['8.8.8.8', '::ffff:127.0.0.1', false],
  ['8.8.8.8', '169.254.0.1', false],
  ['10.0.0.1', '192.168.1.1', true],
  ['10.0.0.1', '::1', false],
  ['127.0.0.1', '127.0.0.1', true],
  ['127.0.0.1', '224.0.0.1', false],
  ['127.0.0.1', '0.0.0.0', false],
])('may %s refer us to %s: %s', (from, to, allowed) => {
  expect(mayRefer(from, to)).toBe(allowed);
});

test('only public addresses have a subnet', () => {
  expect(['8.8.8.8', '::ffff:8.8.8.9', '127.0.0.1'].map(subnetOf)).toEqual(['8.8.8', '8.8.8', undefined]);
});

test('endpoints, sizes and hex read as people write them, or are refused', () => {
  expect(parseEndpoint('localhost:0')).toEqual({ ip: '127.0.0.1', port: 0 });
  expect(parseEndpoint('[0:0::1]:9009')).toEqual({ ip: '::1', port: 9009 });
  for (const text of ['9009', '::1:9009', '1.2.3.4:70000'])
    expect(() => parseEndpoint(text)).toThrow('IP:PORT');
  expect(['2GB', '1.5 gib', '500M', '0'].map(parseSize)).toEqual([2e9, 1.5 * 2 ** 30, 5e8, 0]);
  for (const text of ['', '-1GB', '1,5GB', 'big']) expect(() => parseSize(text)).toThrow('not a size');
  expect([0, 999_999, 1_590_000].map(formatSize)).toEqual(['0 B', '1 MB', '1.59 MB']);
  for (const text of ['0xabc', '0xzz', '0x12 4', '0x1\u0161']) expect(() => fromHex(text)).toThrow('hex');
});

test.each([0, 1, 32_768, 70_001])('the hex digits of %i bytes are those that Buffer gives', (length) => {
  const bytes = Uint8Array.from({ length: length + 1 }, (_, at) => at % 251).subarray(1);
  expect(hexDigits(bytes).toString()).toBe(Buffer.from(bytes).toString('hex'));
});

test('bytes make the number and the hash that hex and OpenSSL give', () => {
  fc.assert(
    fc.property(fc.uint8Array({ minLength: 30, maxLength: 34 }), (bytes) => {
      expect(toBigInt(bytes)).toBe(BigInt(`0x${Buffer.from(bytes).toString('hex')}`));
      expect(sha256(bytes)).toStrictEqual(hash('sha256', bytes, 'buffer'));
    }),
  );
});
