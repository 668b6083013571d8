import type { Clock } from '../../base/clock.ts';
import { Lru } from '../../base/lru.ts';

/** `inbound` if the other host sent the first packet, and `outbound` if it answered one of ours. */
export type Meeting = 'inbound' | 'outbound';

/** A NAT or firewall lets a host's packets in for a while after we send to it. None does so for this long. */
export const OPENING_LIFETIME_MS = 10 * 60_000;
/** A busy peer's entry is renewed this often, and not for every packet. */
const RENEW_MS = 10_000;
const REMEMBERED_HOSTS = 8192;

/**
 * Notices first meetings. A stranger is an IP address that we have not sent to lately, so no NAT or firewall
 * has been opened for it: if its packet arrives, anyone's can.
 */
export class Strangers {
  readonly #clock: Clock;
  readonly #onMeeting: (ip: string, meeting: Meeting) => void;
  readonly #countsFromMs: number;
  readonly #hosts = new Lru<string, { sentAtMs: number; hasAnswered: boolean }>(REMEMBERED_HOSTS);

  /** After a restart, packets may for a while come through openings that the last run made. */
  constructor(clock: Clock, isRestart: boolean, onMeeting: (ip: string, meeting: Meeting) => void) {
    this.#clock = clock;
    this.#onMeeting = onMeeting;
    this.#countsFromMs = clock.nowMs() + (isRestart ? OPENING_LIFETIME_MS : 0);
  }

  noteSent(ip: string): void {
    const nowMs = this.#clock.nowMs();
    const host = this.#recent(ip, nowMs);
    if (host && nowMs - host.sentAtMs < RENEW_MS) return;
    this.#hosts.set(ip, { sentAtMs: nowMs, hasAnswered: host?.hasAnswered ?? false });
  }

  noteReceived(ip: string): void {
    const nowMs = this.#clock.nowMs();
    const host = this.#recent(ip, nowMs);
    if (host?.hasAnswered) return;
    this.#hosts.set(ip, { sentAtMs: host?.sentAtMs ?? nowMs, hasAnswered: true });
    if (nowMs >= this.#countsFromMs) this.#onMeeting(ip, host ? 'outbound' : 'inbound');
  }

  #recent(ip: string, nowMs: number): { sentAtMs: number; hasAnswered: boolean } | undefined {
    const host = this.#hosts.peek(ip);
    return host && nowMs - host.sentAtMs < OPENING_LIFETIME_MS ? host : undefined;
  }
}
