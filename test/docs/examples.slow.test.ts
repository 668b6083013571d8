import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Teardown } from '../../src/base/async/teardown.ts';
import { describeIfPresent, sharedPath } from '../support/shared-data.ts';
import { runExample } from './run-example.ts';
import { startStage } from './stage.ts';

const RUNNABLE = ['js', 'sh'];
const NOT_CODE = ['', 'text', 'json', 'toml', 'ini', 'yaml', 'sql', 'mermaid'];

const inProject = (path) => new URL(`../../${path}`, import.meta.url);

function blocksOf(page) {
  const content = readFileSync(inProject(page), 'utf8');
  return Array.from(content.matchAll(/^ *```(\w*)\n(.*?)^ *```$/gms), ({ 1: language, 2: code, index }) => ({
    place: `${page}:${content.slice(0, index).split('\n').length}`,
    language,
    code,
  }));
}

// The relay tutorial is one long script, and has a test of its own.
const docs = readdirSync(inProject('docs'), { recursive: true }).filter(
  (name) => name.endsWith('.md') && name !== 'relay/running.md',
);
const blocks = ['README.md', ...docs.map((name) => `docs/${name}`)].flatMap(blocksOf);
const examples = blocks.filter(({ language }) => RUNNABLE.includes(language));
const canRun = existsSync(sharedPath('era1')) && spawnSync('bash', ['-c', 'type curl']).status === 0;

test('all code in the docs is in a language that is run here', () => {
  expect(examples.length).toBeGreaterThan(10);
  expect(blocks.filter(({ language }) => ![...RUNNABLE, ...NOT_CODE].includes(language))).toEqual([]);
});

describeIfPresent(canRun, '../shared/data, bash and curl', 'the examples in the docs', () => {
  const teardown = new Teardown();
  let stage;
  beforeAll(async () => {
    stage = await startStage(teardown);
  });
  afterAll(() => teardown.run());

  test.for(examples.map((example) => [example.place, example]))(
    '%s runs, and ends by itself',
    async ([, example]) => {
      const { status, stdout, stderr } = await runExample(example, stage);
      expect(status, stdout.slice(-2000) + stderr).toBe(0);
      // JSON-RPC fails with status 200, which curl takes for success.
      expect(stdout).not.toContain('"error":');
    },
  );

  test.for([
    ['js', 70, (url) => `await fetch('${url}').catch(() => {});`],
    ['sh', 70, (url) => `waystone history get 1 --headers ${url}`],
    ['sh', 70, (url) => `curl ${url}`],
    ['sh', 127, (url) => `wget ${url}`],
    ['sh', 1, () => 'npm run no-such-script'],
  ])('%s that leaves the stage fails with %i, and reaches nothing', async ([language, status, codeFor]) => {
    let connections = 0;
    const bystander = createServer((_, response) => response.end()).on('connection', () => connections++);
    await once(bystander.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void bystander.close());
    const code = codeFor(`http://127.0.0.1:${bystander.address().port}`);
    expect(await runExample({ language, code }, stage)).toMatchObject({ status });
    expect(connections).toBe(0);
  });
});
