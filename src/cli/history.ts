import type { Command } from 'commander';
import { toHex } from '../base/bytes.ts';
import { WaystoneError } from '../base/errors.ts';
import { formatSize } from '../base/quantities.ts';
import {
  type NetworkFlags,
  nodeOptionsFrom,
  type StoreFlags,
  storageOption,
  withNetworkOptions,
  withStoreOptions,
} from './portal-options.ts';
import { createLogger, interruption, parsedBy, print } from './shared.ts';

interface ImportFlags extends StoreFlags {
  headersOnly?: boolean;
  keepNearest?: boolean;
}

export function addHistoryCommands(program: Command): void {
  const history = program.command('history').description('verified Ethereum blocks and receipts');
  withStoreOptions(history.command('import'))
    .description('verify era1 archives, and store their headers and content')
    .argument('<files...>')
    .addOption(storageOption())
    .option('--headers-only', 'store no bodies or receipts')
    .option('--keep-nearest', 'if the content does not fit the budget, keep what is nearest to the node')
    .action(importFiles);
  withNetworkOptions(withStoreOptions(history.command('get')))
    .description("fetch and verify a block's body and receipts")
    .argument('<number>', 'a block number', parsedBy(parseBlockNumber))
    .action(getBlock);
}

function parseBlockNumber(text: string): number {
  if (/^(\d+|0x[0-9a-f]+)$/i.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new WaystoneError('misuse', 'Expected a block number.');
}

async function importFiles(files: string[], flags: ImportFlags): Promise<void> {
  const { importHistory } = await import('../api/history.ts');
  const { headersOnly, keepNearest } = flags;
  const options = { ...(await nodeOptionsFrom(flags)), headersOnly, keepNearest, signal: interruption() };
  for (const file of files) {
    const report = await importHistory(file, options);
    const trust =
      report.anchors.length > 0
        ? `anchored to ${report.anchors.join(' and ')}`
        : 'consistent, but anchored to nothing: trust it as far as its source';
    print(flags, { file, ...report }, `${file}: imported blocks ${report.first} to ${report.last}; ${trust}`);
  }
}

async function getBlock(number: number, flags: StoreFlags & NetworkFlags): Promise<void> {
  const { createHistoryNode } = await import('../api/history.ts');
  const node = await createHistoryNode({
    ...(await nodeOptionsFrom(flags)),
    visitor: true,
    log: await createLogger(),
  });
  try {
    const options = { signal: interruption() };
    const hash = toHex((await node.getHeader(number, options)).hash);
    const [body, receipts] = await Promise.all([
      node.getBody(number, options),
      node.getReceipts(number, options),
    ]);
    const text = `block ${number} ${hash}: verified ${formatSize(body.length)} of body and ${formatSize(receipts.length)} of receipts`;
    print(flags, { number, hash, body: toHex(body), receipts: toHex(receipts) }, text);
  } finally {
    await node.close();
  }
}
