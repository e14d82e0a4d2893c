// The page's one state. Only `update` changes it, and the page is drawn from it before `update` returns.
// So a handler that reads the state reads what is on the screen.

/** @import {Change, ClassList, Detail, Folders, HistoryRow, Point, Progress, State, Suspect} from "./types.js" */
/** @import {Question} from "./question.js" */
/** @import {Write} from "./saving.js" */

/**
 * @typedef {{id: number, name: string, gone: boolean}} Slot A class's place in this tab's list, and so its digit key.
 * @typedef {{label: string, version: number}} Label
 * @typedef {{path: string, suggested_ids: number[], confidence: number | null, burst: number, others: Change[],
 *   elsewhere?: boolean, withdrawn?: boolean, gone?: boolean}} Picture `others`: frames of its burst that may have a
 *   label. `withdrawn`: its suggestion no longer holds. `gone`: its file is.
 * @typedef {{key: string, suggested: number[] | null, ids: number[]}} Group `suggested` is null if its cards differ.
 * @typedef {{action: number, what: string}} Step Something that this tab did.
 * @typedef {{text: string, ids: number[]}} Refusal Answers that were not stored.
 */

/** The part that starts afresh with each list of pictures. */
export const emptyBoard = () => ({
  /** @type {readonly number[]} The pictures, in their order on the screen. */
  ids: [],
  /** @type {ReadonlyMap<number, Picture>} */
  pictures: new Map(),
  /** @type {readonly Group[]} */
  groups: [],
  /** @type {number | null} The number of the batch or audit on the screen. */
  round: null,
  /** Whether the person has asked for the next one, and has selected nothing since. */
  wantsNext: false,
  /** Places in `ids`. A selection with Shift reaches from the anchor to the cursor. */
  cursor: 0,
  anchor: 0,
  /** @type {ReadonlySet<number>} What an answer goes to. */
  selected: new Set(),
  /** Whether the person made this selection. If not, the cursor has only moved on after an answer. */
  chosen: false,
  /** @type {ReadonlySet<number>} The pictures that have been loaded and in sight. */
  shown: new Set(),
  zoom: false,
  /** @type {ReadonlyMap<number, number>} For each frame of an opened burst, the picture whose card stands for it. */
  frames: new Map(),
  /** @type {{id: number, x: number, y: number} | null} A click on the selected picture, which waits for its class. */
  pin: null,
  /** @type {{model: string, of: ReadonlyMap<number, Point[]>}} Where a model sees the classes, by picture. */
  places: { model: "", of: new Map() },
});

/** How Browse's list came about, and which part of it the tab has. */
export const emptyListing = () => ({
  searching: false,
  note: "",
  failed: false,
  /** The model that its predictions are of, and in a large project what is known of that. */
  model: "",
  predictions: /** @type {State["predictions"]} */ (null),
  /** The `files_version` that it was made from. */
  files: "",
  /** As in the server's `Listing`. */
  total: 0,
  start: 0,
  pages: /** @type {number[][]} */ ([]),
  limit: "",
});

export const NO_NOTICE = { text: "", warning: false, isReply: false, times: 0 };

