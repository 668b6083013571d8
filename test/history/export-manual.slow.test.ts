import { readFileSync } from 'node:fs';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, onTestFinished, test } from 'vitest';
import { Teardown } from '../../src/base/async/teardown.ts';
import { runExample } from '../docs/run-example.ts';
import { startStage } from '../docs/stage.ts';
import { describeWithData } from '../support/shared-data.ts';

const page = readFileSync('docs/applications/export.md', 'utf8');
const firstBlockIn = (language) => page.split(`\`\`\`${language}\n`)[1].split('```')[0];

describeWithData("the manual's question", () => {
  test('goes from an empty directory to the right answer in DuckDB', async () => {
    const teardown = new Teardown();
    onTestFinished(() => teardown.run());
    const stage = await startStage(teardown);
    let home;
    const furnish = (directory) => {
      home = directory;
    };
    const { stdout, stderr } = await runExample(
      { language: 'sh', code: firstBlockIn('sh') },
      { ...stage, furnish },
    );
    expect(stdout, stderr).toContain('one linked chain');

    const settings = { autoinstall_known_extensions: 'false', file_search_path: home };
    const duckdb = await (await DuckDBInstance.create(':memory:', settings)).connect();
    // March is the stage's blocks 80 to 327, and block N sends N ether and one wei to one of seven accounts in turn.
    const received = Array.from({ length: 7 }, (_, at) => [`0x${String(at + 1).repeat(40)}`, 0n]);
    for (let block = 80; block <= 327; block++)
      received[(block + 1) % 7][1] += BigInt(block) * 10n ** 18n + 1n;
    const most = received.sort((a, b) => Number(b[1] - a[1])).slice(0, 3);
    expect((await duckdb.runAndReadAll(firstBlockIn('sql'))).getRows()).toEqual(most);
  });
});
