// The results, each as a small chart.

import { goTo, searchLike } from "../model/actions.js";
import { state } from "../model/store.js";
import { counted, short, whole } from "../text/numbers.js";
import { durationText, positionText, timeIn } from "../text/times.js";
import { button, element, fill, make, setText } from "./dom.js";
import { sparkline, znormalized } from "./lines.js";

const list = element("cards");
const correlation = ({ row }) => `r ${row.correlation.toFixed(3)}`;
const distance = ({ row }) => `d ${short(row.distance)}`;
const size = ({ start, stop }) => counted(stop - start, "sample");

// For each method: the text at a card's top right, and the one at its bottom right.
const TEXTS = {
  search: [correlation, distance],
  detect: [correlation, ({ row }) => `× ${short(row.amplitude, 2)}`],
  related: [correlation, lagText],
  anomalies: [({ row }) => `score ${short(row.score)}`, size],
  discords: [distance, size],
  motifs: [distance, ({ others }) => `${whole(others.length + 1)} times`],
};

// A discovery is drawn over its neighbour or its surroundings. Any other result is drawn under the pattern.
const REFERENCE_TONES = { anomalies: "context", discords: "other", motifs: "other" };

function lagText({ row, lag }) {
  const amount = lag === null ? counted(Math.abs(row.lag), "step") : durationText(Math.abs(lag));
  const when = row.lag ? `${amount} ${row.lag < 0 ? "earlier" : "later"}` : "at once";
  return row.correlation < 0 ? `inverse, ${when}` : when;
}

function placeText({ row, start, place }, step, hasEarlyDates) {
  if (place) return positionText(...place);
  if (!row.time) return `sample ${whole(start)}`;
  // The times of a series that has a rate but no dates begin in 1970.
  return positionText(row.time.startsWith("1970-") && !hasEarlyDates ? "elapsed" : "dates", timeIn(row.time), step);
}

export function drawCards({ answer, signal }) {
  const step = signal.lanes[0]?.outline?.step; // it decides how many digits a time needs
  const hasEarlyDates = signal.axis === "dates" && signal.extent[0] < Date.UTC(1971);
  const results = answer?.results.filter(({ panes }) => panes) ?? [];
  fill(list, results, () => results.map((result, rank) => card(result, rank, answer.call)));
  list.querySelectorAll(".where").forEach((node, rank) => setText(node, placeText(results[rank], step, hasEarlyDates)));
  list.querySelectorAll(".card").forEach((node, rank) => (node.ariaCurrent = rank === state.current ? "true" : null));
}

function card(result, rank, { method, keywords }) {
  const isDiscovery = method in REFERENCE_TONES;
  const [score, detail] = TEXTS[method].map((text) => text(result));
  const shape = keywords.normalize === false || method === "anomalies" ? (values) => values : znormalized;
  const panes = result.panes.slice(0, 3).map(({ line, reference }) => {
    const lines = [["match", shape(line)], [REFERENCE_TONES[method] ?? "pattern", shape(reference)]];
    return sparkline(isDiscovery ? lines.reverse() : lines);
  });
  const name = result.row.label ? `${result.row.label} · ${result.series}` : result.series;
  const open = make(
    "button.card",
    { type: "button", title: `${result.series}, from sample ${whole(result.start)}`, onclick: () => show(result, rank) },
    make("span.top", {}, make("b.rank", {}, String(rank + 1)), make("span.name", {}, name), make("span.score", {}, score)),
    make("span.panes", {}, ...panes),
    make("span.bottom.quiet", {}, make("span.where"), make("span", {}, detail)),
  );
  open.onkeydown = (event) => moveAlong(event, rank);
  open.result = result;
  return make("li", {}, open, isDiscovery && button("button.more", "More like this", () => searchLike(result), `More like this: result ${rank + 1}`));
}

function show(result, rank, isOwnStep = true) {
  goTo(result, rank, isOwnStep);
  element("signal").scrollIntoView({ block: "nearest" });
}

function moveAlong(event, rank) {
  const next = rank + { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  const node = list.querySelectorAll(".card")[next];
  if (!node || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  node.focus();
  show(node.result, next, state.current === null);
}
