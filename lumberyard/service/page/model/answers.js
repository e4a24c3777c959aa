// Asking the service a call, and bringing each kind of reply to one form.
//
// An answer is { call, version, exact, notes, stats, headings, results }. A result has its `row` of the reply, the
// `series`, `start` and `stop` that it covers, and `panes`: for each channel, the lines of its card.

import { get, post } from "./api.js";
import { callOf, resampled } from "./calls.js";
import { info, refreshInfo } from "./live.js";
import { forgetLast, orLast, replyTo } from "./replies.js";

export const MOST_CARDS = 60; // of a catalogue. All of its rows are marked and exported.
export const LOWEST_THRESHOLD = 0.5;
export const LEAST_CONTEXT = 100; // samples that are shown on each side of a result
const MOST_COUNTED = 2000;
const CARD_COLUMNS = 300;

// Returns { answer, isPending, isOld, counted }. While a question is on its way or has failed, the last answer stays.
export function answerOf(state) {
  const call = callOf(state);
  if (!call) {
    forgetLast("answer");
    return {};
  }
  const reply = replyTo(["answer", call, state.run], (signal) => ask(call, signal));
  const answer = orLast("answer", reply);
  if (!answer) return { isPending: reply.isPending };

  const isCountable = answer.call.method === "search" && !answer.call.keywords.dtw && answer.call.keywords.normalize !== false;
  const passes = ({ row }) => !isCountable || state.threshold === null || row.correlation >= state.threshold;
  return {
    answer: { ...answer, results: answer.results.filter(passes), isCountable },
    isPending: reply.isPending,
    isOld: !reply.value,
    counted: isCountable && reply.value && replyTo(["counted", call, state.run], (signal) => count(call, answer.pattern, signal)).value,
  };
}

export function searchBody({ like, pattern, keywords }) {
  return { ...(like ? { like } : pattern), ...keywords };
}

// Returns a stretch's samples with their step, by which they are fitted to series of other steps as in a search.
export async function templateOf({ series, start, stop }, signal) {
  const stretch = { series, start, stop };
  const [{ values }, { axis, step }] = await Promise.all([get("samples", stretch, signal), get("page/chart", { ...stretch, columns: 1 }, signal)]);
  return { samples: values, step: axis === "samples" ? undefined : step / 1000 };
}

async function ask(call, signal) {
  // The results may lie in samples that the chart has not heard of yet.
  const [read] = await Promise.all([READERS[call.method](call, signal), refreshInfo()]);
  const { reply, ...rest } = read;
  const headings = Object.keys(rest.results[0]?.row ?? {}).filter((name) => name !== "channels");
  return { call, version: info.version, exact: reply.exact, notes: reply.notes ?? [], stats: reply.stats, headings, ...rest };
}

// Returns the many matches that the slider chooses among. Failing to count them takes nothing from the answer.
async function count(call, pattern, signal) {
  // A match of several channels always comes with its samples, of which an answer may have only so many.
  const fitting = Array.isArray(pattern[0]) ? Math.floor(info.limits.samples / pattern.flat().length) : Infinity;
  const k = Math.min(MOST_COUNTED, info.limits.matches, fitting);
  const body = { ...searchBody(call), k, min_correlation: LOWEST_THRESHOLD };
  const reply = await post("search", body, signal).catch(() => null);
  return reply ? { matches: reply.matches, exact: reply.exact, isCut: reply.matches.length === k } : { isUnknown: true };
}

const channelsOf = (values) => (Array.isArray(values[0]) ? values[0].map((_, column) => values.map((row) => row[column])) : [values]);
const withinTime = (keywords) => ({ ...keywords, time_budget: 0.8 * info.limits.seconds });
const stretchOf = (series, start, length) => ({ series, start, stop: start + length });

const middles = ({ lows, highs }) => lows.map((low, column) => (low === null ? null : (low + highs[column]) / 2));

// Returns a stretch for a card. A long one has the middle of each column's range.
async function sketchOf(stretch, signal) {
  return middles(await get("page/chart", { ...stretch, columns: CARD_COLUMNS }, signal));
}

