import { expect, test } from 'vitest';
import { createWorld } from './world.ts';

test.each([
  [{ limits: { utp: { receiveWindowByte: 1 } } }, 'limits.utp.receiveWindowByte is not a limit'],
  [{ limits: { transfer: {} } }, 'limits.transfer is not a limit'],
  [{ limits: { transfers: { uploads: { total: -1 } } } }, 'limits.transfers.uploads.total must be'],
  [{ fillBytesPerSecond: -1 }, 'fillBytesPerSecond must be'],
  [{ nat: 'pmp' }, "nat must be 'upnp' or 'none'"],
])('%j is refused by name', async (options, message) => {
  await expect((await createWorld()).node(options)).rejects.toThrow(message);
});

test('a limit that is undefined keeps its default', async () => {
  const world = await createWorld();
  const item = world.blob(50_000);
  const { enr, overlay } = await world.node();
  await overlay.store(item.key, item.content);
  const node = await world.node({ bootnodes: [enr], limits: { utp: { receiveWindowBytes: undefined } } });
  expect(item.content.equals(await world.run(node.overlay.get(item.key)))).toBe(true);
});
