// The pad that shows the pattern, and takes a drawn one.

import { blank, colour, drawLines, onDrag } from "./draw.js";

const SHORTEST_STROKE = 12; // pixels

export function resampled(values, length) {
  return Array.from({ length }, (_, index) => {
    const at = (index * (values.length - 1)) / (length - 1), left = Math.min(Math.floor(at), values.length - 2);
    return values[left] + (at - left) * (values[left + 1] - values[left]);
  });
}

export class Sketch {
  #canvas;
  #hint;
  #values = null;

  // `onDrawn` gets a height for each pixel from the stroke's left end to its right.
  constructor(canvas, hint, onDrawn) {
    [this.#canvas, this.#hint] = [canvas, hint];
    new ResizeObserver(() => this.show(this.#values)).observe(canvas);
    onDrag(canvas, (press) => {
      const heights = new Map([[Math.round(press.offsetX), press.offsetY]]);
      const inOrder = () => [...heights].sort(([a], [b]) => a - b);
      let [lastX, lastY] = [Math.round(press.offsetX), press.offsetY];
      return {
        move: ({ offsetX, offsetY: y }) => {
          const x = Math.round(offsetX), steps = Math.abs(x - lastX);
          for (let step = 1; step <= steps; step++) heights.set(lastX + step * Math.sign(x - lastX), lastY + ((y - lastY) * step) / steps);
          [lastX, lastY] = [x, y];
          heights.set(x, y);
          this.#trace(inOrder());
        },
        end: () => (heights.size < SHORTEST_STROKE ? this.show(this.#values) : onDrawn(inOrder().map(([, y]) => -Math.round(y)))),
      };
    });
  }

  show(values) {
    this.#values = values;
    this.#hint.hidden = Boolean(values);
    drawLines(this.#canvas, values ? [{ values, colour: "pattern", width: 2 }] : []);
  }

  #trace(points) {
    const { context } = blank(this.#canvas);
    this.#hint.hidden = true;
    for (const [x, y] of points) context.lineTo(x, y);
    [context.strokeStyle, context.lineWidth] = [colour("pattern"), 2];
    context.stroke();
  }
}
