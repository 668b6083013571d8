import { type Endpoint, formatEndpoint, type Scope, scopeOf } from '../../base/address.ts';

/** Whether peers that we have never contacted can reach this node. */
export interface Reachability {
  /** `local` is for a node on loopback, or one that advertises nothing by choice: there is nothing to test. */
  readonly state: 'reachable' | 'unreachable' | 'unknown' | 'local';
  /** The `IP:PORT` in question. Once peers have found it unreachable, the node's record leaves it out. */
  readonly address?: string;
  /** A sentence or two for the operator, with what to do if the node is unreachable. */
  readonly detail: string;
}

/** Why strangers cannot reach us. */
type Obstacle =
  /** Packets that peers sent to the address, at our request, did not arrive. */
  | { readonly kind: 'blocked' }
  /** Our packets come from another IP address than the one that we advertise. */
  | { readonly kind: 'elsewhere'; readonly seenAt: string }
  /** We have no address, since each peer sees another port. */
  | { readonly kind: 'shifting' }
  /** We keep meeting new peers, and none of them ever calls first. */
  | { readonly kind: 'unvisited' };

export type Verdict = 'open' | 'untested' | Obstacle;

export const isObstacle = (verdict: Verdict): verdict is Obstacle => typeof verdict === 'object';

const NO_ADDRESS = 'This node has no address until its peers agree on one, or --advertise gives it.';

/** Peers of a wider scope ignore such an address. Local peers still need it, so it is never withheld. */
export function servesOnlyLocally(address: Endpoint | undefined, audience: Scope): boolean {
  const scope = address && scopeOf(address.ip);
  return (scope === 'private' || scope === 'loopback') && scope !== audience;
}

interface Circumstances {
  address: Endpoint | undefined;
  listen: Endpoint;
  audience: Scope;
  /** The operator gave another port than the one that we listen on, and peers do not see us there. */
  isPortInDoubt: boolean;
}

export function describeVerdict(verdict: Verdict, circumstances: Circumstances): Reachability {
  const { address: endpoint, listen, audience, isPortInDoubt } = circumstances;
  const address = endpoint && formatEndpoint(endpoint);
  const report = (state: Reachability['state'], detail: string): Reachability => ({ state, address, detail });
  const mayBeThePort = isObstacle(verdict) ? verdict.kind !== 'elsewhere' : verdict === 'untested';
  if (endpoint && isPortInDoubt && mayBeThePort) {
    const mismatch = `--advertise names port ${endpoint.port}, but the node listens on port ${listen.port}.`;
    // No router stands between two ports of this machine.
    if (endpoint.ip === listen.ip || scopeOf(endpoint.ip) === 'loopback')
      return report('unreachable', `${mismatch} Give --advertise and --listen the same port.`);
    const advice = `Give both the same port, or forward UDP port ${endpoint.port} to ${listen.port}.`;
    return report(verdict === 'untested' ? 'unknown' : 'unreachable', `${mismatch} ${advice}`);
  }
  if (isObstacle(verdict)) {
    const effect = servesOnlyLocally(endpoint, audience)
      ? 'The node can fetch content, but it serves only local peers.'
      : 'The node can fetch content, but it stays out of routing tables and serves nobody.';
    return report('unreachable', `${adviceOn(verdict, address, listen.port)} ${effect}`);
  }
  if (audience === 'loopback') return report('local', 'This node talks only to other nodes on this machine.');
  if (!address) return report('unknown', NO_ADDRESS);
  if (verdict === 'untested') return report('unknown', `No stranger has tried ${address} yet.`);
  const who = audience === 'public' ? 'Strangers' : 'Strangers on the local network';
  return report('reachable', `${who} can reach this node at ${address}.`);
}

function adviceOn(obstacle: Obstacle, address = 'this node', port: number): string {
  const forward = `Forward UDP port ${port} to this machine and open it in the firewall, or use --nat upnp.`;
  switch (obstacle.kind) {
    case 'blocked':
      return `Strangers cannot reach ${address}. ${forward}`;
    case 'unvisited':
      return `No stranger has reached ${address}, though the network has many. ${forward}`;
    case 'shifting':
      return `Each peer sees this node at a different port. Forward UDP port ${port} and give the outside address with --advertise, or use --nat upnp.`;
    case 'elsewhere':
      return `Peers see this node at ${obstacle.seenAt}, and not at ${address}. Correct --advertise, or leave it out and listen on 0.0.0.0.`;
  }
}
