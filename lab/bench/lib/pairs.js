// A reader and a holder, each a Waystone or a Nimbus, driven alike through JSON-RPC.
import { contentKey } from 'waystone/history';
import { toHex } from '../../../dist/base/bytes.js';
import { rpcClient } from '../../../test/support/rpc.js';
import { NIMBUS_CHAIN_ID, startNimbus } from '../../interop/nimbus.js';
import { scratchDir } from './data.js';
import { cpuMsOf, spawnRole } from './process.js';
import { renumbered } from './renumbered.js';

export const NO_NIMBUS =
  process.env.NIMBUS_PORTAL && process.platform === 'linux'
    ? undefined
    : 'it needs Linux, and a nimbus_portal_client in NIMBUS_PORTAL';

const keyOf = (number) => toHex(contentKey('receipts', number));

/** With a `wideArea` role, the node is one of its hosts. */
export async function waystone(scope, { wideArea, ...options } = {}) {
  const port = await wideArea?.call('addHost');
  const address = port && { listen: `127.0.0.1:${port}`, advertise: `127.0.0.2:${port}` };
  const role = spawnRole(scope, 'link-node');
  const settings = { chain: NIMBUS_CHAIN_ID, dataDir: scratchDir(scope), ...address, ...options };
  const { enr, url } = await role.call('start', settings);
  return { ...role, port, enr, rpc: rpcClient(url), useHeader: (header) => role.call('useHeader', header) };
}

export async function nimbus(scope, { wideArea } = {}) {
  const port = await wideArea?.call('addHost');
  const address = port && { udpPort: port, advertisedIp: '127.0.0.2' };
  const node = await startNimbus({ ...address, flags: ['--log-level=WARN', '--radius=static:256'] });
  scope.defer(node.close);
  return { ...node, port, cpuMs: () => cpuMsOf(node.pid), useHeader() {} };
}

/** In `GetContent`, a Waystone verifies and stores what it fetches, and Nimbus does neither. */
export async function pairOf(scope, startReader, startHolder, options) {
  const [reader, holder] = await Promise.all([startReader(scope, options), startHolder(scope, options)]);
  const introduce = async () => {
    await reader.rpc('portal_historyAddEnr', holder.enr);
    await reader.rpc('portal_historyPing', holder.enr);
  };
  let nextNumber = 20_000_000;
  await introduce();
  return {
    reader,
    holder,
    /**
     * Gives the holder the receipts under new block numbers, and returns a function that fetches each.
     * `byHeader` uses `GetReceipts`, in which Nimbus verifies and stores too.
     */
    async stock({ header, receipts }, count, { byHeader = false } = {}) {
      const hex = toHex(receipts);
      const numbers = Array.from({ length: count }, () => nextNumber++);
      await Promise.all([reader.useHeader(header), holder.useHeader(header)]);
      for (const number of numbers) await holder.rpc('portal_historyStore', keyOf(number), hex);
      const get = async (number) =>
        byHeader
          ? reader.rpc('portal_historyGetReceipts', toHex(renumbered(header, number)))
          : (await reader.rpc('portal_historyGetContent', keyOf(number))).content;
      return numbers.map((number) => async () => {
        if ((await get(number)) !== hex) throw new Error('wrong content');
      });
    },
    /** One lost request makes Nimbus forget its only peer. */
    introduce,
  };
}
