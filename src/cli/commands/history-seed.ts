import { existsSync } from 'node:fs';
import { WaystoneError } from '../../base/errors.ts';
import { defineCommand, type Invocation, interruption } from '../command.ts';
import { print } from '../output/print.ts';
import { progressBar } from '../output/progress.ts';
import type { Values } from '../settings/definition.ts';
import { NODE_SETTINGS, nodeOptionsFrom } from '../settings/portal-options.ts';

export const historySeed = defineCommand({
  name: 'seed',
  about: 'offer the stored bodies and receipts to the peers that want them',
  settings: NODE_SETTINGS,
  examples: ['history seed --data-dir imported'],
  run: seedStore,
});

async function seedStore(flags: Values<typeof NODE_SETTINGS>, { teardown }: Invocation): Promise<void> {
  const { createHistoryNode } = await import('../../history/node.ts');
  const options = nodeOptionsFrom(flags);
  const nothingToSeed = (): WaystoneError =>
    new WaystoneError('not_found', `${options.dataDir} holds no content to seed: import an archive first`);
  // A node would make the directory, and a mistyped name must leave nothing behind.
  if (!existsSync(options.dataDir)) throw nothingToSeed();
  const { overlay } = teardown.own(await createHistoryNode({ ...options, visitor: true }));
  if (overlay.storage.count === 0) throw nothingToSeed();

  const bar = progressBar({ total: overlay.storage.count, unit: 'items' });
  const report = await overlay
    .seed({ signal: interruption(), onProgress: ({ items }) => bar.update(items) })
    .finally(() => bar.finish());
  const { items, accepted, alreadyHeld, unwanted, unverifiable, failed } = report;
  print(
    flags,
    report,
    `${items} items: ${accepted} accepted, ${alreadyHeld} already held, ${unwanted} of interest to nobody, ${unverifiable} declined for lack of a header, ${failed} failed`,
  );
  if (failed > 0) {
    throw new WaystoneError(
      'unreachable',
      `${failed} items could not be delivered: seed again to retry them`,
    );
  }
  if (accepted + alreadyHeld > 0) return;
  if (unverifiable > 0) {
    throw new WaystoneError(
      'unverifiable',
      'nothing was placed: the peers that want these blocks lack their headers. They need to import the headers, or an execution client (--headers)',
    );
  }
  throw new WaystoneError(
    'limit',
    'nothing was placed: no peer has room for these blocks, or all declined them',
  );
}
