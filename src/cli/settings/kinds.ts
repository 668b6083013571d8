// The kinds of value that settings take. Each reader throws what it expected. Those that load a network's code
// run only in commands that need it anyway.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { WaystoneError } from '../../base/errors.ts';
import { parseDuration, parseSize } from '../../base/quantities.ts';
import { LOG_LEVELS } from '../output/logger.ts';
import type { Definition } from './definition.ts';

/** Makes a setting's definition from its help, and its default if it has one. */
interface Kind<T> {
  (about: string): Definition<T>;
  (about: string, fallback: string): Definition<T> & { default: string };
}

const MAX_DAYS = 3650;
/** Timers overflow a little above this. */
const MAX_TIMEOUT = '24d';

/** `value` stands for the value in help. */
function kind<T>(value: string, read: Definition<T>['read'], traits?: Partial<Definition<T>>): Kind<T> {
  return ((about: string, fallback?: string) => ({
    value,
    about,
    default: fallback,
    read,
    ...traits,
  })) as Kind<T>;
}

/** `none`, or items with commas or spaces between. */
function list<T>(value: string, readItem: (text: string) => T | Promise<T>): Kind<Promise<T[]>> {
  const read = (text: string): Promise<T[]> =>
    Promise.all(text === 'none' ? [] : (text.match(/[^\s,]+/g) ?? []).map(readItem));
  return kind(value, read, { isList: true });
}

/** One of these words, in any case. */
function choice<Word extends string>(value: string, words: readonly Word[]): Kind<Word> {
  return kind(
    value,
    (text) =>
      words.find((word) => word === text.toLowerCase()) ?? refuse(text, `not one of ${words.join(', ')}`),
  );
}

function refuse(text: string, why: string): never {
  throw new WaystoneError('misuse', `${JSON.stringify(text)} is ${why}`);
}

/** No shell expands `~` in a file, or after `=`. */
export function readPath(text: string, directory?: string): string {
  if (/^~([/\\]|$)/.test(text)) return join(homedir(), text.slice(1));
  return directory === undefined ? text : resolve(directory, text);
}

