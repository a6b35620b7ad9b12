// Redraws by changing only what differs, so that focus, typing and selected
// text survive.

/**
 * Children that can move or go are matched by their `data-id`, and the rest by
 * their place.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const old = new Map(
    [...parent.childNodes].map((node, place) => [identity(node, place), node]),
  );
  const nodes = wanted.map((node, place) => {
    const known = old.get(identity(node, place));
    old.delete(identity(node, place));
    if (known) update(known, node);
    return known ?? node;
  });
  for (const gone of old.values()) gone.remove();
  arrange(parent, nodes);
}

/** @type {(node: Node, place: number) => string} */
function identity(node, place) {
  return `${node.nodeName} ${(node instanceof Element && node.getAttribute("data-id")) || place}`;
}

/** @type {(node: Node, wanted: Node) => void} */
function update(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (!(node instanceof Element && wanted instanceof Element)) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames())
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes)
    node.setAttribute(name, value);
  patch(node, [...wanted.childNodes]);
}

/**
 * Moving a node would drop the focus or the selection in it, so the others move
 * round that one.
 * @type {(parent: Element, nodes: Node[]) => void}
 */
function arrange(parent, nodes) {
  if (nodes.length === 0) return;
  const inUse = [document.activeElement, getSelection()?.anchorNode ?? null];
  const fixed = Math.max(
    0,
    nodes.findIndex((node) => inUse.some((used) => node.contains(used))),
  );
  if (nodes[fixed].parentNode !== parent) parent.prepend(nodes[fixed]);
  for (let at = fixed - 1; at >= 0; at--) {
    if (nodes[at].nextSibling !== nodes[at + 1])
      parent.insertBefore(nodes[at], nodes[at + 1]);
  }
  for (let at = fixed + 1; at < nodes.length; at++) {
    if (nodes[at - 1].nextSibling !== nodes[at])
      parent.insertBefore(nodes[at], nodes[at - 1].nextSibling);
  }
}
