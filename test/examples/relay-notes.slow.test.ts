import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { spawnProgram } from '../support/cli.ts';

test('a note reaches its account, and the next follows it to a third relay', async () => {
  const example = fileURLToPath(new URL('../../examples/relay-notes.js', import.meta.url));
  const lines = [
    'Alice is at North',
    'Bob is at East',
    `East delivers "Hello" to Bob's phone`,
    'Bob is at South',
    'East knows that Bob has left',
    `South delivers "Hello again" to Bob's new phone`,
  ];
  expect(await spawnProgram(example).exited).toEqual({
    code: 0,
    stdout: `${lines.join('\n')}\n`,
    stderr: '',
  });
});
