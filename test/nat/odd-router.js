// Runs in the router's namespace, in miniupnpd's place. Every good reply follows some malformed ones.
import { createSocket } from 'node:dgram';
import { createServer } from 'node:http';

const JUNK = [
  Buffer.of(),
  Buffer.of(0),
  Buffer.of(0, 128, 0, 0),
  Buffer.of(0, 129, 0, 0, 1),
  Buffer.alloc(2000, 60),
];

function answerOn(port, reply) {
  const socket = createSocket('udp4').on('message', (request, from) => {
    for (const bytes of [...JUNK, reply(request)]) socket.send(bytes, from.port, from.address);
  });
  return new Promise((resolve) => socket.bind(port, () => resolve(socket)));
}

if (process.argv[2] === 'behind-nat') {
  const head = (opcode) => [0, 128 + opcode, 0, 0, 0, 0, 0, 1];
  await answerOn(5351, (request) =>
    Buffer.of(...head(request[1]), ...(request[1] === 0 ? [100, 64, 0, 9] : request.subarray(4))),
  );
} else {
  // The address that it names is its own outer one, so that it can tell if the node goes there.
  createServer(() => console.error('followed')).listen(8080, '11.0.0.1');
  const reply = 'HTTP/1.1 200 OK\r\nST: InternetGatewayDevice\r\nLOCATION: http://11.0.0.1:8080/\r\n\r\n';
  const socket = await answerOn(1900, () => {
    console.error('searched');
    return Buffer.from(reply);
  });
  socket.addMembership('239.255.255.250', '192.168.7.1');
}
console.log('ready');
