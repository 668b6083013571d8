import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { expect, onTestFinished, test } from 'vitest';
import { randomFraction } from '../../src/base/random.ts';
import { runtimeFrom } from '../../src/base/runtime.ts';
import { seededRandom } from '../../src/testing/seeded-random.ts';
import { DATA, decodePacket, SYN, wrap16 } from '../../src/utp/packet.ts';
import { UtpSocket } from '../../src/utp/socket.ts';
import { describeIfPresent } from '../support/shared-data.ts';
import { BOB, content, expectSame } from './harness.ts';

const LOOPBACK = '127.0.0.1';

function loadLibutp() {
  try {
    return createRequire(import.meta.url)('utp-native');
  } catch {
    return undefined;
  }
}
const Libutp = loadLibutp();

/** Our socket and libutp's, over UDP, with one connection between them. The bridge loses a share of DATA. */
async function bridge(weListen, loss) {
  const theirs = new Libutp();
  theirs.listen(0, LOOPBACK);
  const udp = createSocket('udp4').bind(0, LOOPBACK);
  await once(udp, 'listening');

  const chance = seededRandom('libutp');
  const seen = { lost: 0 };
  // libutp picks its own id where Portal would have been told ours, so the bridge shifts between the two.
  let shift = 0;
  function carry(bytes, idChange, deliver) {
    const copy = Buffer.from(bytes);
    copy.writeUInt16BE(wrap16(copy.readUInt16BE(2) + idChange), 2);
    if (decodePacket(copy).type === DATA && randomFraction(chance) < loss) seen.lost++;
    else deliver(copy);
  }
  const { port } = theirs.address();
  const ours = new UtpSocket({
    runtime: runtimeFrom(),
    send: (_peer, bytes) => carry(bytes, shift, (copy) => udp.send(copy, port, LOOPBACK)),
  });
  const listening = weListen ? ours.listen(BOB) : undefined;
  udp.on('message', (bytes) => {
    const { type, connectionId } = decodePacket(bytes);
    if (type === SYN) shift = connectionId - listening.connectionId;
    carry(bytes, -shift, (copy) => ours.receive(BOB, copy));
  });

  // Not 65,535: libutp adds 1 to an id without wrapping.
  const stream = listening?.stream ?? ours.connect(BOB, 7);
  const connection = weListen
    ? theirs.connect(udp.address().port, LOOPBACK)
    : (await once(theirs, 'connection'))[0];
  onTestFinished(async () => {
    // Its FIN on closing is answered with an ack or a RESET, and either ends it.
    connection.on('error', () => {}).destroy();
    stream.abort();
    await new Promise((resolve) => theirs.close(resolve));
    ours.close();
    udp.close();
  });
  return { stream, connection, seen };
}

describeIfPresent(Libutp, 'utp-native', 'against libutp', () => {
  const cases = [true, false].flatMap((weListen) => [
    { weListen, loss: 0, length: 1_590_000 },
    { weListen, loss: 0.03, length: 200_000 },
  ]);

  test.each(cases)('we write (we listen: $weListen, loss: $loss)', async ({ weListen, loss, length }) => {
    const { stream, connection, seen } = await bridge(weListen, loss);
    const bytes = content(length);
    const chunks = [];
    connection.on('data', (chunk) => chunks.push(chunk));
    await Promise.all([stream.write(bytes), stream.end(), once(connection, 'end')]);
    expectSame(Buffer.concat(chunks), bytes);
    expect(seen.lost > 0).toBe(loss > 0);
  });

  test.each(cases)('it writes (we listen: $weListen, loss: $loss)', async ({ weListen, loss, length }) => {
    const { stream, connection, seen } = await bridge(weListen, loss);
    const bytes = content(length);
    // Unlike Portal's, libutp's listener writes only after it has read.
    if (!weListen) stream.write(Uint8Array.of(1));
    await once(connection, 'connect');
    connection.end(bytes);
    expectSame(await stream.read(length + 1), bytes);
    expect(seen.lost > 0).toBe(loss > 0);
  });
});
