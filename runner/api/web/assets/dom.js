// Making and updating elements. A string is always text here, and never markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean>} attributes false leaves one out
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...toNodes(children));
  return element;
}

/** @param {Child[]} children */
function toNodes(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === 'string' ? new Text(child) : child;
  });
}

/**
 * Makes the parent's children look like these, in place, so that focus, selection and loaded
 * pictures stay. Children are matched by `data-key`, or else by tag and order. A match is dropped
 * with its listeners, so listen on the parent.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const old = byKey([...parent.childNodes]);
  const wanted = [...byKey(toNodes(children))].map(([key, fresh]) => {
    const kept = old.get(key);
    old.delete(key);
    return kept ? patchNode(kept, fresh) : fresh;
  });
  for (const node of old.values()) parent.removeChild(node);
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node[]} nodes */
function byKey(nodes) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return new Map(nodes.map((node) => {
    const name = `${node.nodeName} ${node instanceof HTMLElement && node.dataset.key}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [`${name} ${counts.get(name)}`, node];
  }));
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function patchNode(node, model) {
  if (node.isEqualNode(model)) return node;
  if (!(node instanceof Element && model instanceof Element)) {
    node.nodeValue = model.nodeValue;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, ...model.childNodes);
  return node;
}

/**
 * Calls back with NAME when something below the parent that has `data-action="NAME"` is clicked.
 * @param {HTMLElement} parent
 * @param {(action: string) => void} act
 */
export function onAction(parent, act) {
  parent.addEventListener('click', ({ target }) => {
    const action = target instanceof Element
      && target.closest('[data-action]:not([aria-disabled=true])')?.getAttribute('data-action');
    if (action) act(action);
  });
}
