import { randomBytes } from 'node:crypto';
import { Discv5 } from '@chainsafe/discv5';
import { ENR, SignableENR } from '@chainsafe/enr';
import { privateKeyFromRaw } from '@libp2p/crypto/keys';
import { multiaddr } from '@multiformats/multiaddr';
import { inFlight } from '../lib/measure.js';

let node;
let response;

export async function start() {
  const key = randomBytes(32);
  const enr = SignableENR.createV4(key);
  const bindAddrs = { ip4: multiaddr('/ip4/127.0.0.1/udp/0') };
  node = Discv5.create({ enr, privateKey: privateKeyFromRaw(key), bindAddrs });
  node.on('talkReqReceived', (from, _enr, { id }) => node.sendTalkResp(from, id, response));
  await node.start();
  node.enr.ip = '127.0.0.1';
  node.enr.udp = node.sessionService.transport.ip4.socket.address().port;
  return node.enr.encodeTxt();
}

export function answerWith(bytes) {
  response = Buffer.alloc(bytes);
}

export function talk(record, requestBytes, count, width) {
  const [peer, request] = [ENR.decodeTxt(record), Buffer.alloc(requestBytes)];
  return inFlight(width, count, () => node.sendTalkReq(peer, request, 'P\0'));
}
