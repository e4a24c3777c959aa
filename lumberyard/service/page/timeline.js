// The series, at any zoom, above a strip that shows all of it. The x axis is in samples.

import { get } from "./api.js";
import { colour, onDrag } from "./draw.js";
import { short, timeTicks, whole } from "./format.js";

const FEWEST_SAMPLES = 8, FAR_VIEW = 100_000, AXIS_WIDTH = 62, CLICK_PIXELS = 4;
const MARGIN = 0.25; // of the view, fetched on each side so that a pan has something to show

function interpolated(x, xs, ys) {
  let [low, high] = [0, xs.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    xs[middle] <= x ? (low = middle) : (high = middle);
  }
  return ys[low] + ((x - xs[low]) * (ys[high] - ys[low])) / (xs[high] - xs[low] || 1);
}

// Rows of [sample, value] that zigzag through each column's lowest and highest value.
function points({ edges, lows, highs }) {
  return lows.flatMap((low, column) => {
    const x = (edges[column] + edges[column + 1] - 1) / 2, pair = [[x, low], [x, highs[column]]];
    return low === highs[column] ? [pair[0]] : highs[column] > highs[column - 1] ? pair : pair.reverse();
  });
}

const columnsOf = (rows) => [rows.map(([x]) => x), rows.map(([, y]) => y)];

// From far away, a rare spike runs off the chart, so that it does not flatten all else.
function valueRange([, values], [from, to]) {
  const sorted = Float64Array.from(values.filter((value) => value !== null)).sort();
  if (!sorted.length) return [0, 1];
  let [low, high] = [sorted[0], sorted.at(-1)];
  const rare = Math.floor(sorted.length / 200), usual = sorted.at(-1 - rare) - sorted[rare];
  if (to - from > FAR_VIEW && usual > 0 && high - low > 6 * usual) {
    [low, high] = [Math.max(low, sorted[rare] - usual), Math.min(high, sorted.at(-1 - rare) + usual)];
  }
  const margin = (high - low) / 20 || 1;
  return [low - margin, high + margin];
}

export class Timeline {
  series = null;
  view = [0, 1];
  #marks = []; // of { start, stop, rank, isCurrent }; the pattern's own place has no rank
  #all = null;
  #near = null;
  #isFetching = false;
  #chart;
  #overview;
  #on;

