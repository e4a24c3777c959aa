// Wires the parts together.

import { get, post } from "./api.js";
import { Cards, firstChannel } from "./cards.js";
import { counted, moment, short, whole } from "./format.js";
import { Query } from "./query.js";
import { Sketch } from "./sketch.js";
import { Timeline } from "./timeline.js";

const LISTED_SERIES = 300, FIRST_VIEW = 12; // patterns' lengths
const INVITATION = "Drag over a stretch of the signal to see where else it occurs.\nOr draw a shape, or drop a file.";

const element = (id) => document.getElementById(id);
const form = element("query"), picker = element("series"), query = new Query(form);
const sketch = new Sketch(element("sketch"), element("pad-hint"), (drawn) => searchFor({ drawn }));
const cards = new Cards(element("cards"), guarded(goToMatch));
const timeline = new Timeline(element("chart"), element("overview"), {
  view: describeView,
  stretch: (start, stop) => searchFor({ like: info.whole ? wholeSeries() : { series: timeline.series.name, start, stop } }),
  mark: guarded(goToMatch),
  error: showError,
});
let info, answer, current, running, urlTimer;

function guarded(action) {
  return (...given) => action(...given).catch(showError);
}

function showError(error) {
  if (error?.name === "AbortError") return;
  element("error").hidden = !error;
  element("error").textContent = error?.message ?? "";
}

function wholeSeries() {
  const { name: series, start, stop } = timeline.series;
  return { series, start, stop };
}

function describeView() {
  const [from, to] = timeline.view, size = counted(Math.floor(to) - Math.ceil(from) + 1, "sample");
  const ends = timeline.timeAt(from) === null ? [from, to].map(whole) : [from, to].map((end) => moment(timeline.timeAt(end)));
  const zone = ends[0].includes("-") ? " UTC" : "";
  element("view").textContent = `${ends[0]} – ${ends[1].replace(zone && ends[0].slice(0, 11), "")}${zone} · ${size}`;
  clearTimeout(urlTimer);
  urlTimer = setTimeout(() => history.replaceState(null, "", url()), 250);
}

function url() {
  const view = timeline.series ? { series: timeline.series.name, view: timeline.view.map(Math.round).join("-") } : {};
  return `#${new URLSearchParams({ ...view, ...query.toParameters() })}`;
}

async function listSeries(containing = "") {
  const found = [];
  for (let next = 0, pages = 0; next !== null && found.length < LISTED_SERIES && pages < 10; pages++) {
    const page = await get("series", { containing, first_id: next, limit: LISTED_SERIES });
    found.push(...page.series);
    next = page.next;
  }
  picker.replaceChildren(...found.map(({ name }) => new Option(name, name)));
  return found;
}

async function showSeries(name, view) {
  const [series] = (await get("series", { name })).series;
  if (![...picker.options].some((option) => option.value === name)) picker.add(new Option(name, name));
  picker.value = name;
  await timeline.show(series, view ?? [series.start, series.start + FIRST_VIEW * (info.windows[0] ?? 256)]);
  showMarks();
}

function showMarks() {
  const like = answer && query.source?.like;
  const marks = (answer?.matches ?? []).map(({ series, start, length = answer.pattern.length }, rank) => ({ series, start, stop: start + length, rank, isCurrent: rank === current }));
  timeline.mark([...(like ? [like] : []), ...marks].filter(({ series }) => series === timeline.series?.name));
}

async function goToMatch(rank) {
  const { series, start, length = answer.pattern.length } = answer.matches[rank];
  cards.select((current = rank));
  await showSeries(series, [start - 3 * length, start + 4 * length]);
}

function searchFor(source) {
  query.source = source;
  if (form.reportValidity()) {
    history.pushState(null, "", url());
    search();
  }
}

