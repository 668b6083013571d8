import { setImmediate as turn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { send } from '../../src/net/calling/http-client.ts';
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
