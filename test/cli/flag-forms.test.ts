import { Command } from 'commander';
import { expect, test } from 'vitest';
import { defineCommand } from '../../src/cli/command.ts';
import { section } from '../../src/cli/settings/definition.ts';
import { toggle } from '../../src/cli/settings/kinds.ts';
import { loadSettings } from '../../src/cli/settings/load.ts';
import { failure } from '../history/fixtures.ts';

const settings = section('', {
  eager: toggle('a toggle'),
  names: { value: 'name', about: 'a list', isList: true, read: (text) => text.split(',') },
});

async function parse(...args) {
  const program = new Command();
  let parsed;
  async function run({ eager, names }, { args: [argument] }) {
    parsed = { eager, names, argument };
  }
  defineCommand({ name: 'try', about: '', argument: ['[argument]', ''], settings, examples: [], run })(
    program,
  );
  await program.parseAsync(['try', ...args], { from: 'user' });
  return parsed;
}

test("a toggle's flag takes no value, and has a form that turns it off", async () => {
  expect(await parse()).toEqual({});
  expect(await parse('--eager', 'x')).toEqual({ eager: true, argument: 'x' });
  expect(await parse('--no-eager')).toEqual({ eager: false });
});

test('a toggle refuses a word that is neither true nor false', async () => {
  expect(await loadSettings(settings, { eager: 'Off' }, {})).toEqual({ eager: false });
  await expect(loadSettings(settings, { eager: 'maybe' }, {})).rejects.toEqual(failure('misuse', /--eager/));
});

test("a list's flag may be repeated, and loses none of its values", async () => {
  expect(await parse('--names', 'a,b', '--names', 'c', 'x')).toEqual({
    names: ['a', 'b', 'c'],
    argument: 'x',
  });
});
