import { type Endpoint, familiesOf, formatEndpoint, scopeOf } from '../../base/address.ts';
import { withDeadline } from '../../base/async/deadline.ts';
import { sleep } from '../../base/clock.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { mapByPmp } from './pmp.ts';
import { localNetwork, type Mapping } from './router.ts';
import { mapByUpnp } from './upnp.ts';

/** What came of asking the router to forward the node's port. Empty until it has first been asked. */
export interface PortMappingStatus {
  readonly protocol?: Mapping['protocol'];
  /** The `IP:PORT` that the router forwards. */
  readonly outside?: string;
  /** Why the mapping failed, or cannot help. */
  readonly problem?: string;
}

export interface PortMapperOptions extends Runtime {
  listen: Endpoint;
  outsidePort: number;
  /** Called for a new mapping, with its address if that is a public one. */
  onMapped(outside: Endpoint | undefined): void;
}

/** Short, so that the mapping of a node that was killed soon lapses. */
const LEASE_SECONDS = 1200;
/** Well within the lease, since a router that restarts forgets its mappings. */
const RENEW_MS = 5 * 60_000;
const FIRST_RETRY_MS = 5000;
const ATTEMPT_MS = 15_000;
const REMOVAL_MS = 2000;

/** Keeps the node's UDP port forwarded by the router, by NAT-PMP or else UPnP, until it is closed. */
export class PortMapper {
  /** Resolves when the router has first been asked, whatever came of it. */
  readonly firstAttempt: Promise<void>;
  readonly #options: PortMapperOptions;
  readonly #closing = new AbortController();
  readonly #running: Promise<void>;
  #mapping: Mapping | undefined;
  #status: PortMappingStatus = {};
  #failures = 0;

  constructor(options: PortMapperOptions) {
    const { ip } = options.listen;
    if (scopeOf(ip) === 'loopback' || !familiesOf(ip).includes('IPv4')) {
      throw new WaystoneError(
        'misuse',
        `a router cannot forward a port to ${ip}: listen on 0.0.0.0, or do without NAT mapping`,
      );
    }
    this.#options = options;
    const first = this.#attempt();
    this.firstAttempt = first.then(() => {});
    // It ends only by being aborted.
    this.#running = this.#keepMapped(first).catch(() => {});
  }

  get status(): PortMappingStatus {
    return this.#status;
  }

  async close(): Promise<void> {
    const { clock, log } = this.#options;
    this.#closing.abort(new WaystoneError('closed', 'the node is closed'));
    await this.#running;
    const mapping = this.#mapping;
    if (!mapping) return;
    await withDeadline({ clock, signal: undefined }, REMOVAL_MS, mapping.remove, 'the router').catch(
      (error: unknown) => log.debug({ error }, 'the port mapping is left to lapse'),
    );
  }

  async #keepMapped(first: Promise<number>): Promise<never> {
    const { signal } = this.#closing;
    for (let pauseMs = await first; ; pauseMs = await this.#attempt()) {
      await sleep(this.#options.clock, Math.min(RENEW_MS, pauseMs), signal);
    }
  }

  /** Returns how long to wait before the next. Never rejects. */
  async #attempt(): Promise<number> {
    try {
      const mapping = await this.#map();
      this.#noteMapped(mapping);
      this.#failures = 0;
      return Math.max(FIRST_RETRY_MS, (mapping.leaseSeconds * 1000) / 2);
    } catch (error) {
      const problem = `The router did not map the port (${messageOf(error)}).`;
      if (!this.#closing.signal.aborted) this.#noteProblem({ problem });
      return FIRST_RETRY_MS * 2 ** this.#failures++;
    }
  }

  /** Looks for the router afresh each time, since the machine may have moved to another network. */
  async #map(): Promise<Mapping> {
    const { listen, outsidePort, clock } = this.#options;
    const lan = await localNetwork(listen.ip);
    const request = { lan, insidePort: listen.port, outsidePort, leaseSeconds: LEASE_SECONDS, clock };
    const caller = { clock, signal: this.#closing.signal };
    const reasons: string[] = [];
    for (const [protocol, map] of Object.entries({ 'NAT-PMP': mapByPmp, UPnP: mapByUpnp })) {
      try {
        return await withDeadline(caller, ATTEMPT_MS, (signal) => map({ ...request, signal }), 'the router');
      } catch (error) {
        caller.signal.throwIfAborted();
        reasons.push(`${protocol}: ${messageOf(error)}`);
      }
    }
    throw new WaystoneError('unreachable', reasons.join('; '));
  }

  #noteMapped(mapping: Mapping): void {
    const { log, onMapped } = this.#options;
    const status = { protocol: mapping.protocol, outside: formatEndpoint(mapping.outside) };
    this.#mapping = mapping;
    if (status.outside === this.#status.outside) return;
    const isPublic = scopeOf(mapping.outside.ip) === 'public' && mapping.outside.port > 0;
    onMapped(isPublic ? mapping.outside : undefined);
    if (isPublic) {
      this.#status = status;
      log.info(status, 'the router forwards our port');
    } else {
      const problem = `The router is itself behind NAT, at ${mapping.outside.ip}, so its mapping is not enough.`;
      this.#noteProblem({ ...status, problem });
    }
  }

  #noteProblem(status: PortMappingStatus): void {
    if (status.problem !== this.#status.problem)
      this.#options.log.warn(status, 'the port is not open through the router');
    this.#status = status;
  }
}
