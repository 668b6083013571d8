import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { spawnProgram } from '../support/cli.ts';

test('a note that is retried after its account has moved is delivered once, and the next one follows', async () => {
  const example = fileURLToPath(new URL('../../examples/relay-notes.js', import.meta.url));
  const lines = [
    'Alice is at North',
    'Bob is at East',
    `East delivers "Hello" to Bob's phone`,
    'Bob is at South',
    'East knows that Bob has left',
    'East answers the retry with target_accepted',
    `South delivers "Hello again" to Bob's new phone`,
  ];
  expect(await spawnProgram(example).exited).toEqual({
    code: 0,
    stdout: `${lines.join('\n')}\n`,
    stderr: '',
  });
});
