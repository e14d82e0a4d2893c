// The Label screen: the batch that the strategy chose.
import { button } from "../dom.js";
import { call, cards, inOrder, state, tab } from "../server.js";
import { BatchScreen } from "./batch.js";

export class LabelScreen extends BatchScreen {
  noun = "batch";
  latest = () => state.batch;

  constructor() {
    super([["G", "accept the group's rest"], ["N", "next batch"]]);
    this.next = button("", () => inOrder(() => this.fetchNext()), { id: "next", className: "primary" });
    this.controls.append(this.next);
    this.keys.n = () => (this.shown === this.latest() ? this.fetchNext() : this.build());
  }

  async fetchNext() {
    const left = this.board.ids.filter((id) => !cards.get(id).label);
    const others = left.filter((id) => cards.get(id).elsewhere).length;
    const warning = `${left.length} images have no answer${others ? `, and ${others} of them are open in another tab` : ""}. They go back to the pool. Continue?`;
    if (state.busy.batch || (left.length && !confirm(warning))) return;
    await call(`next?tab=${tab}`, { batch: this.shown });
    this.asked = state.busy.batch = true;
    document.dispatchEvent(new Event("stale"));
  }

  paintControls() {
    Object.assign(this.next, { disabled: state.busy.batch, textContent: state.busy.batch ? "Choosing the next batch…" : "Next batch" });
  }

  advice(done) {
    if (this.board.ids.length) return done === this.board.ids.length ? "All answered. Press N for the next batch." : "";
    return state.busy.batch ? "The first batch is being chosen. Meanwhile you can browse and label any image." : "There is no batch. Fetch one with the button above.";
  }
}
