import { Command } from 'commander';
import { expect, test } from 'vitest';
import { configure, loadSettings } from '../../src/cli/settings/configure.ts';
import { section, toggle } from '../../src/cli/settings/definition.ts';
import { failure } from '../history/fixtures.ts';

const settings = section('', {
  eager: toggle('a toggle'),
  names: { value: 'name', about: 'a list', isList: true, read: (text) => text.split(',') },
});

async function parse(...args) {
  const command = new Command().argument('[argument]');
  let parsed;
  configure(command, { settings, examples: [] }, async ({ eager, names }, argument) => {
    parsed = { eager, names, argument };
  });
  await command.parseAsync(args, { from: 'user' });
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
