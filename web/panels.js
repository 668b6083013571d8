import { bar, html, show } from './dom.js';
import { count, counted, percent, shareOf, shortId, size } from './format.js';

const FARTHEST_BUCKET = 256;
const MIN_BUCKET_ROWS = 6;

const figure = (name, value, note, ...more) =>
  html(
    'div',
    {},
    html('dt', {}, name),
    html('dd', { class: 'value' }, value),
    html('dd', { class: 'note' }, note, ...more),
  );

export function drawFigures({ kind, peers, storage, traffic, radius, discovery, registry }) {
  const { items, usedBytes, budgetBytes } = storage;
  const isPortal = kind === 'portal';
  show(
    'figures',
    figure(
      'Peers',
      count(peers),
      isPortal
        ? `${count(discovery.peers)} in discovery`
        : `${counted(traffic.connections, 'connection')} open`,
    ),
    isPortal
      ? figure('Radius', percent(shareOf(radius)), 'of the keyspace is kept')
      : figure(
          'Active relays',
          count(registry.active),
          `Registry read ${Math.round(registry.registryAgeMs / 1000)} s ago`,
        ),
    figure(
      'Storage',
      size(usedBytes),
      `of ${size(budgetBytes)} · ${counted(items, isPortal ? 'item' : 'route')}`,
      bar(0, usedBytes / budgetBytes, 'in'),
    ),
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
    html('td', { class: 'mono', title: peerId }, shortId(peerId)),
    html('td', { class: 'number' }, bucket),
    html('td', {}, state),
    html('td', { class: 'mono' }, relayId ?? address),
    ...(relayId ? [] : [html('td', { class: 'quoted' }, clientInfo)]),
  );
}

export function drawPeers({ table }) {
  const rows = table.toSorted((a, b) => a.bucket - b.bucket || a.point.localeCompare(b.point)).map(peerRow);
  const nobody = html('tr', {}, html('td', { colspan: 5, class: 'note' }, 'No peer is known yet.'));
  show('peers', ...(rows.length > 0 ? rows : [nobody]));
}
