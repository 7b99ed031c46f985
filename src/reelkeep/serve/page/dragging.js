// Dragging over an element with a mouse, a pen or a finger.

// `move` and `end` get the first and the latest point, as [x, y] in fractions of the element.
export function onDrag(element, move, end) {
  let first = null;
  const point = ({ clientX, clientY }) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    const inside = (share) => Math.min(Math.max(share, 0), 1);
    return [inside((clientX - left) / width), inside((clientY - top) / height)];
  };
  element.onpointerdown = (event) => {
    if (event.button || event.target.closest("video")) return; // A video has its own controls.
    first = point(event);
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => first && move(first, point(event));
  element.onpointerup = (event) => {
    if (first) end(first, point(event));
    first = null;
  };
  element.onpointercancel = () => {
    first = null;
  };
}
