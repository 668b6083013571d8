import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { contentKey } from '../../src/api/history.ts';
import { createPortalNode } from '../../src/api/portal.ts';
import { fromHex, toHex } from '../../src/base/bytes.ts';
import { gullibleHistory } from '../../src/testing/portal/network.ts';
import { runCli } from '../support/cli.ts';
import { startHeaderServer } from '../support/header-server.js';
import { describeWithData, sharedJson, sharedPath } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';

import { startNode } from './portal-command.ts';

describeWithData('real blocks', () => {
  test('all 18 values cross between processes byte for byte, and none does with a byte changed', async () => {
    const blocks = readdirSync(sharedPath('blocks')).map((name) => sharedJson(`blocks/${name}`));
    const values = blocks.flatMap((block) =>
      ['body', 'receipts'].map((kind) => ({
        key: toHex(contentKey(kind, block.number)),
        value: block[kind],
      })),
    );
    expect(values).toHaveLength(18);
    const client = await startHeaderServer({
      chainId: 1,
      headers: blocks.map(({ header }) => fromHex(header)),
    });
    onTestFinished(client.close);
    const [holder, reader] = await Promise.all(
      [1, 2].map(() => startNode('--data-dir', tempDir(), '--headers', client.url)),
    );

    for (const { key, value } of values) {
      const changed = fromHex(value);
      changed[changed.length >> 1] ^= 1;
      // A new one each time, since a forger is set aside.
      const forger = await createPortalNode({ listen: '127.0.0.1:0', bootnodes: [] });
      onTestFinished(forger.close);
      await (await forger.addOverlay(gullibleHistory())).store(fromHex(key), changed);
      const invalid = { code: -39009 };
      await expect(holder.call('portal_historyStore', key, toHex(changed))).rejects.toMatchObject(invalid);
      await expect(reader.call('portal_historyFindContent', forger.enr, key)).rejects.toMatchObject(invalid);
      await expect(reader.call('portal_historyLocalContent', key)).rejects.toMatchObject({ code: -39001 });
      expect(await holder.call('portal_historyStore', key, value)).toBe(true);
    }

    expect(await reader.call('portal_historyAddEnr', holder.ready.enr)).toBe(true);
    expect(await reader.call('portal_historyPing', holder.ready.enr)).toMatchObject({ payloadType: 0 });
    for (const { key, value } of values) {
      const { content, utpTransfer } = await reader.call('portal_historyGetContent', key);
      expect([content === value, utpTransfer]).toEqual([true, fromHex(value).length > 1175]);
      expect((await reader.call('portal_historyLocalContent', key)) === value).toBe(true);
    }
  });

  test('the demo runs on a Sepolia archive', async () => {
    const { code, stdout } = await runCli(['demo', '--era', sharedPath('era1/sepolia-00021-b8814b14.era1')]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/archived blocks.*refused.*Every step held/s)]);
  });
});
