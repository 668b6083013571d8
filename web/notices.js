import { html, show } from './dom.js';
import { sentence, timeOf } from './format.js';

function showHealth(state, words) {
  document.body.dataset.health = state;
  show('health', words);
}

/** The badge and the warnings of a node that has just answered. */
export function drawHealth({ joined, reachability, warnings }) {
  if (!joined) showHealth('troubled', 'Running, with no peers');
  else if (reachability?.state === 'unreachable') showHealth('troubled', 'Joined, but unreachable');
  else if (warnings.length > 0) showHealth('troubled', 'Joined, with warnings');
  else showHealth('joined', 'Joined');
  show('outage');
  show(
    'warnings',
    ...warnings.map(({ message }) => html('p', { class: 'notice warning' }, sentence(message))),
  );
}

/** `answeredAt` is the date of the node's last answer, if it has given one. */
export function drawOutage(answeredAt) {
  showHealth('down', 'Not answering');
  const detail = answeredAt
    ? ` Its last answer came at ${timeOf(answeredAt)}, and this page shows what it said then.`
    : '';
  show('outage', html('p', { class: 'notice failed' }, html('b', {}, 'The node is not answering.'), detail));
  show('warnings');
}
