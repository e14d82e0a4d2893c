// The Browse screen: all pictures. Only the rows in sight exist as elements.
import { Board } from "../board.js";
import { button, element, fillSelect, number, say } from "../dom.js";
import { call, cards, inOrder, reason, remember, state } from "../server.js";

const GAP = 8;
const CAPTION = 21;

export class BrowseScreen {
  figures = new Map(); // By place.
  loaded = new Set(); // The ids whose cards have this model's opinion.
  like = [];
  asked = 0;
  keys = { l: () => this.moreLikeThis(), f: () => this.text.focus() };

  constructor() {
    this.board = new Board(this, [["L", "more like this"], ["F", "search by text"], ["Ctrl A", "select all"]]);
    const select = (name, ariaLabel) => element("select", { name, ariaLabel });
    this.fields = { label: select("label", "Label"), prediction: select("prediction", "Prediction"), confidence: select("confidence", "Confidence"), batch: select("batch", "Batch"), folder: select("folder", "Folder") };
    this.text = element("input", { type: "search", name: "text", placeholder: "Search by text", ariaLabel: "Search by text" });
    this.suspect = element("input", { type: "checkbox", name: "suspect" });
    this.liked = button("More like this", () => inOrder(() => (this.like.length ? ((this.like = []), void this.query()) : this.moreLikeThis())), { id: "like" });
    this.total = element("span", { id: "total", role: "status" });
    const retrain = button("Update predictions", () => call("retrain", {}).catch((error) => say(reason(error))));
    const bar = element("div", { className: "bar" }, this.text, this.liked, ...Object.values(this.fields), element("label", {}, this.suspect, " looks wrong"), retrain, this.total, this.board.count);
    bar.onchange = ({ target }) => this.changed(target);
    this.sheet = element("div", { className: "sheet" });
    this.main = element("main", { onscroll: () => this.paint() }, this.sheet);
    this.element = element("div", { className: "board" }, bar, this.board.picker.element, this.main);
    new ResizeObserver(() => this.paint()).observe(this.main);
  }

  async changed(field) {
    field.blur();
    if (field === this.text) this.like = [];
    if (field === this.suspect && field.checked) {
      await call("suspects", {}).catch((error) => say(reason(error)));
      this.checking = true;
    }
    this.query();
  }

  update() {
    const { label, prediction, confidence, batch, folder } = this.fields;
    fillSelect(label, [["", "Any label"], ["(none)", "Unlabeled"], ["(any)", "Labeled"], ...state.classes, "outlier", "skip"]);
    fillSelect(prediction, [["", "Any prediction"], ...state.classes, "outlier", "unsure"]);
    fillSelect(confidence, [["", "Any confidence"], ["0.9,1", "90 % and more"], ["0.7,0.9", "70 to 90 %"], ["0.5,0.7", "50 to 70 %"], ["0,0.5", "below 50 %"]]);
    fillSelect(batch, [["", "Any batch"], ...Array.from({ length: state.batch }, (_, n) => [`${n + 1}`, `Batch ${n + 1}`])]);
    fillSelect(folder, [["", "Any folder"], ...(this.folders ?? [])]);
    folder.hidden = !this.folders?.length;
    const model = `${state.model} ${state.classes}`;
    if (model !== this.model) this.loaded.clear(); // The captions follow a new model; the order stays.
    this.model = model;
    const checked = this.checking && !state.busy.suspects;
    if (checked) this.checking = false;
    if (!this.asked || checked || (!this.board.ids.length && !this.searching && this.emptyAt !== model)) this.query();
  }

  moreLikeThis() {
    this.like = [...this.board.selected].slice(0, 200);
    this.text.value = "";
    this.query();
  }

