// Runs in the outer namespace. With no arguments, it starts three peers and prints the first one's record.
// Given a record and an IP:PORT, it pings that node there from an address that nobody has seen.
import { createHistoryNode } from '../../dist/api/history.js';
import { parseEndpoint } from '../../dist/base/address.js';
import { contactAt } from '../../dist/discv5/contact.js';
import { parseEnr } from '../../dist/discv5/enr.js';

const start = (ip, bootnodes) => createHistoryNode({ chain: 1337, listen: `${ip}:0`, bootnodes });
const [enr, address] = process.argv.slice(2);

if (enr) {
  const stranger = await start('11.0.9.2', []);
  const pinging = stranger.portal.discv5.ping(contactAt(parseEnr(enr), parseEndpoint(address)));
  console.log(await pinging.then(() => 'answered').catch(({ code }) => code));
  await stranger.close();
} else {
  const first = await start('11.0.1.2', []);
  for (const ip of ['11.0.2.2', '11.0.3.2']) await (await start(ip, [first.portal.enr])).overlay.joined;
  console.log(first.portal.enr);
}
