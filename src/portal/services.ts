import { type Endpoint, parseEndpoint } from '../base/address.ts';
import type { Teardown } from '../base/async/teardown.ts';
import type { Runtime } from '../base/runtime.ts';
import type { RecordOptions } from '../discv5/address/local-record.ts';
import type { Contact } from '../discv5/contact.ts';
import type { Enr } from '../discv5/enr.ts';
import { generatePrivateKey } from '../discv5/identity.ts';
import { createDiscv5, type Discv5 } from '../discv5/node.ts';
import { bindUdp } from '../discv5/socket.ts';
import type { PortMapper } from '../net/nat/port-mapper.ts';
import { UtpSocket } from '../utp/socket.ts';
import type { NodeSettings } from './options.ts';
import type { NodeState } from './store/node-state.ts';
import { Transfers } from './transfer/transfers.ts';
import { compatibilityCheck, portalField } from './wire/versions.ts';

/** What the overlays of one node share. */
export interface NodeServices extends Runtime {
  readonly discv5: Discv5;
  readonly transfers: Transfers;
  /** Aborts when the node closes. */
  readonly closing: AbortSignal;
  /** Whether a peer is on our chain and shares a wire version with us. */
  isCompatible(enr: Enr): boolean;
}

const UTP_PROTOCOL = Buffer.from('utp');

/** Starts what lies under a node's overlays: the socket, discv5, uTP and, if asked for, the port mapping. */
export async function startServices(
  settings: NodeSettings,
  state: NodeState,
  closing: AbortSignal,
  teardown: Teardown,
): Promise<{ services: NodeServices; portMapper: PortMapper | undefined }> {
  const { chainId, limits, runtime } = settings;
  const isCompatible = compatibilityCheck(chainId);
  const identity = identityOf(settings, state);
  const socket = settings.socket ?? teardown.own(await bindUdp(parseEndpoint(settings.listen)));
  const fields = { p: portalField(chainId) };
  const discv5 = teardown.own(
    await createDiscv5({ ...identity, socket, runtime, fields, admits: isCompatible, limits: limits.discv5 }),
  );

  let portMapper: PortMapper | undefined;
  if (settings.nat === 'upnp') {
    const { PortMapper } = await import('../net/nat/port-mapper.ts');
    const { port } = typeof identity.advertise === 'object' ? identity.advertise : socket.address;
    const onMapped = (outside: Endpoint | undefined): void => discv5.noteMapping(outside);
    portMapper = teardown.own(
      new PortMapper({ ...runtime, listen: socket.address, outsidePort: port, onMapped }),
    );
  }

  const send = (peer: Contact, packet: Uint8Array): void => discv5.notify(peer, UTP_PROTOCOL, packet);
  const utp = teardown.own(new UtpSocket({ runtime, send, limits: limits.utp }));
  discv5.handleOneWay(UTP_PROTOCOL, (from, packet, isWaystone) => utp.receive(from, packet, isWaystone));
  const transfers = new Transfers(utp, runtime.clock, closing, limits.transfers);
  return { services: { ...runtime, discv5, transfers, closing, isCompatible }, portMapper };
}

function identityOf(settings: NodeSettings, state: NodeState): Omit<RecordOptions, 'fields'> {
  const { visitor, advertise, nat, dataDir, runtime } = settings;
  if (visitor) return { privateKey: generatePrivateKey(runtime.random), advertise: false };
  // Behind a router, even a specific listen address is not the one that peers need.
  const unlessGiven = nat === 'upnp' ? 'learned' : undefined;
  return {
    privateKey: state.privateKey,
    advertise: advertise === undefined ? unlessGiven : parseEndpoint(advertise),
    previous: state.enr,
    isKeyStored: dataDir !== undefined,
    // A full disk must not keep the node from serving what it has.
    onRecord: (enr) =>
      state.saveEnr(enr).catch((error: unknown) => runtime.log.warn({ error }, 'cannot save our record')),
  };
}
