import { show } from './dom.js';
import { drawKeyspace } from './keyspace.js';
import { enableLookups, resumeLookups, suspendLookups } from './lookup.js';
import { drawHealth, drawOutage } from './notices.js';
import { drawBuckets, drawFigures, drawPeers } from './panels.js';
import { drawTraffic, interruptTraffic } from './traffic.js';

const REFRESH_MS = 1000;
const REPLY_TIMEOUT_MS = 5000;

/** The node's last answer, and when it came. */
let latest;

function draw(status) {
  const { kind } = status;
  const name = kind === 'portal' ? `Portal node on ${status.chain}` : 'Relay';
  document.title = `Waystone · ${name}`;
  for (const part of document.querySelectorAll('[data-kind]')) part.hidden = part.dataset.kind !== kind;
  document.querySelector('main').hidden = false;
  show('kind', name);
  show('identity', status.nodeId ?? `${status.relayId} on ${status.context}`);
  show('version', `Waystone ${status.version}`);
  drawHealth(status);
  resumeLookups(status);
  drawFigures(status, { isCurrent: true });
  drawKeyspace(status);
  drawBuckets(status);
  drawTraffic(status);
  drawPeers(status);
}

function drawSilence() {
  document.title = 'Waystone · Not answering';
  drawOutage(latest);
  suspendLookups();
  interruptTraffic();
  if (latest) drawFigures(latest.status, { isCurrent: false });
}

async function readStatus() {
  const response = await fetch('status', { signal: AbortSignal.timeout(REPLY_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function refresh() {
  const status = await readStatus().catch(drawSilence);
  setTimeout(refresh, REFRESH_MS);
  if (!status) return;
  latest = { status, answeredAt: new Date() };
  draw(status);
}

enableLookups();
refresh();
