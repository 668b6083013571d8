import { bar, byId, html, show } from './dom.js';
import { counted, duration, sentence, shortId } from './format.js';
import { drawPath } from './keyspace.js';
import { QUERIES } from './queries.js';

/** The tone and the words for each outcome of a request: Portal's, then a relay's. */
const OUTCOMES = {
  content: ['found', 'Verified'],
  closer: ['answered', 'Lacks it'],
  cancelled: ['cancelled', 'Not needed'],
  noReply: ['failed', 'No reply'],
  refused: ['failed', 'Refused'],
  utpConnectionFailed: ['failed', 'No connection'],
  utpTransferFailed: ['failed', 'Transfer broke'],
  invalidContent: ['failed', 'Invalid content'],
  route: ['found', 'Revision'],
  empty: ['answered', 'Lacks it'],
  failed: ['failed', 'No usable reply'],
  invalid: ['failed', 'Invalid route'],
  unverifiable: ['failed', 'Unverifiable'],
};

const FAILURES = {
  not_found: 'Not found',
  unreachable: 'No answer',
  invalid: 'Invalid',
  unverifiable: 'Cannot be verified',
  conflict: 'Conflict',
  misuse: 'Check what you typed',
};

const NOT_ANSWERING = 'The node is not answering';

/** The node's last status, and whether it still answers. */
let node;
let isAnswering = false;
/** Cancels the lookup that is under way. */
let running;

function announce(tone, headline, ...details) {
  byId('verdict').className = tone;
  show('verdict', html('b', {}, headline), ...details.map((detail) => html('span', {}, detail)));
}

/** An answer that nobody has it is no failure, and is not coloured as one. */
function announceError({ code, message }, subject, ...details) {
  const tone = code === 'not_found' ? 'absent' : 'failed';
  const words = FAILURES[code] ?? 'Failed';
  const why = code === 'unreachable' ? `${sentence(message)} It may still exist.` : sentence(message);
  announce(tone, code === 'misuse' ? words : `${words} · ${subject}`, why, ...details);
}

/** Cancels the lookup, and takes its result off the page. */
function clear() {
  running?.abort();
  running = undefined;
  byId('trace').hidden = true;
  show('path');
  show('verdict');
}

function stepRows({ peerId, hop, startedMs, durationMs, outcome, tone, revision, reason }, totalMs) {
  const words = [OUTCOMES[outcome][1], revision].join(' ');
  const stretch = bar(startedMs / totalMs, (startedMs + durationMs) / totalMs, tone);
  return [
    html(
      'tr',
      {},
      html('td', { class: 'mono' }, shortId(peerId)),
      html('td', { class: 'number' }, hop),
      html('td', { class: 'own-line' }, stretch),
      // A request that the lookup left behind was never timed.
      html('td', { class: 'number' }, outcome === 'cancelled' ? '–' : duration(durationMs)),
      html('td', { class: `outcome ${tone}` }, words, ...(reason ? [html('small', {}, reason)] : [])),
    ),
    html('tr', { class: 'whole-id' }, html('td', { colspan: 5, class: 'mono id' }, peerId)),
  ];
}

function drawReport(subject, report) {
  const { error, target, durationMs } = report;
  const steps = report.steps
    .map((step) => ({ ...step, tone: OUTCOMES[step.outcome][0] }))
    .sort((a, b) => a.startedMs - b.startedMs);
  const cost = `It took ${duration(durationMs)} and ${counted(steps.length, 'request')}.`;
  if (error) announceError(error, subject, cost);
  else announce('found', `Found · ${subject}`, QUERIES[node.kind].describe(report), cost);
  byId('trace').hidden = steps.length === 0;
  show('timeline', `0 to ${duration(durationMs)}`);
  show('steps', ...steps.flatMap((step) => stepRows(step, durationMs)));
  drawPath(node.point, target, steps);
}

async function requestTrace(parameters, signal) {
  const headers = { 'content-type': 'application/json' };
  const response = await fetch('trace', {
    method: 'POST',
    headers,
    body: JSON.stringify(parameters),
    signal,
  });
  const isJson = response.headers.get('content-type')?.includes('json');
  return isJson ? response.json() : { message: await response.text() };
}

async function lookUp() {
  clear();
  const text = byId('query').value.trim();
  if (text === '') return;
  const query = QUERIES[node.kind];
  const parameters = query.parameters(text);
  if (!parameters) return announce('failed', FAILURES.misuse, query.advice);
  if (!isAnswering) return announce('failed', NOT_ANSWERING);

  announce('answered', `Looking… · ${query.subject(parameters)}`);
  running = new AbortController();
  const { signal } = running;
  const reply = await requestTrace(parameters, signal).catch(() => undefined);
  if (signal.aborted) return;
  running = undefined;
  if (!reply) announce('failed', NOT_ANSWERING);
  else if (reply.steps) drawReport(query.subject({ ...parameters, ...reply }), reply);
  else announceError(reply, query.subject(parameters));
}

export function enableLookups() {
  byId('lookup').addEventListener('submit', (event) => {
    event.preventDefault();
    lookUp();
  });
}

/** The node has answered. What the page said before a restart, or during an outage, goes. */
export function resumeLookups(status) {
  if (!isAnswering || status.startedAtMs !== node.startedAtMs) clear();
  [node, isAnswering] = [status, true];
  const { label, example } = QUERIES[status.kind];
  show('query-label', label);
  byId('query').placeholder = example(status);
}

/** The node has not answered, so its result goes. This also ends a lookup, which has no timeout of its own. */
export function suspendLookups() {
  if (!isAnswering) return;
  isAnswering = false;
  const wasLooking = running !== undefined || byId('verdict').textContent === NOT_ANSWERING;
  clear();
  if (wasLooking) announce('failed', NOT_ANSWERING);
}
