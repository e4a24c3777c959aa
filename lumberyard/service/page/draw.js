// Small line charts on a canvas.

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export function znormalized(values) {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  const deviation = Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length);
  return values.map((value) => (value - mean) / (deviation || 1));
}

// Clears the canvas, and returns its context in CSS pixels.
export function blank(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.lineJoin = context.lineCap = "round";
  return { context, width, height };
}

// Each line is { values, colour, width }, and all share one scale.
export function drawLines(canvas, lines) {
  const { context, width, height } = blank(canvas), all = lines.flatMap((line) => line.values), margin = 5;
  const low = all.reduce((a, b) => Math.min(a, b), Infinity), high = all.reduce((a, b) => Math.max(a, b), -Infinity);
  for (const line of lines) {
    context.beginPath();
    line.values.forEach((value, index) => {
      const share = high > low ? (value - low) / (high - low) : 0.5;
      context.lineTo(1 + (index / (line.values.length - 1)) * (width - 2), height - margin - share * (height - 2 * margin));
    });
    [context.strokeStyle, context.lineWidth] = [colour(line.colour), line.width];
    context.stroke();
  }
}

// Calls `move` with each pointer event from a press to its release, and then `end`.
export function onDrag(element, begin) {
  element.addEventListener("pointerdown", (press) => {
    if (press.button > 1) return;
    const { move, end } = begin(press), stop = new AbortController(), { signal } = stop;
    element.setPointerCapture(press.pointerId);
    element.addEventListener("pointermove", move, { signal });
    element.addEventListener("pointerup", (event) => end?.(event), { signal });
    element.addEventListener("lostpointercapture", () => stop.abort(), { signal });
  });
}
