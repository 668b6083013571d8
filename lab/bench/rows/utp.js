// Two Waystones send no TALKRESP to a uTP packet, only uTP's own acks, and so does the ceiling. It sends the largest
// packets that discv5 allows, and verifies nothing.
import { scratchDir, sharedBlock, VALUES } from '../lib/data.js';
import { compare, describeRate } from '../lib/measure.js';
import { spawnRole } from '../lib/process.js';

const UTP_PAYLOAD_BYTES = 1153;
const CEILING_PACKETS = 16_000;
const BYTES_PER_ROUND = 12e6;

export async function* run(scope) {
  const [sender, answerer] = [spawnRole(scope, 'ceiling'), spawnRole(scope, 'ceiling')];
  const [, port] = await Promise.all([sender.call('bind'), answerer.call('bind')]);
  await answerer.call('answer');
  const ceiling = {
    processes: [sender, answerer],
    units: (CEILING_PACKETS * UTP_PAYLOAD_BYTES) / 1e6,
    run: () => sender.call('send', port, CEILING_PACKETS),
  };

  const [holder, reader] = [spawnRole(scope, 'history-node'), spawnRole(scope, 'history-node')];
  const enr = await holder.call('start', { dataDir: scratchDir(scope) });
  await reader.call('start', { dataDir: scratchDir(scope) });

  for (const name of ['1.59 MB', '100 KB']) {
    const value = VALUES[name];
    const bytes = sharedBlock(value.number)[value.kind].length;
    const count = Math.ceil(BYTES_PER_ROUND / bytes);
    await holder.call('store', value);
    const [ours, theirs] = await compare([
      {
        processes: [holder, reader],
        units: (count * bytes) / 1e6,
        run: () => reader.call('download', enr, value, count, 1),
      },
      ceiling,
    ]);
    yield {
      work: `uTP, ${name} receipts, verified`,
      ours: describeRate(ours, 'MB'),
      beside: `bare encrypted datagrams: ${describeRate(theirs, 'MB')}`,
      ratio: ours.perSecond / theirs.perSecond,
    };
  }
}