  async query() {
    const { confidence, ...plain } = this.fields;
    const [least, most] = (confidence.value || "0,1").split(",");
    const filled = Object.entries({ ...plain, text: this.text }).filter(([, field]) => field.value.trim());
    const parameters = [...filled.map(([name, field]) => [name, field.value]), ...this.like.map((id) => ["like", id]), ["least", least], ["most", most], ["suspect", this.suspect.checked]];
    const mine = ++this.asked;
    Object.assign(this, { searching: true, emptyAt: this.model });
    this.paint();
    try {
      const { ids, folders } = await call(`browse?${new URLSearchParams(parameters)}`);
      if (mine !== this.asked) return;
      Object.assign(this, { folders, figures: new Map() });
      this.sheet.replaceChildren();
      this.board.ids = ids;
      this.main.scrollTop = 0;
      this.board.move(0);
      this.board.selected.clear(); // The list may arrive under a finger, so no card is a key's target yet.
    } catch (error) {
      say(reason(error));
    } finally {
      if (mine === this.asked) this.searching = false;
      this.board.paint();
    }
  }

  async load(ids) {
    const missing = ids.filter((id) => !cards.has(id));
    if (missing.length) remember(await call("cards", { images: missing }));
  }

  // One request at a time, for whatever is in sight when its turn comes.
  async loadInSight() {
    const missing = [...this.figures.keys()].map((place) => this.board.ids[place]).filter((id) => !this.loaded.has(id));
    if (this.loading || !missing.length) return;
    this.loading = true;
    const found = await call("cards", { images: missing }).catch(() => null);
    this.loading = false;
    if (!found) return;
    // A label that is already on a card is kept up to date by answers and polls, which may be newer than this.
    remember(found.map((card) => (cards.has(card.id) ? { id: card.id, suggestion: card.suggestion, confidence: card.confidence, elsewhere: false } : card)));
    for (const id of missing) this.loaded.add(id);
    this.board.paint();
  }

  measure() {
    const width = this.sheet.clientWidth;
    const columns = Math.max(1, Math.floor((width + GAP) / (112 + GAP)));
    const side = (width + GAP) / columns - GAP;
    return { columns, side, row: side + CAPTION + GAP };
  }

  paint() {
    const { ids } = this.board;
    const { columns, side, row } = this.measure();
    this.total.textContent = this.searching || this.checking ? "Searching…" : `${number(ids.length)} images`;
    this.liked.textContent = this.like.length ? `Like ${this.like.length} image${this.like.length > 1 ? "s" : ""}  ✕` : "More like this";
    this.liked.disabled = !this.like.length && !this.board.selected.size;
    if (!side || side < 0) return;
    this.sheet.style.height = `${Math.ceil(ids.length / columns) * row}px`;
    const first = Math.max(0, Math.floor(this.main.scrollTop / row) - 1) * columns;
    const last = Math.min(ids.length, (Math.ceil((this.main.scrollTop + this.main.clientHeight) / row) + 1) * columns);
    for (const [place, figure] of this.figures) {
      if (place >= first && place < last) continue;
      figure.firstChild.removeAttribute("src"); // Or the browser would still fetch all that was scrolled past.
      figure.remove();
      this.figures.delete(place);
    }
    for (let place = first; place < last; place++) {
      if (!this.figures.has(place)) this.figures.set(place, this.sheet.appendChild(this.board.figure(place)));
      const figure = this.figures.get(place);
      Object.assign(figure.style, { width: `${side}px`, left: `${(place % columns) * (side + GAP)}px`, top: `${Math.floor(place / columns) * row}px` });
      this.board.paintFigure(figure, ids[place]);
    }
    this.loadInSight();
  }

  after(answered) {
    if (answered.length === 1) this.board.move(this.board.cursor + 1);
  }

  reveal(place) {
    const { columns, row } = this.measure();
    const top = Math.floor(place / columns) * row;
    this.main.scrollTop = Math.min(top, Math.max(this.main.scrollTop, top + row + GAP - this.main.clientHeight));
  }

  placeBelow(direction) {
    const place = this.board.cursor + direction * this.measure().columns;
    return place in this.board.ids ? place : this.board.cursor;
  }
}
