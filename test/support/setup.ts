import fc from 'fast-check';
import { afterEach, vi } from 'vitest';
import './loopback-only.js';
import { USUAL_RUNS } from './fuzz.ts';

// Property tests replay exactly. FUZZ_SEED and FUZZ_RUNS explore further.
fc.configureGlobal({
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? USUAL_RUNS),
});

// The next file runs in this process too.
afterEach(() => void vi.unstubAllEnvs());
