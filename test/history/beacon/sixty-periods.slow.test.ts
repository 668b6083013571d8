import { expect, test } from 'vitest';
import { describeWithData } from '../../support/shared-data.ts';
import { mainnetSet, ROOTS } from './server.js';
import { clientOf, serve } from './support.ts';

describeWithData('sixty periods of mainnet', () => {
  test('lead to the known block, and leave one hash for each period', async () => {
    const server = await serve(mainnetSet('deneb-60-periods'));
    const { client, store } = clientOf([server], { checkpoint: ROOTS['deneb-60-periods'] });
    await client.sync();
    expect(store.newest()).toMatchObject({
      number: 22_301_287,
      hash: '0x6df9f1c5b4afff37fc45162e246cca1e4cdb487f199860d3952e4e5845bc1543',
    });
    const periods = store.blocks().map(({ slot }) => Math.floor(slot / 8192));
    expect(periods).toEqual(Array.from({ length: 60 }, (_, index) => 1347 + index));
  });
});
