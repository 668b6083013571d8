import { type Endpoint, familiesOf, formatEndpoint, scopeOf } from '../../base/address.ts';
import { withDeadline } from '../../base/async/deadline.ts';
import { deferred } from '../../base/async/deferred.ts';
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

interface PortMapperOptions extends Runtime {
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
  status: PortMappingStatus = {};
  /** Resolves when the router has first been asked, whatever came of it. */
  readonly firstAttempt: Promise<void>;
  readonly #options: PortMapperOptions;
  readonly #closing = new AbortController();
  readonly #running: Promise<void>;
  #mapping: Mapping | undefined;

  constructor(options: PortMapperOptions) {
    const { ip } = options.listen;
    if (scopeOf(ip) === 'loopback' || !familiesOf(ip).includes('IPv4')) {
      throw new WaystoneError(
        'misuse',
        `a router cannot forward a port to ${ip}: listen on 0.0.0.0, or do without NAT mapping`,
      );
    }
    this.#options = options;
    const { promise, resolve } = deferred<void>();
    this.firstAttempt = promise;
    // It ends only by being aborted.
    this.#running = this.#keepMapped(resolve).catch(() => {});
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

  async #keepMapped(onAttempt: () => void): Promise<never> {
    const { signal } = this.#closing;
    for (let failures = 0; ; ) {
      let pauseMs: number;
      try {
        this.#mapping = await this.#map();
        this.#noteMapped(this.#mapping);
        failures = 0;
        pauseMs = Math.max(FIRST_RETRY_MS, (this.#mapping.leaseSeconds * 1000) / 2);
      } catch (error) {
        if (!signal.aborted)
          this.#noteProblem({ problem: `The router did not map the port (${messageOf(error)}).` });
        pauseMs = FIRST_RETRY_MS * 2 ** failures++;
      }
      onAttempt();
      await sleep(this.#options.clock, Math.min(RENEW_MS, pauseMs), signal);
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

  #noteMapped({ protocol, outside }: Mapping): void {
    const { log, onMapped } = this.#options;
    const status = { protocol, outside: formatEndpoint(outside) };
    if (status.outside === this.status.outside) return;
    const isPublic = scopeOf(outside.ip) === 'public' && outside.port > 0;
    onMapped(isPublic ? outside : undefined);
    if (isPublic) {
      this.status = status;
      log.info(status, 'the router forwards our port');
    } else {
      const problem = `The router is itself behind NAT, at ${outside.ip}, so its mapping is not enough.`;
      this.#noteProblem({ ...status, problem });
    }
  }

  #noteProblem(status: PortMappingStatus): void {
    if (status.problem !== this.status.problem)
      this.#options.log.warn(status, 'the port is not open through the router');
    this.status = status;
  }
}
