import { bar, html, show } from './dom.js';
import { count, counted, percent, shareOf, size, timeSpan } from './format.js';

const FARTHEST_BUCKET = 256;
const MIN_BUCKET_ROWS = 6;

/** The word and the tone for each state of reachability. */
const REACHABILITY = {
  reachable: ['Yes', ''],
  unreachable: ['No', 'warning'],
  unknown: ['Untested', ''],
  local: ['Locally', ''],
};

const CLIENT = {
  ok: 'Answering',
  failing: 'Failing',
  hanging: 'Hanging',
  behind: 'Behind',
  otherChain: 'Other chain',
  unknown: 'Untested',
};

const figure = (name, value, note, tone = '') =>
  html(
    'div',
    { class: tone },
    html('dt', {}, name),
    html('dd', { class: 'value' }, value),
    html('dd', { class: 'note' }, ...[note].flat()),
  );

const blockAged = (number, ageMs) => `block ${count(number)}${ageMs ? `, ${timeSpan(ageMs)} old` : ''}`;

/** Figures that are true only of the moment come from `momentary`. */
function clientFigure({ state, head, headAgeMs }, momentary) {
  const note = head === undefined ? 'no head yet' : blockAged(head, headAgeMs);
  const tone = state === 'ok' || state === 'unknown' ? '' : 'warning';
  return momentary('Execution client', CLIENT[state], note, tone);
}

function finalityFigure({ finalized, isStale, conflict }, momentary) {
  const tone = isStale || conflict ? 'warning' : '';
  if (!finalized) return momentary('Finalized', 'None yet', 'by the beacon chain', tone);
  const { number, slot, ageMs } = finalized;
  const note = `${number === undefined ? 'slot' : 'block'}, ${timeSpan(ageMs)} old`;
  return momentary('Finalized', count(number ?? slot), note, tone);
}

function portalFigures({ peers, discovery, reachability, radius, client, beacon }, momentary) {
  const [reachable, tone] = REACHABILITY[reachability.state];
  return [
    momentary('Peers', count(peers), `${count(discovery.peers)} in discovery`),
    momentary(
      'Reachable',
      reachable,
      reachability.address ? `at ${reachability.address}` : 'no address yet',
      tone,
    ),
    ...(client ? [clientFigure(client, momentary)] : []),
    ...(beacon ? [finalityFigure(beacon, momentary)] : []),
    figure('Radius', percent(shareOf(radius)), 'of the keyspace is kept'),
  ];
}

function relayFigures({ peers, traffic, registry }, momentary) {
  const reading = `Registry read ${timeSpan(registry.registryAgeMs)} ago`;
  return [
    momentary('Peers', count(peers), `${counted(traffic.connections, 'connection')} open`),
    momentary('Active relays', count(registry.active), reading, registry.isFailing ? 'warning' : ''),
  ];
}

export function drawFigures(status, { isCurrent }) {
  const { kind, storage, traffic } = status;
  const { items, usedBytes, budgetBytes } = storage;
  const isPortal = kind === 'portal';
  const momentary = isCurrent ? figure : (name) => figure(name, '–', 'no answer');
  show(
    'figures',
    ...(isPortal ? portalFigures : relayFigures)(status, momentary),
    figure('Storage', size(usedBytes), [
      `of ${size(budgetBytes)} · ${counted(items, isPortal ? 'item' : 'route')}`,
      bar(0, usedBytes / budgetBytes, 'in'),
    ]),
    figure('Received', size(traffic.bytesIn), `and ${size(traffic.bytesOut)} sent`),
  );
}

function bucketRow(bucket, { table, bucketSize }) {
  const members = table.filter((peer) => peer.bucket === bucket);
  const live = members.filter(({ state }) => state === 'live').length;
  const places = Array.from({ length: bucketSize }, (_, index) =>
    html('i', { class: index < live ? 'live' : index < members.length ? 'silent' : 'free' }),
  );
  return html(
    'li',
    {},
    html('span', {}, bucket),
    html('span', { class: 'places' }, ...places),
    html('span', { class: 'number' }, `${members.length} of ${bucketSize}`),
  );
}

/** The farthest few, and every other that has a member. */
export function drawBuckets(status) {
  const farthest = Array.from({ length: MIN_BUCKET_ROWS }, (_, depth) => FARTHEST_BUCKET - depth);
  const buckets = new Set([...farthest, ...status.table.map(({ bucket }) => bucket)]);
  show('buckets', ...[...buckets].sort((a, b) => b - a).map((bucket) => bucketRow(bucket, status)));
}

function peerRow({ peerId, bucket, state, address = '', clientInfo = '', relayId }) {
  return html(
    'tr',
    {},
    html('td', { class: 'mono id' }, peerId),
    html('td', { class: 'number' }, bucket),
    html('td', {}, state),
    html('td', { class: 'mono address' }, relayId ?? address),
    ...(relayId ? [] : [html('td', { class: 'quoted own-line' }, clientInfo)]),
  );
}

export function drawPeers({ table }) {
  const rows = table.toSorted((a, b) => a.bucket - b.bucket || a.point.localeCompare(b.point)).map(peerRow);
  const nobody = html('tr', {}, html('td', { colspan: 5, class: 'note' }, 'No peer is known yet.'));
  show('peers', ...(rows.length > 0 ? rows : [nobody]));
}