  // `on` has the callbacks view(), stretch(start, stop), mark(rank) and error(error).
  constructor(chart, overview, on) {
    this.#on = on;
    const axis = { stroke: () => colour("quiet"), grid: { stroke: () => colour("grid"), width: 1 }, ticks: { show: false }, font: "12px system-ui" };
    const x = { ...axis, size: 26, splits: () => this.#ticks().map(([at]) => at), values: () => this.#ticks().map(([, text]) => text) };
    const y = { ...axis, size: AXIS_WIDTH, values: (_, values) => values.map((value) => short(value, 6)) };
    this.#chart = this.#plot(chart, [x, y], [20, 8, 0, 0], () => this.view, "signal", (plot) => this.#drawMarks(plot));
    const extent = () => (this.series ? [this.series.start, this.series.stop - 1] : [0, 1]);
    this.#overview = this.#plot(overview, [{ show: false }, { show: false }], [2, 8, 2, AXIS_WIDTH], extent, "quiet", (plot) => this.#drawViewport(plot));
    this.#listen(chart);
  }

  async show(series, view) {
    if (series.name !== this.series?.name || series.stop !== this.series.stop) {
      this.series = series;
      const all = await get("envelope", { series: series.name, columns: this.#columns(1) });
      if (this.series !== series) return;
      [this.#all, this.#near] = [all, null];
      this.#overview.setData(columnsOf(points(all)));
    }
    this.moveTo(...(view ?? [series.start, series.stop]));
  }

  mark(marks) {
    this.#marks = marks;
    this.#chart.redraw(false);
    this.#overview.redraw(false);
  }

  moveTo(from, to) {
    if (!this.#all) return;
    const { start, stop } = this.series, width = Math.min(Math.max(to - from, FEWEST_SAMPLES), Math.max(stop - 1 - start, 1));
    const left = Math.max(Math.min((from + to - width) / 2, stop - 1 - width), start);
    this.view = [left, left + width];
    this.#redraw();
    this.#fetchView();
  }

  zoom(factor, around = (this.view[0] + this.view[1]) / 2) {
    const least = FEWEST_SAMPLES / (this.view[1] - this.view[0]);
    this.moveTo(...this.view.map((end) => around + (end - around) * Math.max(factor, least)));
  }

  pan(samples) {
    this.moveTo(...this.view.map((end) => end + samples));
  }

  timeAt(sample) {
    const { edges, times } = this.#covers(sample) ? this.#near : (this.#all ?? {});
    return times?.length > 1 ? interpolated(sample, edges, times) : null;
  }

  #covers(sample) {
    return this.#near?.edges[0] <= sample && sample <= this.#near.edges.at(-1);
  }

  #columns(views) {
    return Math.min(Math.ceil(Math.max(this.#chart.over.clientWidth, 200) * views), 10000);
  }

  #plot(element, axes, padding, range, stroke, draw) {
    const size = () => ({ width: element.clientWidth, height: element.clientHeight });
    const dots = { show: (plot) => plot === this.#chart && this.view[1] - this.view[0] < 90, size: 5, fill: () => colour(stroke) };
    const plot = new uPlot({
      ...size(), axes, padding, hooks: { draw: [draw] }, legend: { show: false }, pxAlign: 0,
      cursor: { show: false }, select: { show: true },
      scales: { x: { time: false, range }, y: { range: ({ data }) => valueRange(data, range()) } },
      series: [{}, { stroke: () => colour(stroke), width: 1.2, points: dots, spanGaps: false }],
    }, [[], []], element);
    new ResizeObserver(() => plot.setSize(size())).observe(element);
    return plot;
  }

  // Until the view's own detail has come, the whole series' coarser outline stands in around what is at hand.
  #redraw() {
    const near = this.#near ? points(this.#near) : [], all = points(this.#all);
    const [from, to] = near.length ? [this.#near.edges[0], this.#near.edges.at(-1) - 1] : [Infinity, Infinity];
    const rows = [...all.filter(([x]) => x < from), ...near, ...all.filter(([x]) => x > to)];
    const first = rows.findLastIndex(([x]) => x < this.view[0]), last = rows.findIndex(([x]) => x > this.view[1]);
    this.#chart.setData(columnsOf(rows.slice(Math.max(first, 0), last < 0 ? undefined : last + 1)));
    this.#overview.redraw(false);
    this.#on.view();
  }

  // One request at a time, and always for the newest view.
  async #fetchView() {
    if (this.#isFetching) return;
    this.#isFetching = true;
    try {
      for (let view; view !== this.view; ) {
        view = this.view;
        const { name } = this.series, margin = (view[1] - view[0]) * MARGIN + 1;
        const [start, stop] = [Math.max(Math.floor(view[0] - margin), 0), Math.ceil(view[1] + margin) + 1];
        const near = await get("envelope", { series: name, start, stop, columns: this.#columns(1 + 2 * MARGIN) });
        if (name === this.series.name) this.#near = near;
        this.#redraw();
      }
    } catch (error) {
      this.#on.error(error);
    } finally {
      this.#isFetching = false;
    }
  }

  // Rows of [sample, label]. In a series with gaps, round times may crowd together, and then some are left out.
  #ticks() {
    const [from, to] = this.view, most = Math.max((this.#chart?.over.clientWidth ?? 0) / 120, 2);
    if (this.timeAt(from) === null) {
      const step = [1, 2, 5, 10].map((one) => one * 10 ** Math.max(Math.floor(Math.log10((to - from) / most)), 0)).find((one) => (to - from) / one <= most);
      return Array.from({ length: Math.floor(to / step) - Math.ceil(from / step) + 1 }, (_, index) => (Math.ceil(from / step) + index) * step).map((at) => [at, whole(at)]);
    }
    const { edges, times } = this.#covers(from) && this.#covers(to) ? this.#near : this.#all, ticks = [];
    for (const [time, text] of timeTicks(this.timeAt(from), this.timeAt(to), most)) {
      const at = interpolated(time, times, edges);
      if (!ticks.length || at - ticks.at(-1)[0] > (to - from) / most / 1.5) ticks.push([at, text]);
    }
    return ticks;
  }

  #band(plot, start, stop, thinnest) {
    const [left, right] = [start, stop].map((end) => plot.valToPos(end - 0.5, "x", true));
    const width = Math.max(right - left, thinnest * devicePixelRatio);
    return [(left + right - width) / 2, width];
  }

  #drawMarks(plot) {
    const { ctx, bbox } = plot, unit = devicePixelRatio, labelled = [];
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, 0, bbox.width, bbox.top + bbox.height);
    ctx.clip();
    Object.assign(ctx, { font: `600 ${11 * unit}px system-ui`, textAlign: "center", textBaseline: "middle" });
    for (const { start, stop, rank, isCurrent } of this.#marks) {
      const [left, width] = this.#band(plot, start, stop, 2), middle = left + width / 2;
      ctx.fillStyle = colour(rank === undefined ? "pattern" : "match");
      ctx.globalAlpha = width < 6 * unit ? 0.6 : isCurrent ? 0.22 : 0.14;
      ctx.fillRect(left, bbox.top, width, bbox.height);
      ctx.globalAlpha = 1;
      ctx.fillRect(left, bbox.top - 2 * unit, width, 2 * unit);
      if (labelled.every((other) => Math.abs(other - middle) > (rank === undefined ? 40 : 24) * unit)) {
        ctx.fillText(rank === undefined ? "pattern" : rank + 1, middle, bbox.top - 10 * unit);
        labelled.push(middle);
      }
    }
    ctx.restore();
  }

  #drawViewport(plot) {
    const { ctx, bbox } = plot, [left, width] = this.#band(plot, this.view[0] + 0.5, this.view[1] + 0.5, 3);
    ctx.save();
    Object.assign(ctx, { fillStyle: colour("panel"), strokeStyle: colour("ink"), globalAlpha: 0.6, lineWidth: devicePixelRatio });
    ctx.fillRect(0, 0, left, ctx.canvas.height);
    ctx.fillRect(left + width, 0, ctx.canvas.width, ctx.canvas.height);
    ctx.strokeRect(left, bbox.top, width, bbox.height);
    ctx.globalAlpha = 1;
    for (const { start, stop, rank } of this.#marks) {
      const [at, thickness] = this.#band(plot, start, stop, 2);
      ctx.fillStyle = colour(rank === undefined ? "pattern" : "match");
      ctx.fillRect(at, bbox.top, thickness, bbox.height);
    }
    ctx.restore();
  }

  #listen(element) {
    const chart = this.#chart, perPixel = () => (this.view[1] - this.view[0]) / chart.over.clientWidth;
    const sampleAt = (event) => this.view[0] + Math.min(Math.max(event.offsetX, 0), chart.over.clientWidth) * perPixel();
    chart.over.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX * perPixel());
      else this.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.1 : 0.003)), sampleAt(event));
    }, { passive: false });

    onDrag(chart.over, (press) => {
      if (press.shiftKey || press.button === 1) return { move: (event) => this.pan(-event.movementX * perPixel()) };
      const [anchor, anchorX] = [sampleAt(press), press.offsetX];
      const select = (left, width) => chart.setSelect({ left, width, top: 0, height: chart.over.clientHeight }, false);
      return {
        move: ({ offsetX }) => select(Math.min(anchorX, offsetX), Math.abs(offsetX - anchorX)),
        end: (event) => {
          select(0, 0);
          const ends = [anchor, sampleAt(event)], reach = CLICK_PIXELS * perPixel();
          if (Math.abs(ends[1] - anchor) > reach) return this.#on.stretch(Math.ceil(Math.min(...ends)), Math.floor(Math.max(...ends)) + 1);
          const mark = this.#marks.find(({ start, stop, rank }) => rank !== undefined && start - reach <= anchor && anchor <= stop + reach);
          if (mark) this.#on.mark(mark.rank);
        },
      };
    });

    onDrag(this.#overview.over, (press) => {
      const move = ({ offsetX }) => this.pan(this.#overview.posToVal(offsetX, "x") - (this.view[0] + this.view[1]) / 2);
      move(press);
      return { move };
    });

    element.addEventListener("keydown", (event) => {
      const step = (this.view[1] - this.view[0]) * (event.shiftKey ? 0.02 : 0.2);
      const action = {
        ArrowLeft: () => this.pan(-step),
        ArrowRight: () => this.pan(step),
        "+": () => this.zoom(0.5),
        "=": () => this.zoom(0.5),
        "-": () => this.zoom(2),
        Home: () => this.zoom(1e15),
        Enter: () => this.#on.stretch(Math.ceil(this.view[0]), Math.floor(this.view[1]) + 1),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      action();
    });
  }
}
