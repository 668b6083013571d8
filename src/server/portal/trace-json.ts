import { type Hex, toHex } from '../../base/bytes.ts';
import { type Enr, formatEnr } from '../../discv5/enr.ts';
import type { Metric } from '../../kademlia/keyspace.ts';
import type { Retrieval, StepOutcome, TraceStep } from '../../portal/lookup/trace.ts';
import { hex256 } from '../observe/status.ts';

const FAILURES: StepOutcome[] = ['utpConnectionFailed', 'utpTransferFailed', 'invalidContent'];

const idOf = (enr: Enr): Hex => toHex(enr.nodeId);

/** A lookup as Portal's JSON-RPC describes it, with the `failures` that the Glados monitor reads. */
export function traceJson({ trace, content }: Retrieval, self: Enr, distance: Metric): object {
  const { target, steps, startedAtMs } = trace;
  const having = (...outcomes: StepOutcome[]): TraceStep[] =>
    steps.filter(({ outcome }) => outcomes.includes(outcome));
  const byPeer = (chosen: TraceStep[], describe: (step: TraceStep) => object): object =>
    Object.fromEntries(
      chosen.map((step) => [
        idOf(step.peer),
        { durationMs: Math.round(step.startedMs + step.durationMs), ...describe(step) },
      ]),
    );
  const answered = having('closer', 'content', ...FAILURES);
  const seeds = steps.filter(({ via }) => !via).map(({ peer }) => idOf(peer));
  const mentioned = [self, ...steps.flatMap(({ peer, closer }) => [peer, ...closer])];
  const metadataOf = (enr: Enr): object => ({
    enr: formatEnr(enr),
    distance: hex256(distance(enr.point, target)),
  });

  return {
    origin: idOf(self),
    targetId: hex256(target),
    receivedFrom: content ? idOf(having('content')[0]?.peer ?? self) : null,
    responses: {
      ...(steps.length > 0 && { [idOf(self)]: { durationMs: 0, respondedWith: seeds } }),
      ...byPeer(answered, ({ closer }) => ({ respondedWith: closer.map(idOf) })),
    },
    metadata: Object.fromEntries(mentioned.map((enr) => [idOf(enr), metadataOf(enr)])),
    cancelled: having('cancelled').map(({ peer }) => idOf(peer)),
    failures: byPeer(having(...FAILURES), ({ outcome }) => ({ failure: outcome })),
    startedAtMs,
  };
}
