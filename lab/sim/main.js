// npm run sim -- [--seed N] [--small] [SCENARIO…]
import { chosenFrom, runScenarios } from './lib/runner.js';

// The longest first, so that the cores finish together.
const { names, options } = chosenFrom([
  'turnover',
  'strangers',
  'surround',
  'churn',
  'collusion',
  'scale',
  'portal',
  'fleet',
  'partition',
  'pace',
]);
await runScenarios(names, options);
console.log(
  `${process.exitCode ? 'A figure missed' : 'Every figure held'}, in ${(performance.now() / 1000).toFixed(0)} s.`,
);
