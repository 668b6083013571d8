/** Releases what a node acquired, last first, once. */
export class Teardown {
  readonly #steps: (() => unknown)[] = [];
  #running: Promise<void> | undefined;

  /** Runs `build`, and releases whatever it had acquired if it fails. */
  static async guarding<T>(build: (teardown: Teardown) => Promise<T>): Promise<T> {
    const teardown = new Teardown();
    try {
      return await build(teardown);
    } catch (error) {
      await teardown.run();
      throw error;
    }
  }

  /** Runs `work`, and releases whatever it acquired, however it ends. */
  static scoped<T>(work: (teardown: Teardown) => Promise<T>): Promise<T> {
    const teardown = new Teardown();
    return work(teardown).finally(() => teardown.run());
  }

  defer(step: () => unknown): void {
    this.#steps.push(step);
  }

  own<R extends { close(): unknown }>(resource: R): R {
    this.defer(() => resource.close());
    return resource;
  }

  /** A step that fails does not stop the others. The first failure is reported. */
  run(): Promise<void> {
    this.#running ??= (async () => {
      const failures: unknown[] = [];
      for (let step = this.#steps.pop(); step; step = this.#steps.pop()) {
        try {
          await step();
        } catch (error) {
          failures.push(error);
        }
      }
      if (failures.length > 0) throw failures[0];
    })();
    return this.#running;
  }
}
