import { hash } from 'node:crypto';
import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished } from 'vitest';
import { tempDir } from '../support/temp-dir.ts';

export const LOCAL = { chain: 1337, listen: '127.0.0.1:0', bootnodes: [] };

export const failure = (code, message) =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });

export async function closedAtEnd(opening) {
  const opened = await opening;
  onTestFinished(() => opened.close());
  return opened;
}

/** A logger that keeps its warnings and errors in `lines`. */
export function recordingLog() {
  const lines = [];
  const keep = (fields, message) => lines.push({ ...fields, message });
  return { lines, debug() {}, info() {}, warn: keep, error: keep };
}

/** Flips one bit in the middle of these bytes, wherever the file holds them in one piece. */
export function flipBitOf(path, bytes) {
  const file = readFileSync(path);
  expect(file.includes(bytes)).toBe(true);
  for (let start = file.indexOf(bytes); start >= 0; start = file.indexOf(bytes, start + 1)) {
    const at = start + (bytes.length >> 1);
    overwrite(path, at, Buffer.of(file[at] ^ 4));
  }
}

export function overwrite(path, at, bytes) {
  const descriptor = openSync(path, 'r+');
  writeSync(descriptor, bytes, 0, bytes.length, at);
  closeSync(descriptor);
}

/** What released/write-VERSION.js made with that release. `directory(name)` unpacks one of its data directories. */
function fixtureOf(version) {
  const packed = readFileSync(new URL(`released/directories-${version}.json.gz`, import.meta.url));
  const { files, ...contents } = JSON.parse(gunzipSync(packed));
  function directory(name, dir = tempDir()) {
    mkdirSync(dir, { recursive: true });
    for (const [file, base64] of files[name]) writeFileSync(join(dir, file), base64, 'base64');
    return dir;
  }
  return { ...contents, directory };
}

export const released = fixtureOf('0.1');
export const releasedDirectory = released.directory;
export const released02 = fixtureOf('0.2');

/** In the form of `released.stores[n].records`. */
export function recordsOf(database, tables) {
  const dump = (table) =>
    Array.from(table.keys(), (key) => [key.toString('hex'), hash('sha256', table.get(key))]);
  return Object.fromEntries(tables.map((name) => [name, dump(database.table(name))]));
}
