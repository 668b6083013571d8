import type { Teardown } from '../../base/async/teardown.ts';

/** Tells of one step: its name and facts for programs, and a sentence for people. */
export type Report = (event: string, facts: object, text: string) => void;

/** What the demo lends to each of its networks. */
export interface Stage {
  dataDir: string;
  /** Runs when the whole demo ends. */
  teardown: Teardown;
  report: Report;
}

export const ANY_LOCAL_PORT = '127.0.0.1:0';

export const msSince = (beganMs: number): number => Math.round(performance.now() - beganMs);
