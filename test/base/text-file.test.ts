import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../../src/base/text-file.ts';
import { tempDir } from '../support/temp-dir.ts';

const MIB = 2 ** 20;
const name = 'the file given to --abi';

function saved(content, size = undefined) {
  const path = join(tempDir(), 'file');
  writeFileSync(path, content);
  if (size) truncateSync(path, size);
  return path;
}

test('a file is read up to its limit, without its byte order mark', async () => {
  expect(await readTextFile(saved('\ufeffé\r\n'), { name })).toBe('é\r\n');
  expect(await readTextFile(saved('a'.repeat(2 * MIB)), { name, maxMiB: 2 })).toHaveLength(2 * MIB);
});

test.each([
  ['one byte too large', () => saved('a'.repeat(MIB + 1)), 'it is larger than 1 MiB'],
  ['too large for memory', () => saved('', 64 * 2 ** 30), 'it is larger than 1 MiB'],
  ['missing', () => join(tempDir(), 'absent'), 'there is no such file'],
  ['a folder', tempDir, 'it is a folder'],
  ['in Latin-1', () => saved(Buffer.from('café', 'latin1')), 'it is in another encoding: save it as UTF-8'],
  ['in UTF-16', () => saved(Buffer.from('[]', 'utf16le')), 'it is in another encoding: save it as UTF-8'],
])('a file that is %s is refused with the cause, and without its path', async (_, path, cause) => {
  await expect(readTextFile(path(), { name })).rejects.toMatchObject({
    code: 'misuse',
    message: `cannot read ${name}: ${cause}`,
  });
});

test.skipIf(process.platform === 'win32')('a device with no end is refused too', async () => {
  await expect(readTextFile('/dev/zero', { name })).rejects.toThrow('it is larger than 1 MiB');
});

test("an aborted read rejects with the signal's reason", async () => {
  await expect(readTextFile(saved('a'), { name, signal: AbortSignal.abort('why') })).rejects.toBe('why');
});
