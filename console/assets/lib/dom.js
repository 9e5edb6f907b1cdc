// Builds elements, and brings a live tree up to date in place, so that focus, selection and scrolling survive a refresh.
// Strings only ever become text nodes and attribute values.

const handlers = ['onclick', 'oninput', 'onchange', 'onsubmit'];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (handlers.includes(name)) element[name] = value;
    // The content security policy refuses style attributes, but not this.
    else if (name === 'style') element.style.cssText = value;
    else if (value !== undefined && value !== null && value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function build(create, selector, attributes, children) {
  const [tag, ...classes] = selector.split('.');
  const all = [...classes, attributes?.class].filter(Boolean).join(' ');
  return fill(create(tag), { ...attributes, class: all || undefined }, children);
}

/** h('a.button', { href }, 'text') makes an element. Children that are false, empty or missing are left out. */
export const h = (selector, attributes, ...children) => build((tag) => document.createElement(tag), selector, attributes, children);

export const svg = (selector, attributes, ...children) =>
  build((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag), selector, attributes, children);

const keyOf = (node) => node.dataset?.key;

/** Updates parent's children to match those wanted. A child with a data-key is matched only with one that has the same key. */
export function patch(parent, wanted) {
  wanted = wanted.flat(Infinity).filter(Boolean);
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (keyOf(old) !== undefined && !keys.has(keyOf(old))) old.remove();
  const keyed = new Map([...parent.childNodes].map((old) => [keyOf(old), old]));
  let cursor = parent.firstChild;
  for (const next of wanted) {
    const key = keyOf(next);
    // Remove the nodes before a keyed node instead of moving it, because a move would lose its
    // focus.
    while (key !== undefined && keyed.has(key) && cursor && keyOf(cursor) === undefined) cursor = drop(cursor);
    const old = key === undefined ? cursor : keyed.get(key);
    const matches = old && old.nodeName === next.nodeName && keyOf(old) === key;
    if (key !== undefined) keyed.delete(key);
    if (matches) update(old, next);
    if (matches && old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(matches ? old : next, cursor);
  }
  while (cursor) cursor = drop(cursor);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === 'style') old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of handlers) old[name] = next[name];
  const value = next.value;
  patch(old, [...next.childNodes]);
  if (old.matches('[type=search], select') && old !== document.activeElement) old.value = value;
}
