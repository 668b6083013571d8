import { hasCode, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { SourceCounters } from './counters.ts';
import type { UntrustedSource } from './source.ts';

/** A source that has failed is asked last for this long, and its failures are logged once in that time. */
const PASSED_OVER_MS = 10 * 60_000;

/** The mirrors and public endpoints, asked in turn. One that lies, stalls or sends too much is named and goes last. */
export class UntrustedSources {
  readonly #sources: readonly UntrustedSource[];
  readonly #counters: SourceCounters;
  readonly #runtime: Runtime;
  readonly #failedAtMs = new Map<UntrustedSource, number>();

  constructor(sources: readonly UntrustedSource[], counters: SourceCounters, runtime: Runtime) {
    this.#sources = sources;
    this.#counters = counters;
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
    const untried = new Set(this.#sources);
    while (untried.size > 0) {
      const source =
        [...untried].find((each) => !this.#isPassedOver(each)) ?? ([...untried][0] as UntrustedSource);
      untried.delete(source);
      try {
        const found = await ask(source);
        this.#counters.count('untrusted', found === undefined ? 'lacking' : 'answered');
        if (found !== undefined) return found;
        reasons.push(`${source.name}: it does not have it`);
      } catch (error) {
        if (!hasCode(error, 'not_found', 'unreachable', 'invalid', 'limit', 'unverifiable')) throw error;
        reasons.push(`${source.name}: ${error.message}`);
        if (error.code === 'not_found') this.#counters.count('untrusted', 'lacking');
        else failures.push(this.#passOver(source, error));
      }
    }
    const code =
      failures.length === 0
        ? 'not_found'
        : failures.some(({ code }) => code === 'unreachable')
          ? 'unreachable'
          : 'invalid';
    throw new WaystoneError(code, reasons.join('; '), { cause: failures[0] });
  }

  close(): void {
    for (const source of this.#sources) source.close();
  }

  #isPassedOver(source: UntrustedSource): boolean {
    return this.#runtime.clock.nowMs() - (this.#failedAtMs.get(source) ?? -Infinity) < PASSED_OVER_MS;
  }

  #passOver(source: UntrustedSource, error: WaystoneError): WaystoneError {
    this.#counters.count('untrusted', error.code === 'unreachable' ? 'failed' : 'invalid');
    if (error.code !== 'unreachable') source.forget();
    if (!this.#isPassedOver(source)) {
      this.#failedAtMs.set(source, this.#runtime.clock.nowMs());
      this.#runtime.log.warn(
        { source: source.name, reason: error.message },
        'passing over a source that failed',
      );
    }
    return error;
  }
}
