import { createReadStream } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SharedWork } from '../../../base/async/shared-work.ts';
import { sha256, toHex } from '../../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import type { Runtime } from '../../../base/runtime.ts';
import { readBody } from '../../../net/calling/http-client.ts';
import { HttpEndpoint } from '../../../net/calling/http-endpoint.ts';
import { readAtMost } from '../../../net/calling/read-at-most.ts';
import type { Signal } from '../../sources/source.ts';
import type { AnchorFile } from './public.ts';

/** Throws 'unverifiable' if no place gives the right bytes. */
export type AnchorFileReader = (file: AnchorFile, signal: Signal) => Promise<Buffer>;

/** The largest has 61 kB. */
const MAX_FILE_BYTES = 1024 * 1024;

const isUrl = (place: string): boolean => /^https?:\/\//i.test(place);

/**
 * Gets anchor files, checks each against its digest, and keeps them in the data directory. `anchors` is a folder,
 * a URL or `none`. Without it, each file comes from where it is published.
 */
export function anchorFileReader(
  { dataDir, anchors: origin }: { dataDir: string | undefined; anchors?: string },
  { clock, log }: Runtime,
): AnchorFileReader {
  const folder = dataDir === undefined ? undefined : join(dataDir, 'anchors');
  const loaded = new Map<AnchorFile, Buffer>();
  const loading = new SharedWork<AnchorFile, Buffer>();
  const hostsAsked = new Set<string>();

  async function load(file: AnchorFile, signal: AbortSignal): Promise<Buffer> {
    // One that is missing, damaged or half written is fetched again.
    const kept = folder && (await take(file, folder, signal).catch(() => undefined));
    if (kept) return kept;

    const failures = new Set<string>();
    for (const place of origin === 'none' ? [] : origin ? [origin] : file.places) {
      try {
        const bytes = await take(file, place, signal);
        if (folder) await keep(file, folder, bytes);
        return bytes;
      } catch (error) {
        signal.throwIfAborted();
        failures.add(`${isUrl(place) ? URL.parse(place)?.origin : place}: ${messageOf(error)}`);
      }
    }
    const cause = [...failures].join('; ') || '--anchors is none';
    throw new WaystoneError(
      'unverifiable',
      `cannot get the anchor file ${file.name} (${cause}): name a folder or a URL that has it with --anchors`,
    );
  }

  async function take(file: AnchorFile, place: string, signal: AbortSignal): Promise<Buffer> {
    const bytes = isUrl(place)
      ? await download(file, place, signal)
      : await readAtMost(createReadStream(join(place, file.name)), MAX_FILE_BYTES);
    if (bytes && toHex(sha256(bytes)) === file.sha256) return bytes;
    throw new WaystoneError(
      'invalid',
      `its SHA-256 is not ${file.sha256.slice(2)}, so it is another version, or was changed when it was saved`,
    );
  }

  async function download({ name }: AnchorFile, place: string, signal: AbortSignal): Promise<Buffer> {
    const endpoint = new HttpEndpoint(place, 'the anchors', clock);
    const host = endpoint.label;
    if (!hostsAsked.has(host)) log.info({ host }, 'asking for anchor files, whose digests are built in');
    hostsAsked.add(host);
    return endpoint
      .exchange({ file: name, signal }, (reply) => readBody(reply, MAX_FILE_BYTES))
      .finally(() => endpoint.close());
  }

  /** A proof does not depend on it, so a failure is only logged. */
  function keep({ name }: AnchorFile, folder: string, bytes: Buffer): Promise<void> {
    const path = join(folder, name);
    return mkdir(folder, { recursive: true, mode: 0o700 })
      .then(() => writeFile(path, bytes))
      .catch((error: unknown) => log.warn({ path, error }, 'cannot keep an anchor file'));
  }

  return async (file, signal) => {
    const bytes = loaded.get(file) ?? (await loading.run(file, (shared) => load(file, shared), signal));
    loaded.set(file, bytes);
    return bytes;
  };
}
