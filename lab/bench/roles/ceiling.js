// The least that any discv5 in Node must do: seal and mask a full datagram, open it, and acknowledge some.
// It shares no code with Waystone, so that a slower Waystone cannot lower its own ceiling.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';

const IV = 16;
const HEADER_END = IV + 23 + 32;
const TAG = 16;
const FULL_MESSAGE = Buffer.alloc(1280 - HEADER_END - TAG);
const ACK = Buffer.alloc(40);
const IN_FLIGHT = 64;
/** The fewest acks that a Waystone sends. */
const PACKETS_PER_ACK = 16;

const key = Buffer.alloc(16, 7);
const maskCipher = createCipheriv('aes-128-ecb', key, null).setAutoPadding(false);
const counters = Buffer.alloc(64);
const entropy = randomBytes(65_536);
let sealed = 0;
let socket;

function mask(packet) {
  for (let block = 0; block < 4; block++) {
    packet.copy(counters, 16 * block, 0, IV);
    counters[16 * block + 15] += block;
  }
  const stream = maskCipher.update(counters);
  for (let at = IV; at < HEADER_END; at++) packet[at] ^= stream[at - IV];
}

function seal(message) {
  const packet = Buffer.allocUnsafe(HEADER_END + message.length + TAG);
  const from = sealed++ % (entropy.length - HEADER_END);
  entropy.copy(packet, 0, from, from + HEADER_END);
  const cipher = createCipheriv('aes-128-gcm', key, packet.subarray(25, 37));
  cipher.setAAD(packet.subarray(0, HEADER_END)).update(message).copy(packet, HEADER_END);
  cipher.final();
  cipher.getAuthTag().copy(packet, packet.length - TAG);
  mask(packet);
  return packet;
}

function open(packet) {
  mask(packet);
  const decipher = createDecipheriv('aes-128-gcm', key, packet.subarray(25, 37));
  decipher.setAAD(packet.subarray(0, HEADER_END)).setAuthTag(packet.subarray(-TAG));
  decipher.update(packet.subarray(HEADER_END, -TAG));
  decipher.final();
}

export async function bind() {
  socket = createSocket({
    type: 'udp4',
    recvBufferSize: 2 ** 22,
    lookup: (ip, _, done) => done(null, ip, 4),
  });
  const listening = once(socket, 'listening');
  socket.bind(0, '127.0.0.1');
  await listening;
  return socket.address().port;
}

export function answer() {
  let received = 0;
  socket.on('message', (packet, { port, address }) => {
    open(packet);
    if (++received % PACKETS_PER_ACK === 0) socket.send(seal(ACK), port, address);
  });
}

/** `count` is a multiple of `PACKETS_PER_ACK`. */
export function send(port, count) {
  return new Promise((resolve) => {
    let [sent, answered] = [0, 0];
    const sendOne = () => {
      sent++;
      socket.send(seal(FULL_MESSAGE), port, '127.0.0.1');
    };
    socket.removeAllListeners('message').on('message', (packet) => {
      open(packet);
      answered += PACKETS_PER_ACK;
      if (answered === count) resolve();
      while (sent < Math.min(count, answered + IN_FLIGHT)) sendOne();
    });
    while (sent < IN_FLIGHT) sendOne();
  });
}
