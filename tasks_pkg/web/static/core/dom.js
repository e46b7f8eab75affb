// Describes elements as plain objects, and changes the page only where it differs from them.
// So an update keeps the focus, the selected text and the scroll position. Text is never parsed.

const drawn = new WeakMap();

/** Describe an element, as in `h("a.quiet", { href }, "text")`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const className = [...classes, attributes.class].filter(Boolean).join(" ");
  return new Description(tag, { ...attributes, class: className || null }, rest);
}

class Description {
  constructor(tag, attributes, children) {
    Object.assign(this, { tag, attributes, children });
  }
}

/** Make an element's children match descriptions, texts and nodes, in lists of any depth. */
export function render(parent, children) {
  const focused = document.activeElement;
  renderChildren(parent, children);
  if (focused?.isConnected && document.activeElement === document.body) {
    focused.focus({ preventScroll: true }); // An element loses the focus when it moves.
  }
}

/** Return a new element for a description. */
export function create(description) {
  return update(undefined, description).node;
}

function renderChildren(parent, children) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  for (const [key, child] of withKeys(children, "")) {
    after.set(key, update(before.get(key), child));
  }
  for (const [key, { node }] of before) {
    if (after.get(key)?.node !== node && node.parentNode === parent) {
      node.remove();
    }
  }
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) {
      next = next.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
  drawn.set(parent, after);
}

/** Yield each child with what identifies it: itself, its attribute `key`, or else its place. */
function* withKeys(child, place) {
  if (Array.isArray(child)) {
    for (const [index, item] of child.entries()) {
      yield* withKeys(item, `${place}/${index}`);
    }
  } else if (child instanceof Node) {
    yield [child, child];
  } else if (child !== null && child !== undefined && child !== false) {
    yield [child.attributes?.key === undefined ? place : `key ${child.attributes.key}`, child];
  }
}

function update(old, child) {
  if (child instanceof Node) {
    return { node: child };
  }
  if (!(child instanceof Description)) {
    const node = old?.node instanceof Text ? old.node : new Text();
    if (node.data !== String(child)) {
      node.data = child;
    }
    return { node };
  }
  const isSame = old?.node.localName === child.tag;
  const node = isSame ? old.node : document.createElement(child.tag);
  renderChildren(node, child.children);
  setAttributes(node, isSame ? old.attributes : {}, child.attributes);
  return { node, attributes: child.attributes };
}

function setAttributes(node, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (name.startsWith("on")) {
      // A handler's result is dropped, because false would cancel the event.
      node[name] = (event) => void value?.(event);
    } else if (name === "checked") {
      node.checked = value;
    } else if (name === "key" || value === before[name]) {
      // An unchanged `value` must not replace what the user is typing.
    } else if (name === "value") {
      node.value = value ?? "";
    } else if (value === false || value === null || value === undefined) {
      node.removeAttribute(name);
    } else {
      node.setAttribute(name, value);
    }
  }
}
