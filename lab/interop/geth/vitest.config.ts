import { defineConfig } from 'vitest/config';
import applications from '../applications/vitest.config.ts';

if (!process.env.GETH) {
  // Thrown from here, the sentence would be lost in a stack trace.
  console.error("Set GETH to the path of go-ethereum's geth program.");
  process.exit(1);
}

export default defineConfig({
  test: { ...applications.test, include: ['lab/interop/geth/*.check.js'], fileParallelism: false },
});