/** Never quotes the text, since a provider's URL may hold a key. */
function readUrl(text: string, orElse = ''): string {
  if (/^https?:\/\//i.test(text) && URL.parse(text)) return text;
  throw new WaystoneError('misuse', `expected ${orElse}a URL that begins with http:// or https://`);
}

/** Also takes the IP:PORT that the server was started with. */
export function readServerUrl(text: string): string {
  return readUrl(/^[^/]+:\d+$/.test(text) ? `http://${text}` : text, 'HOST:PORT, or ');
}

function readPathOrUrl(text: string, directory?: string): string {
  return /^[a-z]+:\/\//i.test(text) ? readUrl(text) : readPath(text, directory);
}

function readToggle(text: string): boolean {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  return /^(false|no|off|0)$/i.test(text) ? false : refuse(text, 'neither true nor false');
}

/** Splits at the commas that no parenthesis encloses. */
function readEvents(text: string): string[] {
  const events = [''];
  let depth = 0;
  for (const character of text) {
    depth += Number(character === '(') - Number(character === ')');
    if (character === ',' && depth === 0) events.push('');
    else events[events.length - 1] += character;
  }
  return events;
}

export const toggle = kind('true|false', readToggle, { isToggle: true });
export const file = kind('file', readPath);
export const directory = kind('dir', readPath);
export const size = kind('size', parseSize);
export const sizeEachSecond = kind('size', (text) => parseSize(text.replace(/\/s$/i, '')));
export const logLevel = choice('level', LOG_LEVELS);
export const url = kind('url', (text) => readUrl(text));
export const urls = list('urls', (text) => readUrl(text));
export const urlOrNone = kind('url', (text) => (text === 'none' ? text : readUrl(text)));
export const serverUrl = kind('url', readServerUrl);

export const duration = kind('duration', (text) => {
  const durationMs = parseDuration(text);
  const isInRange = durationMs > 0 && durationMs <= parseDuration(MAX_TIMEOUT);
  return isInRange ? durationMs : refuse(text, `not between 1ms and ${MAX_TIMEOUT}`);
});

export const endpoint = kind('ip:port', async (text) => {
  const { formatEndpoint, parseEndpoint } = await import('../../base/address.ts');
  return formatEndpoint(parseEndpoint(text));
});

// Portal and History

export const nat = choice('upnp|none', ['upnp', 'none']);

export const anchors = kind('dir|url|none', (text, directory) =>
  text === 'none' ? text : readPathOrUrl(text, directory),
);

export const chain = kind('chain', async (text) => {
  const { id, name } = (await import('../../history/chains.ts')).resolveChain(text);
  return { id, name };
});

export const genesis = kind('file', async (text, directory) => {
  const path = readPath(text, directory);
  return { path, chain: await (await import('../../history/genesis.ts')).chainFrom({ genesis: path }) };
});

export const block = kind('block', async (text) =>
  (await import('../../history/range.ts')).parseBlockNumber(text),
);

export const checkpoint = kind('number:hash', async (text) => {
  (await import('../../history/chain/anchors/checkpoint.ts')).parseCheckpoint(text);
  return text;
});

export const beaconRoot = kind('root', async (text) =>
  (await import('../../history/chain/beacon/config.ts')).parseBlockRoot(text),
);

export const enrs = list('enrs', async (text) => {
  await (await import('../../portal/inspect.ts')).inspectEnr(text);
  return text;
});

// The gateway

export const methods = list('methods', async (text) =>
  (await import('../../server/gateway/forwarding.ts')).parseForwarded(text),
);

export const origins = list('origins', async (text) =>
  (await import('../../net/http-access.ts')).parseOrigin(text),
);

export const hostNames = list('names', async (text) =>
  (await import('../../net/http-access.ts')).parseHostName(text),
);

export const calls = kind('calls', (text) =>
  /^[1-9]\d{0,8}$/.test(text) ? Number(text) : refuse(text, 'not a whole number from 1 up, such as 500'),
);

// Exports. The export checks most of these itself, since what it allows depends on the table.

export const table = kind('table', (text) => text.toLowerCase());
export const events = kind('signature', readEvents, { isList: true });
export const names = list('names', String);
export const addresses = list('addresses', String);
export const topics = list('topics', String);

/** Resolving a path drops the slash that makes it a folder. */
export const fileOrFolder = kind('path', (text, directory) =>
  readPath(text, directory).replace(/\/?$/, /[/\\]$/.test(text) ? '/' : ''),
);

export const blockCount = kind('blocks', (text) =>
  /^\d+(_\d+|,\d{3})*$/.test(text)
    ? Number(text.replaceAll(/[_,]/g, ''))
    : refuse(text, 'not a number of blocks, such as 10000'),
);

export const shard = kind('i/n', (text) => {
  const [, index, count] =
    /^(\d+) *\/ *(\d+)$/.exec(text) ?? refuse(text, 'not I/N, such as 0/4 for the first of four');
  return { index: Number(index), count: Number(count) };
});

// The relay DHT

export const registry = kind('file|url', readPathOrUrl);
export const neoAddress = kind('address', (text) => text);
export const multiaddr = kind('multiaddr', readMultiaddr);
export const multiaddrs = list('multiaddr...', readMultiaddr);

async function readMultiaddr(text: string): Promise<string> {
  (await import('../../relay/objects/endpoints.ts')).parseTcpAddress(text);
  return text;
}

export const peers = list('multiaddr...', async (text) => {
  (await import('../../relay/transport/peer.ts')).parsePeer(text);
  return text;
});

export const context = kind('context', async (text) => {
  (await import('../../relay/objects/context.ts')).magicOf(text);
  return text;
});

export const days = kind('days', (text) => {
  const count = Number(text);
  const isInRange = Number.isInteger(count) && count >= 1 && count <= MAX_DAYS;
  return isInRange ? count : refuse(text, `not a whole number from 1 to ${MAX_DAYS}`);
});
