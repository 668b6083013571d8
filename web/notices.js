import { html, show } from './dom.js';
import { sentence, timeOf } from './format.js';

const notice = (tone, ...children) => html('p', { class: `notice ${tone}` }, ...children);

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
    ...warnings.map(({ message }) => notice('warning', sentence(message))),
    // No fault is known yet, but this says what the test of the address is waiting for.
    ...(reachability?.state === 'unknown' ? [notice('plain', reachability.detail)] : []),
  );
}

/** `latest` is the node's last answer, if it has given one. Its warnings stay, as they may say why it stopped. */
export function drawOutage(latest) {
  showHealth('down', 'Not answering');
  const time = latest && timeOf(latest.answeredAt);
  const detail = latest ? ` Its last answer came at ${time}, and this page shows what it said then.` : '';
  show('outage', notice('failed', html('b', {}, 'The node is not answering.'), detail));
  const old = ({ message }) =>
    notice('plain', html('b', {}, `Old warning, from ${time}. `), sentence(message));
  show('warnings', ...(latest?.status.warnings.map(old) ?? []));
}
