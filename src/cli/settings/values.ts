import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { WaystoneError } from '../../base/errors.ts';
import { parseDuration } from '../../base/quantities.ts';
import { LOG_LEVELS } from '../output/logger.ts';

// Each reader throws what it expected. Those that load a network's code run only in commands that need it anyway.

const MAX_DAYS = 3650;
/** Timers overflow a little above this. */
const MAX_TIMEOUT = '24d';

const refusal = (message: string): WaystoneError => new WaystoneError('misuse', message);
const isHttpUrl = (text: string): boolean => /^https?:\/\//i.test(text) && URL.parse(text) !== null;

/** No shell expands `~` in a file, or after `=`. */
export function readPath(text: string, directory?: string): string {
  if (/^~([/\\]|$)/.test(text)) return join(homedir(), text.slice(1));
  return directory === undefined ? text : resolve(directory, text);
}

/** Never quotes the text, since a provider's URL may hold a key. */
export function readUrl(text: string): string {
  if (isHttpUrl(text)) return text;
  throw refusal('expected a URL that begins with http:// or https://');
}

/** Also takes the IP:PORT that the server was started with. */
export function readServerUrl(text: string): string {
  const url = /^[^/]+:\d+$/.test(text) ? `http://${text}` : text;
  if (isHttpUrl(url)) return url;
  throw refusal('expected HOST:PORT, or a URL that begins with http:// or https://');
}

export function readRegistry(text: string, directory?: string): string {
  return /^[a-z]+:\/\//i.test(text) ? readUrl(text) : readPath(text, directory);
}

export async function readEndpoint(text: string): Promise<string> {
  const { formatEndpoint, parseEndpoint } = await import('../../base/address.ts');
  return formatEndpoint(parseEndpoint(text));
}

export function readToggle(text: string): boolean {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  if (/^(false|no|off|0)$/i.test(text)) return false;
  throw refusal(`${JSON.stringify(text)} is neither true nor false`);
}

/** Reads one of these words, in any case. */
export function oneOf<Word extends string>(words: readonly Word[]): (text: string) => Word {
  return (text) => {
    const word = words.find((word) => word === text.toLowerCase());
    if (word) return word;
    throw refusal(`${JSON.stringify(text)} is not one of ${words.join(', ')}`);
  };
}

export const readLogLevel = oneOf(LOG_LEVELS);

export function readTimeout(text: string): number {
  const timeoutMs = parseDuration(text);
  if (timeoutMs > 0 && timeoutMs <= parseDuration(MAX_TIMEOUT)) return timeoutMs;
  throw refusal(`${JSON.stringify(text)} is not between 1ms and ${MAX_TIMEOUT}`);
}

export function readDays(text: string): number {
  const days = Number(text);
  if (Number.isInteger(days) && days >= 1 && days <= MAX_DAYS) return days;
  throw refusal(`${JSON.stringify(text)} is not a whole number from 1 to ${MAX_DAYS}`);
}

export async function readChain(text: string): Promise<{ id: number; name: string }> {
  const { id, name } = (await import('../../history/chains.ts')).resolveChain(text);
  return { id, name };
}

export async function readContext(text: string): Promise<string> {
  (await import('../../relay/objects/context.ts')).magicOf(text);
  return text;
}

export async function readMultiaddr(text: string): Promise<string> {
  (await import('../../relay/objects/endpoints.ts')).parseTcpAddress(text);
  return text;
}

export async function readPeer(text: string): Promise<string> {
  (await import('../../relay/transport/peer.ts')).parsePeer(text);
  return text;
}

export async function readEnr(text: string): Promise<string> {
  await (await import('../../portal/inspect.ts')).inspectEnr(text);
  return text;
}

/** `none`, or items with commas or spaces between. */
export function listOf<T>(read: (text: string) => Promise<T>): (text: string) => Promise<T[]> {
  return (text) => Promise.all(text === 'none' ? [] : (text.match(/[^\s,]+/g) ?? []).map(read));
}
