import fc from 'fast-check';
import './default-hosts.js';
import { USUAL_RUNS } from './fuzz.ts';

// Also in the programs that tests start.
process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --import=${new URL('default-hosts.js', import.meta.url)}`;

// Property tests replay exactly. FUZZ_SEED and FUZZ_RUNS explore further.
fc.configureGlobal({
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? USUAL_RUNS),
});
