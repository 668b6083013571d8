import { isIPv4 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { WaystoneError } from '../../base/errors.ts';
import { readBody, send } from '../calling/http-client.ts';
import { exchange, type Mapping, type MappingRequest, SSDP_GROUP } from './router.ts';

/** One of a router's connections to the internet. */
interface Service {
  readonly type: string;
  readonly url: URL;
}

/** Devices of version 2 answer a search for version 1 as well. */
const SEARCH = Buffer.from(
  [
    'M-SEARCH * HTTP/1.1',
    `HOST: ${SSDP_GROUP.ip}:${SSDP_GROUP.port}`,
    'MAN: "ssdp:discover"',
    'MX: 1',
    'ST: urn:schemas-upnp-org:device:InternetGatewayDevice:1',
    '\r\n',
  ].join('\r\n'),
);
const SEARCH_PAUSES_MS = [1500, 1500];
const CONNECTION = /^urn:schemas-upnp-org:service:WAN(IP|PPP)Connection:\d$/;
const MAX_REPLY_BYTES = 256 * 1024;
const Fault = { portTaken: '718', onlyPermanentLeases: '725' };

/** Maps a port through an Internet Gateway Device, of version 1 or 2. */
export async function mapByUpnp(request: MappingRequest): Promise<Mapping> {
  const { lan, insidePort, outsidePort, leaseSeconds, signal } = request;
  const { service, outsideIp } = await findConnection(request);
  const entry = { NewRemoteHost: '', NewExternalPort: outsidePort, NewProtocol: 'UDP' };
  const add = (seconds: number): Promise<string> =>
    call(service, 'AddPortMapping', signal, {
      ...entry,
      NewInternalPort: insidePort,
      NewInternalClient: lan.ip,
      NewEnabled: 1,
      NewPortMappingDescription: 'Waystone',
      NewLeaseDuration: seconds,
    });
  let fault = textOf(await add(leaseSeconds), 'errorCode');
  if (fault === Fault.onlyPermanentLeases) fault = textOf(await add(0), 'errorCode');
  if (fault === Fault.portTaken) {
    throw new WaystoneError(
      'limit',
      `the router refused port ${outsidePort}, which another machine may have: listen on another`,
    );
  }
  if (fault !== undefined)
    throw new WaystoneError('limit', `the router refused, with error ${Number(fault)}`);
  return {
    protocol: 'UPnP',
    outside: { ip: outsideIp, port: outsidePort },
    leaseSeconds,
    remove: (signal) => call(service, 'DeletePortMapping', signal, entry),
  };
}

/** A router may list several connections, of which one is up. */
async function findConnection(request: MappingRequest): Promise<{ service: Service; outsideIp: string }> {
  const { signal } = request;
  const location = await findRouter(request);
  const description = (await readBody(await send(location, { signal }), MAX_REPLY_BYTES)).toString();
  const base = textOf(description, 'URLBase') || location.href;
  for (const part of description.split('<service>').slice(1)) {
    const type = textOf(part, 'serviceType') ?? '';
    const url = urlAt(location.hostname, textOf(part, 'controlURL'), base);
    if (!url || !CONNECTION.test(type)) continue;
    const reply = await call({ type, url }, 'GetExternalIPAddress', signal);
    const outsideIp = textOf(reply, 'NewExternalIPAddress') ?? '';
    if (isIPv4(outsideIp) && outsideIp !== '0.0.0.0') return { service: { type, url }, outsideIp };
  }
  throw new WaystoneError('unreachable', 'the router reports no connection to the internet');
}

/** The address of the router's description. */
async function findRouter(request: MappingRequest): Promise<URL> {
  const network = ipaddr.IPv4.parseCIDR(request.lan.cidr);
  const search = { datagram: SEARCH, to: [SSDP_GROUP], pausesMs: SEARCH_PAUSES_MS };
  const location = await exchange(request, search, (reply, ip) => {
    const headers = reply.toString();
    // Some televisions and lamps answer every search.
    const isRouter = ipaddr.IPv4.parse(ip).match(network) && headers.includes('InternetGatewayDevice');
    return isRouter ? urlAt(ip, /^location:(.*)$/im.exec(headers)?.[1]) : undefined;
  });
  if (!location) throw new WaystoneError('unreachable', 'no router answered');
  return location;
}

/** Undefined unless the URL is on `host`, so that a device on the network cannot send our requests elsewhere. */
function urlAt(host: string, text: string | undefined, base?: string): URL | undefined {
  const url = text === undefined ? null : URL.parse(text, base);
  return url?.protocol === 'http:' && url.hostname === host ? url : undefined;
}

/** The XML of a SOAP reply, which may be a fault. */
async function call(
  { type, url }: Service,
  action: string,
  signal: AbortSignal,
  values: Record<string, string | number> = {},
): Promise<string> {
  const fields = Object.entries(values).map(([name, value]) => `<${name}>${value}</${name}>`);
  const body = `<?xml version="1.0"?>
<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" s:encodingStyle="http://schemas.xmlsoap.org/soap/encoding/">
<s:Body><u:${action} xmlns:u="${type}">${fields.join('')}</u:${action}></s:Body>
</s:Envelope>`;
  const headers = { 'Content-Type': 'text/xml; charset="utf-8"', SOAPAction: `"${type}#${action}"` };
  const reply = await send(url, { signal, body, headers });
  const xml = (await readBody({ status: 200, body: reply.body }, MAX_REPLY_BYTES)).toString();
  if (reply.status === 200 || textOf(xml, 'errorCode')) return xml;
  throw new WaystoneError('unreachable', `the router answered with status ${reply.status}`);
}

/** The text of the first element with this name. The few that we read hold no markup. */
function textOf(xml: string, name: string): string | undefined {
  return new RegExp(`<${name}(?: [^<>]*)?>([^<]*)<`).exec(xml)?.[1]?.trim();
}
