import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { spawnProgram } from '../support/cli.ts';

const program = fileURLToPath(new URL('many-lookups.ts', import.meta.url));
/** A few may have finished first. */
const unfinished = (outcomes) => outcomes.filter((outcome) => outcome !== 'not_found');

test.each(['portal', 'relay'])(
  '%s: 1,000 lookups on one signal all settle, even if aborted or closed, and the process exits with no warning',
  async (kind) => {
    const { code, stdout, stderr } = await spawnProgram(program, [kind]).exited;
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    const { finished, aborted, closed } = JSON.parse(stdout);
    expect([finished, unfinished(aborted), unfinished(closed)]).toEqual([
      ['not_found'],
      ['enough'],
      ['closed'],
    ]);
  },
);
