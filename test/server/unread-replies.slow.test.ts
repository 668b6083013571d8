import { once } from 'node:events';
import { readFileSync } from 'node:fs';

import { expect, test } from 'vitest';
import { contentKey } from '../../src/api/history.ts';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { callOf, MIB, sendWithoutReading } from '../net/rpc-port.ts';
import { startCli } from '../support/cli.ts';
import { startHeaderServer } from '../support/header-server.js';
import { rpcClient } from '../support/rpc.js';
import { describeWithData, sharedJson } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';

/** Its receipts take 1.59 MB, and twice that in hex. */
const NUMBER = 15_537_394;

describeWithData('24 clients that each send a batch of 40 large reads, and never read', () => {
  test.for([
    ['rpc', 'portal_historyGetContent', toHex(contentKey('receipts', NUMBER))],
    ['gateway', 'eth_getBlockReceipts', `0x${NUMBER.toString(16)}`],
  ])(
    'on --%s cost a few hundred MB, and another client is served',
    async ([port, method, param], context) => {
      const { header, body, receipts } = sharedJson(`blocks/${NUMBER}.json`);
      const client = await startHeaderServer({ chainId: 1, headers: [fromHex(header)] });
      context.onTestFinished(client.close);
      const { ready, child } = await startCli(
        [
          ...[
            'portal',
            'run',
            '--bootnodes',
            'none',
            '--anchors',
            'none',
            '--mirror',
            'none',
            '--headers',
            client.url,
          ],
          ...[
            '--data-dir',
            tempDir(),
            '--listen',
            '127.0.0.1:0',
            '--rpc',
            '127.0.0.1:0',
            '--gateway',
            '127.0.0.1:0',
          ],
        ],
        { NODE_OPTIONS: '--max-old-space-size=1024' },
      );
      for (const [kind, content] of Object.entries({ body, receipts })) {
        await rpcClient(ready.rpc)('portal_historyStore', toHex(contentKey(kind, NUMBER)), content);
      }

      const sockets = Array.from({ length: 24 }, () =>
        sendWithoutReading(ready[port], Array(40).fill(callOf(1, method, param))),
      );
      // Each has been sent the start of its reply, which shows that its calls have had their turn.
      await Promise.all(sockets.map((socket) => once(socket, 'readable')));
      const result = await rpcClient(ready[port])(method, param);
      expect(JSON.stringify(result).length).toBeGreaterThan(2 * MIB);
      if (process.platform !== 'linux') return;
      const [, peakKib] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'));
      expect(peakKib * 1024).toBeLessThan(1024 * MIB);
    },
  );
});
