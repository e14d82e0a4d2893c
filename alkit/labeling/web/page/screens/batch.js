// The cards of a batch or of an audit. A newer one never replaces them while the user is at work.
import { Board } from "../board.js";
import { $, button, element } from "../dom.js";
import { cards, dropWaitingSteps, inOrder, state } from "../server.js";

export class BatchScreen {
  shown = null; // The number of the batch or audit on the screen.
  figures = new Map();
  groups = [];
  asked = false; // For the next one, with no answer since.
  keys = { g: () => this.board.accept(this.open(this.groups.find((group) => group.ids.includes(this.board.ids[this.board.cursor]))?.ids ?? [])) };

  // A subclass has noun, latest(), advice(done) and paintControls(), and fills `controls`.
  constructor(help) {
    this.board = new Board(this, help);
    this.progress = element("progress", { ariaLabel: "Answered images" });
    this.count = element("span", { id: "count", role: "status" });
    this.newer = button("", () => inOrder(() => this.build()), { className: "primary", id: "newer", hidden: true });
    this.controls = element("span", { className: "controls" });
    this.main = element("main");
    const bar = element("div", { className: "bar" }, this.progress, this.count, this.board.count, this.newer, this.controls);
    this.element = element("div", { className: "board" }, bar, this.board.picker.element, this.main);
  }

  open(ids) {
    return ids.filter((id) => !cards.get(id).label && !cards.get(id).elsewhere);
  }

  update() {
    const idle = this.asked || !this.board.ids.length;
    if (this.shown === null || (this.shown !== this.latest() && idle) || (this.shown === this.latest() && this.regrouped())) this.build();
  }

  // A class was renamed, merged or removed, or files have come back.
  regrouped() {
    return this.layout !== JSON.stringify(state.picks.map((pick) => [pick.id, pick.suggestion]));
  }

  build() {
    const fresh = this.shown !== this.latest();
    const current = this.board.ids[this.board.cursor];
    if (fresh && this.board.ids.length) {
      dropWaitingSteps();
      this.deafUntil = performance.now() + 400; // A key on its way was meant for the old cards.
      $("zoom").close();
    }
    Object.assign(this, { shown: this.latest(), asked: false, layout: JSON.stringify(state.picks.map((pick) => [pick.id, pick.suggestion])) });
    const names = [...new Set([...state.classes, "outlier", ...state.picks.map((pick) => pick.suggestion)])];
    const members = (name) => state.picks.filter((pick) => pick.suggestion === name).sort((a, b) => b.confidence - a.confidence);
    this.groups = names.map((name) => ({ name, ids: members(name).map((pick) => pick.id) })).filter((group) => group.ids.length);
    this.board.ids = this.groups.flatMap((group) => group.ids);
    this.figures = new Map(this.board.ids.map((id, place) => [id, this.board.figure(place)]));
    const sections = this.groups.map((group) => {
      group.confirm = group.name && button("", () => inOrder(() => this.board.accept(this.open(group.ids))));
      const heading = this.groups.length > 1 || group.name ? element("h2", {}, `${group.name || "No suggestion"} (${group.ids.length})`, group.confirm) : "";
      return element("section", {}, heading, element("div", { className: "cards" }, ...group.ids.map((id) => this.figures.get(id))));
    });
    this.note = element("p", { className: "note" });
    this.main.replaceChildren(this.note, ...sections);
    this.board.move(this.board.ids.indexOf(!fresh && this.figures.has(current) ? current : this.open(this.board.ids)[0]));
  }

  paint() {
    const { ids, cursor, chosenByUser } = this.board;
    if (!chosenByUser && cards.get(ids[cursor])?.elsewhere && this.open(ids).length) this.board.move(ids.indexOf(this.open(ids)[0]));
    for (const [id, figure] of this.figures) this.board.paintFigure(figure, id);
    for (const { name, ids, confirm } of this.groups.filter((group) => group.confirm)) {
      const left = this.open(ids).length;
      Object.assign(confirm, { textContent: left ? `Confirm ${left} as ${name}` : "Done", disabled: !left });
    }
    const done = ids.filter((id) => cards.get(id).label).length;
    Object.assign(this.progress, { max: ids.length || 1, value: done });
    this.count.textContent = `${done} of ${ids.length} answered`;
    Object.assign(this.newer, { hidden: this.shown === this.latest(), textContent: `Show ${this.noun} ${this.latest()}` });
    this.controls.hidden = !this.newer.hidden;
    if (this.note) Object.assign(this.note, { textContent: this.advice(done), hidden: !this.advice(done) });
    this.paintControls();
  }

  after(answered) {
    this.asked = false;
    const { ids } = this.board;
    const place = ids.indexOf(answered[0]);
    const next = this.open([...ids.slice(place), ...ids.slice(0, place)])[0];
    this.board.move(next === undefined ? this.board.cursor : ids.indexOf(next));
  }

  reveal(place) {
    this.figures.get(this.board.ids[place])?.scrollIntoView({ block: "nearest" });
  }

  placeBelow(direction) {
    const boxes = this.board.ids.map((id) => this.figures.get(id).getBoundingClientRect());
    const here = boxes[this.board.cursor];
    const distance = boxes.map((box) => {
      const down = (box.top - here.top) * direction;
      return down > 1 ? 1000 * Math.round(down) + Math.abs(box.left - here.left) : Infinity;
    });
    const nearest = Math.min(...distance);
    return nearest < Infinity ? distance.indexOf(nearest) : this.board.cursor;
  }
}
