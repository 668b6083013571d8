import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { SharedWork } from '../../../base/async/shared-work.ts';
import { sha256, toHex } from '../../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../../base/errors.ts';
import type { Runtime } from '../../../base/runtime.ts';
import { readBody } from '../../../net/calling/http-client.ts';
import { HttpEndpoint } from '../../../net/calling/http-endpoint.ts';
import { readAtMost } from '../../../net/calling/read-at-most.ts';
import type { AnchorFile } from './public.ts';

/** The largest has 61 kB. */
const MAX_FILE_BYTES = 1024 * 1024;

const isUrl = (place: string): boolean => /^https?:\/\//i.test(place);

/** Gets anchor files, checks each against its digest, and keeps them in the data directory. */
export class AnchorFiles {
  readonly #dataDir: string | undefined;
  readonly #origin: string | undefined;
  readonly #runtime: Runtime;
  readonly #loaded = new Map<AnchorFile, Uint8Array>();
  readonly #loading = new SharedWork<AnchorFile, Uint8Array>();
  readonly #hostsAsked = new Set<string>();

  /** `origin` is a folder, a URL or `none`. Without it, each file comes from where it is published. */
  constructor(
    { dataDir, origin }: { dataDir: string | undefined; origin: string | undefined },
    runtime: Runtime,
  ) {
    this.#dataDir = dataDir;
    this.#origin = origin;
    this.#runtime = runtime;
  }

  /** Throws 'unverifiable' if no place gives the right bytes. */
  async read(file: AnchorFile, signal: AbortSignal | undefined): Promise<Uint8Array> {
    const bytes =
      this.#loaded.get(file) ?? (await this.#loading.run(file, (shared) => this.#load(file, shared), signal));
    this.#loaded.set(file, bytes);
    return bytes;
  }

  async #load(file: AnchorFile, signal: AbortSignal): Promise<Uint8Array> {
    const folder = this.#dataDir === undefined ? undefined : join(this.#dataDir, 'anchors');
    // One that is missing or damaged is fetched again.
    const kept = folder && (await this.#take(file, folder, signal).catch(() => undefined));
    if (kept) return kept;

    const failures: string[] = [];
    for (const place of this.#origin === 'none' ? [] : this.#origin ? [this.#origin] : file.places) {
      try {
        const bytes = await this.#take(file, place, signal);
        if (folder) await this.#keep(join(folder, file.name), bytes);
        return bytes;
      } catch (error) {
        signal.throwIfAborted();
        failures.push(`${isUrl(place) ? URL.parse(place)?.origin : place}: ${messageOf(error)}`);
      }
    }
    const cause = failures.length > 0 ? [...new Set(failures)].join('; ') : '--anchors is none';
    throw new WaystoneError(
      'unverifiable',
      `cannot get the anchor file ${file.name} (${cause}): name a folder or a URL that has it with --anchors`,
    );
  }

  async #take(file: AnchorFile, place: string, signal: AbortSignal): Promise<Uint8Array> {
    const bytes = isUrl(place)
      ? await this.#download(file, place, signal)
      : await readAtMost(createReadStream(join(place, file.name)), MAX_FILE_BYTES);
    if (bytes && toHex(sha256(bytes)) === file.sha256) return bytes;
    throw new WaystoneError(
      'invalid',
      `its SHA-256 is not ${file.sha256.slice(2)}, so it is another version, or was changed when it was saved`,
    );
  }

  async #download({ name }: AnchorFile, place: string, signal: AbortSignal): Promise<Uint8Array> {
    const endpoint = new HttpEndpoint(place, 'the anchors', this.#runtime.clock);
    if (!this.#hostsAsked.has(endpoint.label)) {
      this.#hostsAsked.add(endpoint.label);
      this.#runtime.log.info({ host: endpoint.label }, 'asking for anchor files, whose digests are built in');
    }
    return endpoint
      .exchange({ file: name, signal }, (reply) => readBody(reply, MAX_FILE_BYTES))
      .finally(() => endpoint.close());
  }

  /** A proof does not depend on it, so a failure is only logged. */
  async #keep(path: string, bytes: Uint8Array): Promise<void> {
    const partial = `${path}.${randomUUID()}`;
    try {
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      await writeFile(partial, bytes);
      await rename(partial, path);
    } catch (error) {
      this.#runtime.log.warn({ path, error }, 'cannot keep an anchor file');
      await rm(partial, { force: true }).catch(() => {});
    }
  }
}
