import { dirname } from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { WaystoneError } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import { SETTINGS } from './catalog.ts';
import { nearMisses, noSuchSetting } from './suggest.ts';

/** A setting as it was written, and where. */
export interface Given {
  readonly text: string;
  readonly origin: string;
  readonly directory?: string;
}

const BACKSLASH =
  "a backslash between double quotes begins an escape: put a Windows path in single quotes, as in 'C:\\waystone'";

/** Each setting in a TOML file by its key, as the text that its flag would take. No error quotes the file. */
export async function readConfigFile(path: string, givenBy: string): Promise<Map<string, Given>> {
  const text = await readTextFile(path, { name: `the file given to ${givenBy}` });
  const given = new Map<string, Given>();
  for (const [key, value] of entriesOf(parseToml(text, path))) {
    const origin = `${key} in ${path}`;
    given.set(key, { text: textOf(key, value, origin), origin, directory: dirname(path) });
  }
  return given;
}

function parseToml(text: string, path: string): object {
  try {
    return parse(text, { integersAsBigInt: true });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const line = text.split('\n')[error.line - 1] ?? '';
    throw new WaystoneError('misuse', `${path}, line ${error.line}: ${causeOf(error, line)}`);
  }
}

function causeOf({ message }: TomlError, line: string): string {
  if (/\r./.test(line)) return 'its lines end in a carriage return alone: save it with LF or CRLF';
  if (line.startsWith('```')) return 'remove the ``` lines, which were copied with the example';
  if (/"[^"]*\\/.test(line)) return BACKSLASH;
  if (/[^\S \t\r]/.test(line)) return 'it has a no-break or other unusual space: retype it with plain ones';
  const [reason = ''] = message.split('\n');
  return /=\s*[^\s"'[]/.test(line) ? `${reason}; text needs straight quotes, as in storage = "2GB"` : reason;
}

function entriesOf(table: object, prefix = ''): [key: string, value: unknown][] {
  return Object.entries(table).flatMap(([name, value]) =>
    typeof value === 'object' && !Array.isArray(value) && !(value instanceof Date)
      ? entriesOf(value, `${prefix}${name}.`)
      : [[prefix + name, value]],
  );
}

function textOf(key: string, value: unknown, origin: string): string {
  const refusal = (why: string): WaystoneError => new WaystoneError('misuse', `${origin}: ${why}`);
  const setting = SETTINGS.find((setting) => setting.key === key);
  if (!setting) throw refusal(whyUnknown(key));
  if (setting.isToggle && typeof value === 'boolean') return String(value);
  const items = setting.isList && Array.isArray(value) ? value : [value];
  if (!items.every((item) => ['string', 'bigint', 'number'].includes(typeof item))) {
    throw refusal(`expected <${setting.value}> in quotes${setting.isList ? ', or an array of them' : ''}`);
  }
  const text = items.length === 0 ? 'none' : items.join(',');
  // "C:\temp\new" is good TOML, with a tab and a line feed in it.
  if (!setting.isList && /\p{Cc}/u.test(text)) throw refusal(BACKSLASH);
  return text;
}

function whyUnknown(key: string): string {
  const keys = SETTINGS.map((setting) => setting.key);
  const name = key.slice(key.lastIndexOf('.') + 1);
  if (keys.includes(name)) return `put ${name} at the top of the file, above any [section]`;
  return noSuchSetting(nearMisses(key, keys));
}