const current = {
  /** @type {State | null} What the server last said. */
  server: null,
  /** @type {readonly Slot[]} */
  slots: [],
  /** @type {ReadonlyMap<number, Label>} The stored labels, by picture. */
  labels: new Map(),
  /** @type {ReadonlyMap<number, Detail>} The tags and points behind some of those labels, perhaps outdated. */
  details: new Map(),
  author: localStorage.getItem("alkit/author") ?? "",

  screen: "label",
  /** Counts the changes of screen. */
  visit: 0,
  /** Browse's search and filters, as in the address. */
  query: "",

  /** @type {readonly Write[]} Changes on their way to the server, in order. */
  waiting: [],
  /** @type {readonly Step[]} */
  done: [],
  /** @type {readonly Step[]} */
  undone: [],
  /** Whether an answer was turned away because an undo was under way. */
  missed: false,

  /** What came of the last thing that the person did. `isReply`: the server said so, perhaps late. */
  notice: NO_NOTICE,
  /** @type {readonly Refusal[]} */
  refusals: [],
  /** What somebody else has done to the classes, or to a large project's pictures. */
  news: "",
  /** Why the server cannot be followed. */
  outage: "",
  /** Why the screen's own figures could not be loaded. */
  unloaded: "",
  /** @type {Question | null} */
  question: null,

  ...emptyBoard(),
  /** Counts the person's own moves of the cursor. */
  moves: 0,
  /** The size and the scroll position of the cards' pane. */
  pane: { width: 0, height: 0, top: 0 },
  /** @type {ReadonlySet<string>} The addresses of pictures that failed to load. */
  broken: new Set(),
  /** @type {ReadonlyMap<string, number>} Width by height of the pictures that have loaded, by their addresses. */
  shapes: new Map(),
  /** Whether a click on a card points at its subject. */
  pointing: false,
  /** The id of the class that zoom's heat map is of; 0 follows the card, and null shows none. */
  heat: /** @type {number | null} */ (0),
  /** @type {{of: string, rows: HistoryRow[]}} The zoomed picture's answers. */
  history: { of: "", rows: [] },
  /** Whether zoom plays the video around a frame. */
  playing: false,
  /** @type {{id: number, now: number, address?: string, before?: number, error?: string} | null} See playback.js. */
  excerpt: null,
  /** The search for a class, and the id of the class that arrows have chosen in it. */
  typed: "",
  highlighted: 0,
  /** @type {boolean | null} Whether the keys are listed; null until the person has chosen. */
  showKeys: null,

  /** What stands in Browse's search box. */
  text: "",
  listing: emptyListing(),
  /** @type {Folders} */
  folders: { folders: [], more: false },
  /** What is being typed as the folder, where there are too many for a menu. */
  folderTyped: /** @type {string | null} */ (null),
  /** @type {ReadonlyMap<number, Suspect>} */
  suspects: new Map(),
  auditSize: "200",

  /** @type {ClassList | null} */
  classList: null,
  /** @type {ReadonlyMap<string, {text: string, error?: string}>} What is typed in Classes and not saved, by field. */
  drafts: new Map(),

  /** @type {Progress | null} */
  progress: null,
  /** The number of the audit that is shown; 0 for the latest that has an answer. */
  shownAudit: 0,
  /** How the working out of the figures for new groups stands. */
  assessing: "",
  /** The precision or recall to decide for, and what the audit says of it. */
  target: "",
  verdict: /** @type {string[]} */ ([]),
  /** Whether the downloads are of a model that has also learned from the audit's answers. */
  allLabels: false,
  download: { running: "", notes: /** @type {string[]} */ ([]) },
};

/** @type {Readonly<typeof current>} */
export const state = current;

let draw = () => {};
let drawing = false;
let outdated = false;

/** @param {() => void} drawer */
export function drawWith(drawer) {
  draw = drawer;
}

/** @param {Partial<typeof current>} changes */
export function update(changes) {
  Object.assign(current, changes);
  outdated = true;
  if (drawing) return; // Drawing can move the focus, whose handlers come here again.
  drawing = true;
  try {
    while (outdated) {
      outdated = false;
      draw();
    }
  } finally {
    drawing = false;
  }
}

/** What the server last said. No screen is drawn before it has said anything. */
export function project() {
  if (!state.server) throw new Error("The server has not answered yet.");
  return state.server;
}

/**
 * The labels with some changes. Replies may overtake each other, so the later version wins.
 * @param {Change[]} changes
 */
export function labelsWith(changes) {
  const newer = changes.filter(([id, , version]) => version > stored(id).version);
  if (!newer.length) return state.labels;
  const labels = new Map(state.labels);
  for (const [id, label, version] of newer) labels.set(id, { label, version });
  return labels;
}

/**
 * The labels and details after a reply.
 * @param {(Detail & {others?: Change[]})[]} fresh
 * @param {Change[]} changes
 */
export function answersWith(fresh, changes = []) {
  const details = new Map(state.details);
  for (const detail of fresh) {
    if (detail.version >= (details.get(detail.id)?.version ?? 0)) details.set(detail.id, detail);
  }
  const own = fresh.map(({ id, label, version }) => /** @type {Change} */ ([id, label, version]));
  return { labels: labelsWith([...changes, ...own, ...fresh.flatMap(({ others = [] }) => others)]), details };
}

/** @param {number} id */
export const stored = (id) => state.labels.get(id) ?? { label: "", version: 0 };

/**
 * The answer to a picture that is still on its way, if there is one.
 * @param {number} id
 */
export const unsaved = (id) => state.waiting.findLast((write) => write.outcomes?.has(id))?.outcomes?.get(id);

/**
 * The label that a card shows.
 * @param {number} id
 */
export const labelOf = (id) => (unsaved(id) ?? stored(id)).label;

/** The two answers that are no class, under the ids that the server gives them. */
export const OUTLIER = { id: -1, name: "outlier", gone: false };
export const SKIP = { id: -2, name: "skip", gone: false };

/**
 * The name of a class, or "" if it is gone.
 * @param {number} id
 */
export const nameOf = (id) =>
  id === OUTLIER.id ? OUTLIER.name : (state.slots.find((slot) => slot.id === id && !slot.gone)?.name ?? "");
