import { once } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { send } from '../../src/net/calling/http-client.ts';
import { chunksUpTo } from '../../src/net/calling/read-at-most.ts';
import { serveOnLoopback } from '../../src/testing/loopback-server.ts';

async function replyOf(answer) {
  const server = await serveOnLoopback(async (_, response) => answer(response));
  onTestFinished(() => server.close());
  return (await send(new URL(server.url))).body;
}

test('a reply that outruns its reader, and then waits, gives no empty chunks meanwhile', async () => {
  const [burst, rest] = [Buffer.alloc(2 ** 21, 1), Buffer.alloc(10, 2)];
  let finish;
  const body = await replyOf((response) => {
    response.setHeader('content-length', burst.length + rest.length);
    response.write(burst);
    finish = () => response.end(rest);
  });
  for (let turns = 0; turns < 200; turns++) await turn();
  let length = 0;
  for await (const chunk of body) {
    // Empty ones would come for ever, since the socket is never read between them.
    expect(chunk.length).toBeGreaterThan(0);
    length += chunk.length;
    if (length === burst.length) finish();
  }
  expect(length).toBe(burst.length + rest.length);
});

test('a reply in chunks of one byte does not cost an object for each', async () => {
  const body = await replyOf(({ socket }) =>
    socket.end(
      `HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n${'1\r\nx\r\n'.repeat(50_000)}0\r\n\r\n`,
    ),
  );
  const chunks = await body.toArray();
  expect(Buffer.concat(chunks).toString()).toBe('x'.repeat(50_000));
  expect(chunks.length).toBeLessThan(500);
});

test('a reply that has come whole is not lost if its server hangs up before it is read', async () => {
  const length = 256 * 1024;
  let hungUp;
  const body = await replyOf(({ socket }) => {
    hungUp = once(socket, 'finish');
    socket.end(`HTTP/1.1 200 OK\r\ncontent-length: ${length}\r\n\r\n${'x'.repeat(length)}`);
  });
  await hungUp;
  for (let turns = 0; turns < 200; turns++) await turn();
  expect(Buffer.concat(await body.toArray())).toHaveLength(length);
});

test("the padding between a reply's chunks is not kept in memory", async () => {
  const padded = `1;${'p'.repeat(60_000)}\r\nx\r\n`;
  const body = await replyOf(({ socket }) =>
    socket.end(`HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n${padded.repeat(100)}0\r\n\r\n`),
  );
  const held = new Set();
  await once(
    body.on('data', ({ buffer }) => held.add(buffer)),
    'end',
  );
  expect([...held].reduce((sum, { byteLength }) => sum + byteLength, 0)).toBeLessThan(200_000);
});

test('bytes that arrive one at a time are gathered into few objects, in order', async () => {
  const bytes = Buffer.from(Array.from({ length: 10_000 }, (_, at) => at % 251));
  const chunks = await chunksUpTo(
    Array.from(bytes, (byte) => Uint8Array.of(byte)),
    bytes.length,
  );
  expect(Buffer.concat(chunks).equals(bytes)).toBe(true);
  expect(chunks.length).toBeLessThan(1100);
});
