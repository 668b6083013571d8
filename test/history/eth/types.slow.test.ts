import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { tempDir } from '../../support/temp-dir.ts';

const root = fileURLToPath(new URL('../../..', import.meta.url));

const USES = `
import { BrowserProvider } from 'ethers';
import { custom } from 'viem';
import { createHistoryNode, type EthLog, type EthReceipt, type EthTransaction } from 'waystone/history';

type Hex = \`0x\${string}\`;
type Same<A, B> = [A, B, 0] extends [B, A, 1 & A] ? false : [A, B] extends [B, A] ? true : false;
declare const is: <Expected>() => <Actual>(value: Actual, ...same: Same<Actual, Expected> extends true ? [] : [never]) => void;
declare const [text, flag]: [string, boolean];

const { provider } = await createHistoryNode();
is<Hex>()(await provider.request({ method: 'eth_blockNumber' }));
is<EthReceipt[] | null>()(await provider.request({ method: 'eth_getBlockReceipts', params: [text] }));
is<EthLog[]>()(await provider.request({ method: 'eth_getLogs', params: [{ topics: [null, [text]] }] }));
is<unknown>()(await provider.request({ method: text, params: [1] }));

const method = 'eth_getBlockByNumber';
is<EthTransaction[]>()((await provider.request({ method, params: ['latest', true] }))!.transactions);
is<Hex[]>()((await provider.request({ method, params: ['latest', false] }))!.transactions);
is<Hex[]>()((await provider.request({ method, params: ['latest'] }))!.transactions);
is<(EthTransaction | Hex)[]>()((await provider.request({ method, params: [text, flag] }))!.transactions);

// @ts-expect-error: a block number is in hex
await provider.request({ method, params: [15537393, true] });
// @ts-expect-error: there is no such field
await provider.request({ method: 'eth_getLogs', params: [{ from: '0x1' }] });
// @ts-expect-error: the check itself can fail
is<Hex>()(JSON.parse(text));

custom(provider);
new BrowserProvider(provider);
`;

test("provider.request is typed by method, and the docs' examples pass tsc --strict", () => {
  const examples = ['README.md', 'docs/applications/methods.md'].flatMap((page) =>
    Array.from(readFileSync(join(root, page), 'utf8').matchAll(/^```js\n(.*?)^```/gms), ([, code]) => code),
  );
  expect(examples).not.toHaveLength(0);
  const project = join(tempDir(), 'project');
  mkdirSync(project);
  symlinkSync(join(root, 'node_modules'), join(project, 'node_modules'));
  for (const [index, code] of [USES, ...examples].entries())
    writeFileSync(join(project, `${index}.mts`), code);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    target: 'es2023',
    module: 'nodenext',
    types: ['node'],
    paths: { 'waystone/*': [join(root, 'dist/api/*.d.ts')] },
  };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const tsc = join(root, 'node_modules/.bin/tsc');
  const { status, stdout } = spawnSync(tsc, ['-p', project], { encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});
