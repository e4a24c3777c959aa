// The matches, each as a small chart under the pattern.

import { drawLines, znormalized } from "./draw.js";
import { moment, short, whole } from "./format.js";

export const firstChannel = (values) => values.map((row) => (Array.isArray(row) ? row[0] : row));

export class Cards {
  #list;
  #onChosen;
  #drawings = [];

  constructor(list, onChosen) {
    [this.#list, this.#onChosen] = [list, onChosen];
    new ResizeObserver(() => this.#draw()).observe(list);
    list.addEventListener("keydown", (event) => {
      const item = event.target.closest("li");
      const next = { ArrowRight: item.nextElementSibling, ArrowLeft: item.previousElementSibling }[event.key];
      next?.firstElementChild.focus();
      next?.firstElementChild.click();
    });
  }

  show(matches, pattern, isRaw) {
    const shape = (values) => (isRaw ? firstChannel(values) : znormalized(firstChannel(values)));
    const items = matches.map((match, rank) => this.#card(match, rank));
    this.#list.replaceChildren(...items);
    this.#drawings = matches.map((match, rank) => [
      items[rank].querySelector("canvas"),
      [{ values: shape(match.samples), colour: "match", width: 1.8 }, { values: shape(pattern), colour: "pattern", width: 1.1 }],
    ]);
    this.#draw();
  }

  select(rank) {
    [...this.#list.querySelectorAll("button")].forEach((button, index) => (button.ariaCurrent = index === rank ? "true" : null));
  }

  #card(match, rank) {
    const item = document.getElementById("card").content.firstElementChild.cloneNode(true);
    const texts = {
      rank: rank + 1,
      name: match.series,
      score: `r ${match.correlation.toFixed(3)}`,
      where: match.time ? moment(Date.parse(match.time)) : `sample ${whole(match.start)}`,
      distance: `d ${short(match.distance)}`,
    };
    for (const [name, text] of Object.entries(texts)) item.querySelector(`.${name}`).textContent = text;
    item.firstElementChild.title = `${match.series}, from sample ${whole(match.start)}`;
    item.firstElementChild.addEventListener("click", () => this.#onChosen(rank));
    return item;
  }

  #draw() {
    for (const [canvas, lines] of this.#drawings) drawLines(canvas, lines);
  }
}
