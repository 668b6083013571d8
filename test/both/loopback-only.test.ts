import { spawnSync } from 'node:child_process';
import dgram from 'node:dgram';
import dns from 'node:dns';
import net from 'node:net';
import { expect, onTestFinished, test } from 'vitest';

// Each call is malformed in a second way, so that nothing is sent even if the guard is broken.
const REFUSED = /not on loopback/;

test('a test cannot send, connect or look up past loopback', () => {
  const socket = dgram.createSocket('udp4');
  onTestFinished(() => void socket.close());
  expect(() => socket.send(Buffer.of(1), -1, 'peer.invalid')).toThrow(REFUSED);
  expect(() => net.connect({ host: 'mirror.invalid', port: -1 })).toThrow(REFUSED);
  expect(() => dns.lookup('anchors.invalid', 'no callback')).toThrow(REFUSED);
});

test('nor can a program that it starts', () => {
  const script = "net.connect({ host: 'mirror.invalid', port: -1 })";
  expect(spawnSync(process.execPath, ['-e', script], { encoding: 'utf8' }).stderr).toMatch(REFUSED);
});
