export const byId = (id) => document.getElementById(id);

/** Strings become text nodes, so nothing that a peer says is ever parsed. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** Leaves alone what has not changed, so that a refresh neither drops a selection nor is read aloud again. */
export function show(id, ...children) {
  const parent = byId(id);
  const wanted = fill(parent.cloneNode(), {}, children);
  if (!wanted.isEqualNode(parent)) parent.replaceChildren(...wanted.childNodes);
}

/** A stretch of a track. Both ends are shares of its length. */
export function bar(from, to, tone) {
  const stretch = html('i', { class: tone });
  stretch.style.left = `min(${100 * from}%, 100% - 3px)`;
  stretch.style.width = `${100 * (Math.min(1, to) - from)}%`;
  return html('span', { class: 'track' }, ...(to > 0 ? [stretch] : []));
}