async function search() {
  running?.abort();
  const own = (running = new AbortController()), { source, isRaw } = query;
  showError(null);
  element("search").disabled = !source;
  if (!source) return showAnswer(null, INVITATION);
  element("origin").textContent = source.like ? `from ${source.like.series}` : (source.file ?? "drawn");
  element("results").ariaBusy = "true";
  element("status").textContent = "Searching…";
  try {
    const found = await (await post("search", { ...query.request(), samples: true }, own.signal)).json();
    showAnswer(found, found.matches.length ? "" : "No window matches. Widen the series or the time, or shorten the pattern.", isRaw);
  } catch (error) {
    if (own.signal.aborted) return;
    showAnswer(null, "");
    showError(error);
  }
}

function showAnswer(found, message, isRaw) {
  [answer, current] = [found, undefined];
  element("results").ariaBusy = "false";
  element("empty").textContent = message;
  element("export").disabled = !found?.matches.length;
  element("notes").hidden = !found?.notes;
  element("notes").textContent = found?.notes?.join(" ") ?? "";
  element("status").textContent = found ? summary(found) : "";
  element("origin").textContent = found ? `${counted(found.pattern.length, "sample")}, ${element("origin").textContent}` : "";
  sketch.show(found && firstChannel(found.pattern));
  cards.show(found?.matches ?? [], found?.pattern, isRaw);
  showMarks();
}

function summary({ matches, exact, stats }) {
  const kind = exact ? "exact" : "approximate", share = Math.min(stats.bytes_read / (info.sample_bytes + info.index_bytes), 1);
  return `${counted(matches.length, `${kind} match`, `${kind} matches`)} in ${short(stats.seconds * 1000, 2)} ms · read ${short(100 * share, 2)}% of the data`;
}

async function openFile(file) {
  const format = /\.(npy|wav)$/i.exec(file.name)?.[1].toLowerCase() ?? "csv";
  searchFor({ file: file.name, ...(await (await post(`pattern?format=${format}`, file)).json()) });
}

async function exportMatches() {
  const href = URL.createObjectURL(await (await post("search", { ...query.request(), format: "csv" })).blob());
  Object.assign(document.createElement("a"), { href, download: "matches.csv" }).click();
  URL.revokeObjectURL(href);
}

async function restore() {
  const parameters = new URLSearchParams(location.hash.slice(1)), view = parameters.get("view")?.split("-").map(Number);
  query.restore(parameters);
  form.elements.namedItem("length").value ||= info.windows[0] ?? 256;
  await showSeries(parameters.get("series") ?? picker.options[0].value, view?.length === 2 && view.every(Number.isFinite) ? view : undefined);
  await search();
}

async function start() {
  element("empty").textContent = "Opening the index…";
  [info] = await Promise.all([get("info"), listSeries()]).finally(() => (element("empty").textContent = ""));
  element("facts").textContent = `${counted(info.series, "series", "series")} · ${counted(info.samples, "sample")}`;
  // The page shows UTC, but the service reads a time without a zone in the index's own.
  if (info.zone) for (const name of ["since", "until"]) form.elements.namedItem(name).placeholder = `time in ${info.zone}`;
  element("series-filter").hidden = info.series <= LISTED_SERIES;
  if (info.series) await restore();
  else showAnswer(null, "This index is empty. Add to it with “lumberyard append”.");
}

picker.addEventListener("change", guarded(() => showSeries(picker.value)));
element("series-filter").addEventListener("change", guarded(async ({ target }) => {
  const [first] = await listSeries(target.value);
  if (!first) throw new Error(`No series' name contains “${target.value}”.`);
  await showSeries(first.name);
}));
element("zoom-in").addEventListener("click", () => timeline.zoom(0.4));
element("zoom-out").addEventListener("click", () => timeline.zoom(2.5));
element("zoom-all").addEventListener("click", () => timeline.zoom(1e15));
element("export").addEventListener("click", guarded(exportMatches));
element("choose").addEventListener("click", () => element("file").click());
element("file").addEventListener("change", guarded(async ({ target }) => openFile(target.files[0]).finally(() => (target.value = ""))));
form.addEventListener("change", ({ target }) => target.name && query.source && searchFor(query.source));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (query.source) searchFor(query.source);
});
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", name === "dragover");
    if (name === "drop" && event.dataTransfer.files.length) guarded(openFile)(event.dataTransfer.files[0]);
  });
}
addEventListener("popstate", guarded(restore));
guarded(start)();
