// Makes a live element look like a freshly rendered one, while focus, scroll positions and what
// has been typed stay as they are. An element marked `data-own` belongs to the scripts.

// A form's `id` property is hidden by a field of that name.
const keyOf = (node) => node?.getAttribute?.("id");

export function morph(live, fresh) {
  if (live.nodeType !== Node.ELEMENT_NODE) {
    if (live.nodeValue !== fresh.nodeValue) live.nodeValue = fresh.nodeValue;
  } else if (!live.hasAttribute("data-own") && !live.isEqualNode(fresh)) {
    morphAttributes(live, fresh);
    morphChildren(live, fresh);
  }
}

function morphAttributes(live, fresh) {
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // These say what the person has done on this page.
    if (["open", "aria-expanded", "aria-busy"].includes(name)) continue;
    if (value === null) live.removeAttribute(name);
    else if (value !== live.getAttribute(name)) live.setAttribute(name, value);
  }
}

function morphChildren(live, fresh) {
  const wanted = new Set([...fresh.children].map(keyOf));
  const keyed = new Map();
  for (const child of [...live.children].filter(keyOf)) {
    if (wanted.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let cursor = live.firstChild;
  const dropCursor = () => {
    const dropped = cursor;
    cursor = cursor.nextSibling;
    dropped.remove();
  };
  for (const node of [...fresh.childNodes]) {
    let match = keyed.get(keyOf(node));
    if (match) {
      // Moving the match instead would take its focus away.
      while (cursor && !keyOf(cursor)) dropCursor();
    } else if (!keyOf(node) && !keyOf(cursor) && cursor?.nodeName === node.nodeName) {
      match = cursor;
    }
    if (match) morph(match, node);
    if (match && match === cursor) cursor = cursor.nextSibling;
    else live.insertBefore(match ?? node, cursor);
  }
  while (cursor) dropCursor();
}
