import { ponder } from 'ponder:registry';
import { tick } from 'ponder:schema';

ponder.on('Ticker:Tick', async ({ event: { block, transaction, log, args }, context }) => {
  await context.db
    .insert(tick)
    .values({ id: [block.hash, transaction.hash, log.logIndex, args.left].join() });
});
