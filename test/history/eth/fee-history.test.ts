import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadKeccak } from '../../../src/base/keccak.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { headerRlpFromJson } from '../../../src/history/block/header-json.ts';
import { describeWithData, sharedJson, sharedPath } from '../../support/shared-data.ts';
import { realBlocks } from '../fixtures.ts';
import { hex, startNode } from './support.ts';

await loadKeccak();

describeWithData('eth_feeHistory on mainnet', () => {
  test('foretells the base fee of the block after the last that it knows', async () => {
    const names = readdirSync(sharedPath('rpc-blocks')).sort().slice(0, 11);
    const blocks = names.map((name) => sharedJson(`rpc-blocks/${name}`)).map((json) => json.result ?? json);
    let known;
    const headers = (number) => (hex(number) === known.number ? headerRlpFromJson(known) : undefined);
    const { call } = await startNode({ headers });
    for (const [at, next] of blocks.slice(1).entries()) {
      known = blocks[at];
      expect(await call('eth_feeHistory', '0x1', known.number)).toMatchObject({
        baseFeePerGas: [known.baseFeePerGas, next.baseFeePerGas],
        blobGasUsedRatio: [Number(known.blobGasUsed) / 131_072 / (known.requestsHash ? 9 : 6)],
      });
    }
  });

  test('gives, for each percentile, the least tip that covers that share of the gas', async () => {
    const { rlp, number, body, receipts } = realBlocks().find(({ number }) => number === 22_431_083);
    const header = decodeHeader(rlp);
    const headers = (asked) => (asked === number ? rlp : undefined);
    const { call } = await startNode({ headers }, [{ header, body, receipts }]);
    const paid = (await call('eth_getBlockReceipts', hex(number))).map(({ effectiveGasPrice, gasUsed }) => ({
      tip: Number(effectiveGasPrice) - Number(header.baseFeePerGas),
      gas: Number(gasUsed),
    }));
    const gasUpTo = (most) => paid.reduce((sum, { tip, gas }) => sum + (tip <= most ? gas : 0), 0);
    const percentiles = [0, 10, 33.3, 50, 90, 100];
    const tips = percentiles.map((percentile) =>
      Math.min(
        ...paid.map(({ tip }) => tip).filter((tip) => gasUpTo(tip) >= (gasUpTo(Infinity) * percentile) / 100),
      ),
    );
    expect(new Set(tips).size).toBeGreaterThan(3);
    expect((await call('eth_feeHistory', 1, hex(number), percentiles)).reward).toEqual([tips.map(hex)]);
  });
});
