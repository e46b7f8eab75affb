// Draws the page on request, and keeps objects alive for as long as each drawing asks for them.

const retained = new Map();
const wanted = new Set();
let draw;
let isScheduled = false;

export function onRedraw(action) {
  draw = action;
}

export function redraw() {
  if (!isScheduled) {
    isScheduled = true;
    queueMicrotask(drawNow);
  }
}

/** Return the object of this name, which is made at first, and closed once a drawing omits it. */
export function retain(name, make) {
  wanted.add(name);
  if (!retained.has(name)) {
    retained.set(name, make());
  }
  return retained.get(name);
}

function drawNow() {
  isScheduled = false;
  wanted.clear();
  draw();
  for (const [name, object] of retained) {
    if (!wanted.has(name)) {
      retained.delete(name);
      object.close?.();
    }
  }
}
