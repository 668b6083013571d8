import type { LookupStep } from '../../api/relay.ts';
import { toHex } from '../../base/bytes.ts';
import type { BlockLookup } from '../../history/read/reader.ts';
import { counted, type Format, printAside } from './print.ts';

/** One request, on either network. */
interface Hop {
  readonly hop: number;
  readonly peer: string;
  readonly via?: string;
  readonly startedMs: number;
  readonly durationMs: number;
  readonly outcome: string;
  readonly detail?: string;
}

export function traceBlock(format: Format, { blockNumber, kind, trace }: BlockLookup): void {
  const hops = trace.steps.map(({ hop, peer, via, startedMs, durationMs, outcome, closer }) => ({
    hop,
    peer: toHex(peer.nodeId),
    via: via && toHex(via.nodeId),
    startedMs,
    durationMs,
    outcome,
    detail: outcome === 'closer' ? `named ${closer.length}` : undefined,
  }));
  printTrace(format, `block ${blockNumber} ${kind}`, hops);
}

export function traceRoute(format: Format, account: string, steps: readonly LookupStep[]): void {
  const hops = steps.map((step) => {
    const { hop, peerId: peer, via, startedMs, durationMs, outcome } = step;
    const detail =
      'revision' in step ? `revision ${step.revision}` : 'reason' in step ? step.reason : undefined;
    return { hop, peer, via, startedMs, durationMs, outcome, detail };
  });
  printTrace(format, account, hops);
}

function printTrace(format: Format, target: string, hops: Hop[]): void {
  const steps = hops.toSorted((a, b) => a.startedMs - b.startedMs);
  const title = `${target}: asked ${counted(steps.length, 'peer')}`;
  printAside(format, { event: 'trace', target, steps }, title, ...steps.map(lineOf));
}

function lineOf({ hop, peer, via, startedMs, durationMs, outcome, detail }: Hop): string {
  const ms = (value: number): string => `${value.toFixed(0).padStart(4)} ms`;
  // Peer IDs all begin alike.
  const short = (id: string): string => `${id.slice(0, 6)}…${id.slice(-6)}`;
  const notes = [outcome, detail, via && `via ${short(via)}`].filter(Boolean).join(', ');
  return `  hop ${hop}  ${short(peer)}  at ${ms(startedMs)}  took ${ms(durationMs)}  ${notes}`;
}
