// What the user can do. Each action only changes the state.

import { counted, short, whole } from "../text/numbers.js";
import { get, post } from "./api.js";
import { LEAST_CONTEXT, templateOf } from "./answers.js";
import { callOf } from "./calls.js";
import { info } from "./live.js";
import { usualLength } from "./signal.js";
import { adjust, beginStep, navigate, state, steps, tell } from "./store.js";

export const MOST_LANES = 6;
export const SHORTEST_PATTERN = 4;
const CONTEXT = 3; // lengths of a result that are shown on each side of it

// Asks anew, even if nothing else has changed, since the data may have.
function ask(change, isOwnStep = true) {
  (isOwnStep ? navigate : adjust)({ current: null, run: Date.now(), ...change });
}

// Runs an action that waits for the service. `apply` is skipped if the user has taken another step meanwhile.
async function later(load, apply) {
  const step = beginStep();
  try {
    const value = await load();
    if (step === steps) apply(value);
  } catch (error) {
    if (step === steps) tell(error.message);
  }
}

export const askAgain = (isOwnStep = true) => ask({}, isOwnStep);
export const setOptions = (options) => ask({ options });
export const searchFor = (pattern) => ask({ pattern, question: { kind: "search" }, threshold: null });
export const askAbout = (kind) => ask({ question: { kind }, threshold: null });
export const startOver = () => ask({ pattern: null, question: null, threshold: null });

// Makes a stretch the pattern. A nudge, or a new stretch for Related, keeps the question.
export function select(like, channels, keepsQuestion = false) {
  const length = like.stop - like.start;
  const longest = Math.floor(info.limits.pattern / (channels?.length ?? 1));
  if (length < SHORTEST_PATTERN) return tell(`That stretch has ${counted(Math.max(length, 0), "sample")}. Select at least ${SHORTEST_PATTERN}.`);
  if (length > longest) return tell(`That stretch has ${whole(length)} samples. Zoom in, and select up to ${whole(longest)}.`);
  const kind = keepsQuestion && state.question?.kind === "related" ? "related" : "search";
  ask({ pattern: { like, ...(channels && { channels }) }, question: { kind }, threshold: null });
}

export function selectTyped(series, start, stop) {
  later(() => get("stretch", { series, start, stop }), (found) => {
    const like = { series, start: found.start, stop: found.stop };
    const before = state.pattern;
    select(like, before?.like?.series === series ? before.channels : undefined, true);
    if (state.pattern !== before) adjust(showing(like));
  });
}

export function openFile(file) {
  later(() => post(`pattern?${new URLSearchParams({ name: file.name })}`, file), (read) => searchFor({ file: file.name, ...read }));
}

// Asks what is unusual or what repeats: in a stretch, in a whole series, or among all whole series.
export function discover(kind, { series, start, stop }, samples) {
  const length = Math.max(Math.min(usualLength(), Math.floor(samples / 8)), SHORTEST_PATTERN);
  const scope = info.whole ? {} : { series, start, stop, ...(kind === "repeating" && { length }) };
  ask({ pattern: null, question: { kind, ...scope }, threshold: null });
}

export function showSeries(name) {
  navigate({ series: [name], view: null, current: null });
}

export function stackSeries(name, view) {
  if (state.series.length >= MOST_LANES) return tell(`Up to ${MOST_LANES} series can be stacked. Remove one first.`);
  if (!state.series.includes(name)) navigate({ series: [...state.series, name], view });
}

export function removeSeries(name, view) {
  navigate({ series: state.series.filter((other) => other !== name), view });
}

// Returns the change that brings a stretch into view. Its series stacks under `beside`, if that is given.
function showing({ series, start, stop }, beside) {
  const margin = info.whole ? 0 : Math.max(CONTEXT * (stop - start), LEAST_CONTEXT);
  const stack = beside ? [...new Set([beside, series])] : [series];
  return {
    series: stack.every((name) => state.series.includes(name)) ? state.series : stack,
    view: { series, start: Math.max(start - margin, 0), stop: stop + margin },
    follow: false,
  };
}

export function goTo(stretch, rank = null, isOwnStep = true) {
  const beside = state.question?.kind === "related" ? state.pattern?.like?.series : undefined;
  (isOwnStep ? navigate : adjust)({ ...showing(stretch, beside), current: rank });
}

export function searchLike({ series, start, stop }) {
  select({ series, start, stop });
  adjust(showing({ series, start, stop }));
}

export function keepTemplate(label) {
  const { like } = state.pattern;
  const others = state.templates.filter((kept) => JSON.stringify(kept.like) !== JSON.stringify(like));
  navigate({ templates: [...others, { label, like }] });
}

export function dropTemplate(number) {
  const templates = state.templates.filter((_, other) => other !== number);
  const isLeftEmpty = !templates.length && state.question?.kind === "catalogue";
  navigate({ templates, current: null, ...(isLeftEmpty && { question: state.pattern && { kind: "search" } }) });
}

// Keeps the search in the index, to be run on all that is appended from now on.
// `nearness` is { min_correlation } or { radius }.
export function addStandingQuery(name, nearness) {
  const { like, pattern, keywords } = callOf(state);
  const { series, where, every, dtw, normalize, filter_pattern } = keywords;
  const load = async () => {
    const body = like ? await storedPattern(like) : { ...pattern, filter_pattern };
    await post("standing/add", { name, ...body, series, where, every, dtw, normalize, ...nearness, replace: true });
  };
  const limit = "radius" in nearness ? `a distance of ${short(nearness.radius)} or less` : `a correlation of ${nearness.min_correlation} or more`;
  const runners = "They are reported by “lumberyard watch”, or by a service that has a --webhook.";
  later(load, () => tell(`Kept the standing query “${name}”, for new matches with ${limit}. ${runners}`, false));
}

async function storedPattern(like) {
  const { samples, step } = await templateOf(like);
  return { pattern: samples, step, filter_pattern: info.bandpass ? false : undefined };
}
