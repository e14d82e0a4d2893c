// The Progress screen: what has been found, how good the model is, and the downloads.
import { button, element, fillSelect, number, percent, say, table } from "../dom.js";
import { call, reason, state } from "../server.js";

// A bar from `low` to `high`, as shares of the track, with a tick at `mark`.
function span(low, high, mark = null) {
  const [bar, tick] = [element("i"), mark === null ? "" : element("b")];
  Object.assign(bar.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  if (tick) tick.style.left = `${100 * mark}%`;
  return element("span", { className: "track" }, bar, tick);
}

function interval({ estimate, low, high }) {
  if (estimate === null) return "unknown";
  return element("span", { className: "interval" }, span(low, high, estimate), `${percent(estimate)} (${Math.floor(100 * low)} to ${Math.ceil(100 * high)})`);
}

const panel = (title, ...content) => element("section", { className: "panel" }, element("h2", {}, title), ...content);
const note = (...text) => element("p", { className: "note" }, ...text);

export class ProgressScreen {
  figures = element("div", { className: "panels" });
  target = fillSelect(element("select", { ariaLabel: "Decisions", onchange: () => this.explainTarget() }), [
    ["", "Decide by the likeliest class"],
    ...["precision", "recall"].flatMap((measure) => [0.8, 0.9, 0.95].map((value) => [`${measure}=${value}`, `Decide for ${percent(value)} ${measure}`])),
  ]);
  verdict = element("p", { className: "note", id: "verdict" });

  constructor() {
    const link = (text, name) => button(text, ({ target }) => this.download(name, target));
    const row = (...items) => element("p", { className: "controls" }, ...items);
    const downloads = panel(
      "Downloads",
      row(link("Labels", "labels.csv"), link("Predictions", "predictions.csv"), this.target),
      this.verdict,
      row(link("Model", "model.pt"), link("Model as ONNX", "model.onnx"), link("Image folders", "imagefolder.zip"), link("YOLO", "yolo.zip"), link("FiftyOne", "fiftyone.zip")),
    );
    this.element = element("div", { className: "page" }, this.figures, downloads);
  }

  async update() {
    const version = `${state.action} ${state.batch} ${state.audit} ${state.model}`;
    if (version === this.version) return;
    this.version = version;
    const status = await call("progress");
    const { outlier, ...classes } = status.classes;
    const most = Math.max(1, ...Object.values(classes));
    const finds = status.finds.filter((batch) => batch.labeled);
    this.figures.replaceChildren(
      this.quality(status),
      panel(
        "Labels",
        note(`${number(status.labeled)} of ${number(status.images)} images are labeled, ${number(outlier)} of them as outliers.`),
        table(["Class", "Labels", ""], Object.entries(classes).map(([name, count]) => [name, number(count), span(0, count / most)])),
      ),
      panel(
        "Finds in each batch",
        note(status.stopping.advice, status.stopping.kappas.length ? ` Agreement κ between the last models: ${status.stopping.kappas.slice(-3).map((kappa) => kappa.toFixed(2)).join(", ")}.` : ""),
        table(["Batch", "Inliers", ""], finds.map((batch) => [batch.batch, `${batch.inliers} of ${batch.labeled}`, span(0, batch.inliers / batch.labeled)])),
      ),
    );
  }

  quality({ audit }) {
    const count = ({ estimate, low, high }) => (estimate === null ? "unknown" : `${number(estimate)} (${number(low)} to ${number(high)})`);
    const content = audit
      ? [
          note(
            `Audit of model ${audit.model.id}, which had ${number(audit.model.labels)} labels: ${number(audit.answered)} answers for ${number(audit.images)} unlabeled images, with 95 % intervals.`,
            !audit.model.current && " The model has changed since.",
          ),
          table(["Class", "Precision", "Recall", "In the folder"], Object.entries(audit.classes).map(([name, own]) => [name, interval(own.precision), interval(own.recall), count(own.count)])),
          note("Precision and recall describe those unlabeled images, which are the hardest once most of a class has been found. They are unknown if none was given the class, or if the audit met none of it."),
        ]
      : [note("Unknown until an ", element("a", { href: "#/audit" }, "audit"), " is answered. The labels so far were not chosen at random, so they cannot tell.")];
    return Object.assign(panel("How good is the model?", ...content), { id: "quality" });
  }

  async explainTarget() {
    const [measure, target] = this.target.value.split("=");
    const found = measure ? Object.entries(await call(`thresholds?measure=${measure}&target=${target}`)) : [];
    const failed = found.filter(([, threshold]) => threshold === null).map(([name]) => name);
    const verdict = failed.length ? `The audit cannot show this for ${failed.join(", ")}, so no image gets that decision.` : "The audit shows this for every class.";
    this.verdict.textContent = !measure ? "" : found.length ? verdict : "That needs an audit.";
  }

  async download(name, source) {
    source.disabled = true;
    try {
      const href = URL.createObjectURL(await call(`download/${name}?${name === "predictions.csv" ? this.target.value : ""}`));
      element("a", { href, download: name }).click();
    } catch (error) {
      say(reason(error));
    } finally {
      source.disabled = false;
    }
  }
}