// Returns the result for a row that names a window and its nearest neighbour.
async function pairResult(row, length, signal) {
  const own = stretchOf(row.series, row.start, length);
  const other = stretchOf(row.neighbor_series, row.neighbor_start, length);
  const [line, reference] = await Promise.all([own, other].map((stretch) => sketchOf(stretch, signal)));
  return { row, ...own, others: [other], panes: [{ line, reference }] };
}

// Returns the result for an anomaly, whose card shows it among the samples around it.
async function anomalyResult(row, signal) {
  const own = stretchOf(row.series, row.start, row.length);
  const margin = Math.max(row.length, LEAST_CONTEXT);
  const around = { series: row.series, start: Math.max(own.start - margin, 0), stop: own.stop + margin };
  const trace = await get("page/chart", { ...around, columns: CARD_COLUMNS }, signal);
  const reference = middles(trace);
  const line = reference.map((value, column) => (trace.edges[column + 1] > own.start && trace.edges[column] < own.stop ? value : null));
  return { row, ...own, panes: [{ line, reference }] };
}

async function discover({ method, keywords }, signal) {
  const reply = await post(method, withinTime(keywords), signal);
  const results = await Promise.all(reply.rows.map((row) => (row.length ? anomalyResult(row, signal) : pairResult(row, keywords.length, signal))));
  for (const { motif, series, start } of reply.occurrences?.rows ?? []) {
    results[motif].others.push(stretchOf(series, start, keywords.length));
  }
  return { reply, results };
}

const READERS = {
  anomalies: discover,
  discords: discover,
  motifs: discover,

  async search(call, signal) {
    if (call.pattern && !call.pattern.pattern) throw new Error("The pattern's file was too long for the link. Drop it here again.");
    const reply = await post("search", { ...searchBody(call), samples: true }, signal);
    const references = channelsOf(reply.pattern);
    const results = reply.matches.map(({ samples, ...row }) => ({
      row,
      ...stretchOf(row.series, row.start, samples.length),
      panes: channelsOf(samples).map((line, channel) => ({ line, reference: references[channel] })),
    }));
    return { reply, results, pattern: reply.pattern, headings: ["series", "start", "distance", "correlation", "time"] };
  },

  async related({ like, keywords }, signal) {
    const asked = post("related", { name: like.series, start: like.start, stop: like.stop, ...keywords }, signal);
    const [reply, reference, ends] = await Promise.all([asked, sketchOf(like, signal), get("page/chart", { ...like, columns: 1 }, signal)]);
    const results = reply.rows.map(async (row) => {
      const [left, right] = ends.x.map((position) => position + row.lag * ends.step);
      const trace = await get("page/chart", { series: row.series, left, right: right - ends.step, columns: CARD_COLUMNS }, signal);
      const sign = Math.sign(row.correlation) || 1; // one that moved the other way is turned over, to show the fit
      const line = middles(trace).map((value) => value && sign * value);
      const stretch = { series: row.series, start: trace.edges[0], stop: trace.edges.at(-1) };
      return { row, ...stretch, place: [trace.axis, trace.x[0], trace.step], lag: ends.axis === "samples" ? null : row.lag * ends.step, panes: [{ line, reference }] };
    });
    return { reply, results: await Promise.all(results) };
  },

  async detect({ templates, keywords }, signal) {
    const byLabel = new Map();
    const stored = await Promise.all(templates.map(({ like }) => templateOf(like, signal)));
    templates.forEach(({ label }, number) => byLabel.set(label, [...(byLabel.get(label) ?? []), [stored[number]]]));
    const reply = await post("detect", { templates: Object.fromEntries(byLabel), ...keywords }, signal);
    const results = reply.rows.map(async (row, rank) => {
      const [{ samples: template }] = byLabel.get(row.label)[row.template];
      const stretch = stretchOf(row.series, row.start, row.length);
      if (rank >= MOST_CARDS) return { row, ...stretch };
      const reference = resampled(template, Math.min(template.length, CARD_COLUMNS));
      return { row, ...stretch, panes: [{ line: await sketchOf(stretch, signal), reference }] };
    });
    return { reply, results: await Promise.all(results) };
  },
};
