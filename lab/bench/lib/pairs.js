// A reader and a holder, each a Waystone or a Nimbus, driven alike through JSON-RPC.
import { contentKey } from 'waystone/history';
import { toHex } from '../../../dist/base/bytes.js';
import { rpcClient } from '../../../test/support/rpc.js';
import { NIMBUS_CHAIN_ID, startNimbus } from '../../interop/nimbus.js';
import { scratchDir } from './data.js';
import { cpuMsOf, spawnRole } from './process.js';

export const NO_NIMBUS =
  process.env.NIMBUS_PORTAL && process.platform === 'linux'
    ? undefined
    : 'it needs Linux, and a nimbus_portal_client in NIMBUS_PORTAL';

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

/** A Waystone verifies and stores what it fetches. Nimbus, in this method, does neither. */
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
    /** Gives the holder the receipts under new block numbers, and returns a function that fetches each. */
    async stock({ header, receipts }, count) {
      const hex = toHex(receipts);
      const keys = Array.from({ length: count }, () => toHex(contentKey('receipts', nextNumber++)));
      await Promise.all([reader.useHeader(header), holder.useHeader(header)]);
      for (const key of keys) await holder.rpc('portal_historyStore', key, hex);
      return keys.map((key) => async () => {
        if ((await reader.rpc('portal_historyGetContent', key)).content !== hex)
          throw new Error('wrong content');
      });
    },
    /** One lost request makes Nimbus forget its only peer. */
    introduce,
  };
}
