// The page's entry: it draws the state, chooses the screen by the address, and sets the rules for clicks.
import { backFromZoom } from "./board/selection.js";
import { focusBoard, measure } from "./board/sight.js";
import { pinAdvice } from "./board/spots.js";
import { followServer, refresh } from "./follow.js";
import { footer } from "./messages.js";
import { withValue } from "./parts.js";
import { dialog, showDialog } from "./question.js";
import { audit } from "./screens/audit.js";
import { browse } from "./screens/browse.js";
import { classes } from "./screens/classes.js";
import { label } from "./screens/label.js";
import { progress } from "./screens/progress.js";
import { tab } from "./server.js";
import { drawWith, emptyBoard, NO_NOTICE, state, update } from "./state.js";
import { reverse, undoButtons } from "./undo.js";
import { h, patch } from "./view.js";

/**
 * @typedef {object} Screen
 * @property {string} title
 * @property {() => import("./view.js").Child} view
 * @property {() => void} follow Called after each poll.
 * @property {() => string} [advice] What to do next, for the footer.
 * @property {() => void} [drawn] Called after each drawing, to load what has come into sight.
 */

/** @type {Record<string, Screen>} */
const SCREENS = { label, browse, classes, audit, progress };

/** @param {string} author */
function rename(author) {
  localStorage.setItem("alkit/author", author);
  update({ author, done: [], undone: [] });
}

function person() {
  if (!state.server) return null;
  if (state.server.login) return h("span", { id: "person", title: "Your name, from your link" }, state.server.author);
  return h("input", {
    id: "author",
    "aria-label": "Your name, for the history",
    title: `Your name, for the history. Without one you are “${state.server.author}”.`,
    placeholder: "Your name",
    maxlength: 60,
    value: state.author,
    oninput: withValue(rename),
    onkeydown: (/** @type {KeyboardEvent} */ { key }) => void (["Enter", "Escape"].includes(key) && focusBoard()),
  });
}

function header() {
  const links = Object.entries(SCREENS).map(([name, { title }]) => {
    const href = `#/${name}${name === "browse" && state.query ? `?${state.query}` : ""}`;
    return h("a", { href, "aria-current": name === state.screen && "page" }, title);
  });
  return h("header", {}, h("h1", {}, state.server?.project ?? "alkit"), h("nav", {}, links), person(), undoButtons());
}

function draw() {
  const screen = state.server && SCREENS[state.screen];
  const main = h("main", { key: state.screen, "aria-busy": state.waiting.length > 0 }, screen?.view());
  const [hadBoard, hadFocus] = [document.getElementById("cards"), document.activeElement];
  patch(document.body, [header(), main, footer(pinAdvice() || (screen?.advice?.() ?? "")), dialog()]);
  document.title = `${SCREENS[state.screen].title} · ${state.server?.project ?? "alkit"}`;
  showDialog();
  const newBoard = document.getElementById("cards") !== hadBoard && !(hadFocus instanceof HTMLInputElement);
  if (newBoard || !hadFocus?.isConnected) focusBoard();
  measure();
  screen?.drawn?.();
}

function route() {
  const [, name = "", query = ""] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  const screen = Object.hasOwn(SCREENS, name) ? name : "label";
  const fresh = { notice: NO_NOTICE, news: "", unloaded: "", typed: "", question: null };
  const listing = { ...state.listing, searching: true };
  const search = screen === "browse" ? { query, listing, text: new URLSearchParams(query).get("text") ?? "" } : {};
  update({ screen, visit: state.visit + 1, ...emptyBoard(), ...fresh, ...search });
  refresh();
}

/**
 * The second half of a double click lands on whatever the first has put there, so it does nothing.
 * @param {MouseEvent} event
 */
function dropSecondClick(event) {
  if (event.detail > 1 && event.target instanceof Element && event.target.closest("button:not(.repeats), figure")) {
    event.stopPropagation();
    event.preventDefault();
    returnFocus(event);
  }
}

/**
 * After a click on anything but a field, the keys go to the cards again. Or Enter would press the same button.
 * @param {MouseEvent} event
 */
function returnFocus({ detail, target }) {
  if (detail && !state.question && target instanceof Element && !target.closest("input, select, label")) focusBoard();
}

/**
 * The one key that works wherever the focus is, but for a field, which has an undo of its own.
 * @param {KeyboardEvent} event
 */
function undoKey(event) {
  if (event.key.toLowerCase() !== "z" || !(event.ctrlKey || event.metaKey) || event.altKey) return;
  if (event.target instanceof HTMLInputElement || state.question || !state.server) return;
  event.preventDefault();
  if (!event.repeat) reverse(event.shiftKey);
}

addEventListener("click", dropSecondClick, true);
addEventListener("click", returnFocus);
addEventListener("keydown", undoKey);
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault()); // On a button.
addEventListener("resize", measure);
addEventListener("hashchange", route);
addEventListener("popstate", backFromZoom);
addEventListener("beforeunload", (event) => state.waiting.length && event.preventDefault());
addEventListener("pagehide", () => navigator.sendBeacon(`api/leave?tab=${tab}`));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
drawWith(draw);
route();
followServer(() => SCREENS[state.screen].follow());
