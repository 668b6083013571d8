// A client asks one node for receipts that only a second node holds, each time under a new block number.
// Waystone verifies them and stores them durably. Nimbus does that in GetReceipts, and neither in GetContent.
import { contentKey } from 'waystone/history';
import { toHex } from '../../../dist/base/bytes.js';
import { rpcClient } from '../../../test/support/rpc.js';
import { startNimbus } from '../../interop/nimbus.js';
import { scratchDir, sharedBlock, VALUES } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { cpuMsOf, spawnRole } from '../lib/process.js';
import { renumbered } from '../lib/renumbered.js';

const COUNTS = { '1.59 MB': 2, '100 KB': 25 };
/** Waystone's rounds hold more, to last about as long. */
const OUR_SHARE = 3;
const ROUNDS = 5;
const NOT_FOUND = -39001;

const keyOf = (number) => toHex(contentKey('receipts', number));
const getContent = async (reader, number) =>
  (await reader.rpc('portal_historyGetContent', keyOf(number))).content;

async function nimbusNode(scope, bootnodes) {
  const node = await startNimbus({ bootnodes, flags: ['--log-level=WARN', '--radius=static:256'] });
  scope.defer(node.close);
  return { ...node, cpuMs: () => cpuMsOf(node.pid) };
}

async function waystoneNode(scope, bootnodes) {
  const role = spawnRole(scope, 'history-node');
  const enr = await role.call('start', { dataDir: scratchDir(scope), bootnodes });
  return { ...role, enr, rpc: rpcClient(await role.call('serve')) };
}

async function introduce(reader, holder) {
  await reader.rpc('portal_historyAddEnr', holder.enr);
  await reader.rpc('portal_historyPing', holder.enr);
}

async function pairOf(scope, startNode) {
  const holder = await startNode(scope, []);
  const reader = await startNode(scope, [holder.enr]);
  return [holder, reader];
}

export async function* run(scope) {
  if (!process.env.NIMBUS_PORTAL || process.platform !== 'linux') {
    return yield { work: 'JSON-RPC', notRun: 'it needs Linux, and a nimbus_portal_client in NIMBUS_PORTAL' };
  }
  const [waystone, nimbus] = [await pairOf(scope, waystoneNode), await pairOf(scope, nimbusNode)];
  let nextNumber = 20_000_000;

  for (const [name, count] of Object.entries(COUNTS)) {
    const { header, receipts } = sharedBlock(VALUES[name].number);
    const hex = toHex(receipts);
    const getReceipts = (reader, number) =>
      reader.rpc('portal_historyGetReceipts', toHex(renumbered(header, number)));
    function fetching(processes, get, length) {
      const [holder, reader] = processes;
      // While it is busy with a large value, Nimbus may miss a pong and forget its only peer.
      const fetchOne = (number) =>
        get(reader, number).catch(async (error) => {
          if (error.code !== NOT_FOUND) throw error;
          await introduce(reader, holder);
          return get(reader, number);
        });
      let numbers;
      return {
        processes,
        units: (length * receipts.length) / 1e6,
        async prepare() {
          numbers = Array.from({ length }, () => nextNumber++);
          await Promise.all(waystone.map((node) => node.call('alias', VALUES[name], numbers)));
          for (const number of numbers) await holder.rpc('portal_historyStore', keyOf(number), hex);
          await introduce(reader, holder);
        },
        async run() {
          for (const number of numbers)
            if ((await fetchOne(number)) !== hex) throw new Error('wrong content');
        },
      };
    }
    const [ours, unverified, verified] = await compare(
      [
        fetching(waystone, getContent, OUR_SHARE * count),
        fetching(nimbus, getContent, count),
        fetching(nimbus, getReceipts, count),
      ],
      ROUNDS,
    );
    const both = {
      ours: describeRate(ours, 'MB'),
      beside: `Nimbus, neither verified nor stored: ${describeRate(unverified, 'MB')}; both: ${describeRate(verified, 'MB')}`,
      target: 2,
    };
    const work = `JSON-RPC, ${name} receipts, verified and stored`;
    yield {
      ...both,
      work: `${work}: rate against Nimbus's best`,
      ratio: ours.perSecond / Math.max(unverified.perSecond, verified.perSecond),
    };
    yield {
      ...both,
      work: `${work}: MB per CPU second against Nimbus's best`,
      ratio: Math.min(unverified.cpuMsEach, verified.cpuMsEach) / ours.cpuMsEach,
    };
  }
}
