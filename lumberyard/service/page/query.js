// The query: the form's fields and a pattern. It can be written to the URL and read back.

import { resampled } from "./sketch.js";

const asMoment = (text) => (/^\d+$/.test(text) ? Number(text) : text);

export class Query {
  // One of { like: { series, start, stop } }, { drawn: heights } and { file: name, pattern, step }.
  source = null;
  #form;

  constructor(form) {
    this.#form = form;
  }

  get isRaw() {
    return this.#form.elements.namedItem("values").value === "raw";
  }

  // The body for /search.
  request() {
    const { k, dtw, mode, since, until, length, in: series } = Object.fromEntries(new FormData(this.#form));
    const { like, drawn, pattern, step, headings, pattern_lags } = this.source;
    return {
      ...(like ? { like } : drawn ? { pattern: resampled(drawn, Number(length)) } : { pattern, step, headings, pattern_lags }),
      filter_pattern: drawn ? false : null, // a drawing follows the chart, which is filtered already
      k: Number(k),
      exact: !mode,
      normalize: !this.isRaw,
      dtw: dtw ? Number(dtw) : null,
      series: series || null,
      since: since.trim() ? asMoment(since.trim()) : null,
      until: until.trim() ? asMoment(until.trim()) : null,
    };
  }

  toParameters() {
    const fields = [...new FormData(this.#form)].filter(([, value]) => value);
    return this.source ? { ...Object.fromEntries(fields), pattern: JSON.stringify(this.source) } : {};
  }

  restore(parameters) {
    for (const field of this.#form.querySelectorAll("[name]")) field.value = parameters.get(field.name) ?? field.getAttribute("value") ?? "";
    try {
      this.source = JSON.parse(parameters.get("pattern"));
    } catch {
      throw new Error("The pattern in this link is cut short. Copy the whole link.");
    }
  }
}
