import { show } from './dom.js';
import { drawKeyspace } from './keyspace.js';
import { enableLookups, labelLookup } from './lookup.js';
import { drawBuckets, drawFigures, drawPeers } from './panels.js';
import { drawTraffic } from './traffic.js';

const REFRESH_MS = 1000;
const REPLY_TIMEOUT_MS = 5000;

let latest;

function showHealth(state, words) {
  document.body.dataset.health = state;
  show('health', words);
}

function draw(status) {
  const { kind, joined } = status;
  const name = kind === 'portal' ? `Portal node on ${status.chain}` : 'Relay';
  document.title = `Waystone · ${name}`;
  for (const part of document.querySelectorAll('[data-kind]')) part.hidden = part.dataset.kind !== kind;
  document.querySelector('main').hidden = false;
  show('kind', name);
  show('identity', status.nodeId ?? `${status.relayId} on ${status.context}`);
  show('version', `Waystone ${status.version}`);
  if (joined) showHealth('joined', 'Joined');
  else showHealth('alone', 'Running, with no peers');
  labelLookup(status);
  drawFigures(status);
  drawKeyspace(status);
  drawBuckets(status);
  drawTraffic(status.traffic);
  drawPeers(status);
}

async function readStatus() {
  const response = await fetch('status', { signal: AbortSignal.timeout(REPLY_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function refresh() {
  const status = await readStatus().catch(() => showHealth('down', 'Not answering'));
  setTimeout(refresh, REFRESH_MS);
  if (!status) return;
  latest = status;
  draw(status);
}

// Not every browser lets the keyboard reach a scrolling box unasked.
for (const box of document.querySelectorAll('.scroll')) box.tabIndex = 0;
enableLookups(() => latest);
refresh();
