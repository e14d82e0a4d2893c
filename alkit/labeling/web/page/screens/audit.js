// The Audit screen: a random sample, without suggestions.
import { button, element } from "../dom.js";
import { call, cards, inOrder, state } from "../server.js";
import { BatchScreen } from "./batch.js";

export class AuditScreen extends BatchScreen {
  noun = "audit";
  latest = () => state.audit;

  constructor() {
    super([]);
    this.budget = element("input", { type: "number", value: 200, min: 1, max: 100000, id: "budget" });
    this.start = button("", () => inOrder(() => this.draw()), { id: "start", className: "primary" });
    this.controls.append(element("label", {}, "Images ", this.budget), this.start);
  }

  async draw() {
    const unfinished = this.board.ids.some((id) => !cards.get(id).label);
    if (unfinished && !confirm("This audit is not finished. Draw a new one instead?")) return;
    await call("audit", { budget: Number(this.budget.value), audit: this.shown });
    this.asked = state.busy.audit = true;
  }

  paintControls() {
    Object.assign(this.start, { disabled: state.busy.audit, textContent: state.busy.audit ? "Drawing…" : "Draw an audit" });
  }

  advice(done) {
    if (!this.board.ids.length) return "An audit is a random sample of the unlabeled images. Your answers measure the model, and do not train it. Choose its size now: answering until the figures please would void them.";
    return done === this.board.ids.length ? "All answered. Progress shows what they say." : "Answer in order, and skip only what you cannot tell: a skip widens the intervals.";
  }
}
