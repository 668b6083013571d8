import fc from 'fast-check';

// Property tests replay exactly. FUZZ_SEED and FUZZ_RUNS explore further.
fc.configureGlobal({
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? 100),
});
