import { bar, byId, html, show } from './dom.js';
import { counted, duration, shortId, size } from './format.js';
import { drawPath } from './keyspace.js';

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
  unreachable: 'Unreachable',
  invalid: 'Invalid',
  unverifiable: 'Cannot be verified',
  conflict: 'Conflict',
  misuse: 'Check what you typed',
};

const QUERIES = {
  portal: {
    label: 'Block number',
    example: () => '15537393',
    parameters(text) {
      if (!/^(\d{1,3}([,_ ]\d{3})+|\d+|0x[\da-f]+)$/i.test(text)) {
        throw new Error('A block number is a whole number, in decimal or in 0x hex.');
      }
      return { blockNumber: Number(text.replace(/[,_ ]/g, '')), kind: byId('part').value };
    },
    describe: ({ contentBytes, steps }) =>
      `${size(contentBytes)}, ${steps.length > 0 ? 'checked against its header' : "from this node's own store"}.`,
  },
  relay: {
    label: 'Account',
    example: ({ context }) => `neo:${context.split(':')[1]}:N…`,
    parameters: (account) => ({ account }),
    describe: ({ route, replicas }) =>
      `Revision ${route.revision}, from ${counted(replicas, 'replica')}. Its home is relay ${route.relay_id}.`,
  },
};

function announce(tone, headline, detail = '') {
  byId('verdict').className = tone;
  show('verdict', html('b', {}, headline), ' ', html('span', {}, detail));
}

function stepRow({ peerId, hop, startedMs, durationMs, outcome, tone, revision, reason }, totalMs) {
  const words = [OUTCOMES[outcome][1], revision].join(' ');
  return html(
    'tr',
    {},
    html('td', { class: 'mono', title: peerId }, shortId(peerId)),
    html('td', { class: 'number' }, hop),
    html(
      'td',
      { title: `Began at ${duration(startedMs)}` },
      bar(startedMs / totalMs, (startedMs + durationMs) / totalMs, tone),
    ),
    // A request that the lookup left behind was never timed.
    html('td', { class: 'number' }, outcome === 'cancelled' ? '–' : duration(durationMs)),
    html('td', { class: `outcome ${tone}` }, words, ...(reason ? [html('small', {}, reason)] : [])),
  );
}

function drawReport({ point, kind }, report) {
  const { error, target, durationMs } = report;
  const steps = report.steps
    .map((step) => ({ ...step, tone: OUTCOMES[step.outcome][0] }))
    .sort((a, b) => a.startedMs - b.startedMs);
  const cost = `${duration(durationMs)}, ${counted(steps.length, 'request')}`;
  if (error) announce('failed', `${FAILURES[error.code] ?? 'Failed'} · ${cost}`, error.message);
  else announce('found', `Found · ${cost}`, QUERIES[kind].describe(report));
  byId('trace').hidden = steps.length === 0;
  show('timeline', `0 to ${duration(durationMs)}`);
  show('steps', ...steps.map((step) => stepRow(step, durationMs)));
  drawPath(point, target, steps);
}

async function lookUp(status, signal) {
  const body = JSON.stringify(QUERIES[status.kind].parameters(byId('query').value.trim()));
  const headers = { 'content-type': 'application/json' };
  const response = await fetch('trace', { method: 'POST', headers, body, signal });
  if (!response.headers.get('content-type').includes('json')) throw new Error(await response.text());
  const reply = await response.json();
  if (response.ok) drawReport(status, reply);
  else announce('failed', FAILURES[reply.code] ?? 'Failed', reply.message);
}

/** `latest` gives the node's status. A new lookup cancels the one before it. */
export function enableLookups(latest) {
  let running;
  byId('lookup').addEventListener('submit', (event) => {
    event.preventDefault();
    running?.abort();
    running = new AbortController();
    const { signal } = running;
    byId('lookup-hint').hidden = true;
    byId('trace').hidden = true;
    show('path');
    announce('answered', 'Looking…');
    lookUp(latest(), signal).catch((error) => {
      if (!signal.aborted) announce('failed', 'Not looked up', error.message);
    });
  });
}

export function labelLookup(status) {
  const { label, example } = QUERIES[status.kind];
  show('query-label', label);
  byId('query').placeholder = example(status);
}
