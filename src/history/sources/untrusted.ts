import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { noReads, SOURCE_FAULTS, type UntrustedSource } from './source.ts';

/** A source that has failed is asked last for this long, and its failures are logged once in that time. */
const PASSED_OVER_MS = 10 * 60_000;

const nameOf = ({ kind, host }: UntrustedSource): string => `the ${kind} at ${host}`;

/** The mirrors and public endpoints, asked in turn. One that lies, stalls or sends too much is named and goes last. */
export class UntrustedSources {
  readonly reads = noReads();
  readonly #sources: readonly UntrustedSource[];
  readonly #runtime: Runtime;
  readonly #announced = new Set<UntrustedSource>();
  readonly #failedAtMs = new Map<UntrustedSource, number>();

  constructor(sources: readonly UntrustedSource[], runtime: Runtime) {
    this.#sources = sources;
    this.#runtime = runtime;
  }

  get isEmpty(): boolean {
    return this.#sources.length === 0;
  }

  /**
   * Asks each source until one gives a good answer. `ask` checks the answer, and returns undefined or throws if it is not.
   * The error names every source with its reason, and is 'not_found' only if each merely lacked it.
   */
  async first<T>(ask: (source: UntrustedSource) => Promise<T | undefined> | undefined): Promise<T> {
    const failures: WaystoneError[] = [];
    const reasons: string[] = [];
    for (const untried = [...this.#sources]; untried.length > 0; ) {
      const at = untried.findIndex((each) => !this.#isPassedOver(each));
      const [source] = untried.splice(Math.max(at, 0), 1) as [UntrustedSource];
      try {
        const asking = ask(source);
        if (asking) this.#announce(source);
        const found = await asking;
        this.reads[found === undefined ? 'lacking' : 'answered']++;
        if (found !== undefined) return found;
        reasons.push(`${nameOf(source)}: it does not have it`);
      } catch (error) {
        if (!hasCode(error, ...SOURCE_FAULTS)) throw error;
        reasons.push(`${nameOf(source)}: ${error.message}`);
        if (error.code === 'not_found') this.reads.lacking++;
        else failures.push(this.#passOver(source, error));
      }
    }
    const code = failures.some(({ code }) => code === 'unreachable') ? 'unreachable' : 'invalid';
    throw new WaystoneError(failures[0] ? code : 'not_found', reasons.join('; '), { cause: failures[0] });
  }

  close(): void {
    for (const source of this.#sources) source.close();
  }

  /** Tells the user of a host the first time that it is asked. */
  #announce(source: UntrustedSource): void {
    if (this.#announced.has(source)) return;
    this.#announced.add(source);
    const what = source.kind === 'mirror' ? 'a mirror' : 'a public endpoint';
    this.#runtime.log.info({ host: source.host }, `asking ${what}, and checking all that it sends`);
  }

  #isPassedOver(source: UntrustedSource): boolean {
    return this.#runtime.clock.nowMs() - (this.#failedAtMs.get(source) ?? -Infinity) < PASSED_OVER_MS;
  }

  #passOver(source: UntrustedSource, error: WaystoneError): WaystoneError {
    const { clock, log } = this.#runtime;
    this.reads[error.code === 'unreachable' ? 'failed' : 'invalid']++;
    if (error.code !== 'unreachable') source.forget();
    if (!this.#isPassedOver(source)) {
      this.#failedAtMs.set(source, clock.nowMs());
      log.warn({ source: nameOf(source), reason: error.message }, 'passing over a source that failed');
    }
    return error;
  }
}
