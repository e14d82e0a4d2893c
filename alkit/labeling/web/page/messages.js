// The footer. Each line is drawn from its cause in the state, and so goes when that does.
import { button, number, some } from "./parts.js";
import { state, update } from "./state.js";
import { h } from "./view.js";

/** @type {Record<string, string>} */
const DOING = {
  batch: "Choosing a batch",
  preparing: "Preparing the next batch",
  model: "Training",
  audit: "Drawing an audit",
  suspects: "Checking the labels",
};

/** @type {Record<string, string>} The screen that shows the error of each of the server's jobs. */
const SCREEN_OF = { batch: "label", audit: "audit", model: "browse", suspects: "browse" };

const STILL_SAVED = "Answers are still saved, and the pictures are tried again.";

/**
 * Says what came of the person's last step, until their next.
 * @param {string} text
 */
export function say(text, warning = false, isReply = false) {
  update({ notice: { text, warning, isReply, times: text === state.notice.text ? state.notice.times + 1 : 1 } });
}

/** @param {string} text */
export const warn = (text) => say(text, true);

/**
 * Says what the server made of a step that emptied the notice. What a later key has put there stays, to be read.
 * @param {string} text
 */
export function sayReply(text) {
  if (!state.notice.text || state.notice.isReply) say(text, false, true);
}

/**
 * @param {string} key A line with a new key flashes, even if its text is the same.
 * @param {string} text
 * @param {() => void} [dismiss]
 */
function problem(key, text, dismiss) {
  return text && h("p", { key, class: "warning" }, text, " ", dismiss && button("Dismiss", dismiss));
}

function problems() {
  const { server, outage, waiting, refusals } = state;
  const held = waiting.length ? ` Keep this tab open: it has ${some(waiting.length, "change")} to send.` : "";
  const concernsScreen = server && (SCREEN_OF[server.failed] ?? state.screen) === state.screen;
  return [
    problem("outage", outage && outage + held),
    !outage && concernsScreen && problem(`failure ${server.failures}`, server.error),
    !outage && server && problem("unreachable", server.unreachable && `${server.unreachable} ${STILL_SAVED}`),
    !outage && problem("unloaded", state.unloaded),
    problem("news", state.news, () => update({ news: "" })),
    ...refusals.map((refusal) => {
      const dismiss = () => update({ refusals: state.refusals.filter((other) => other !== refusal) });
      return problem(refusal.text, refusal.text, dismiss);
    }),
  ];
}

function work() {
  if (!state.server || state.outage) return "";
  const { doing, tasks } = state.server;
  if (tasks.length) return `${tasks[0].title}: ${number(tasks[0].done)} of ${number(tasks[0].total)}`;
  if (!doing && state.server.busy.model) return "Predicting…";
  return doing && `${DOING[doing] ?? `Making ${doing}`}…`;
}

/** @param {string} advice What to do next on this screen. */
export function footer(advice) {
  const { text, warning, times } = state.notice;
  const again = warning && times > 1 && ` (${times} times)`;
  const notice = text && h("span", { key: `${times} ${text}`, class: warning && "warning" }, text, again);
  return h(
    "footer",
    {},
    h("div", { id: "problems", role: "alert" }, problems()),
    h(
      "div",
      { class: "status" },
      h("p", { id: "notice", role: "status" }, notice),
      h("p", { id: "advice" }, advice),
      h("p", { id: "work" }, work()),
    ),
  );
}
