// Names reach the page as text nodes only, and an answer shows only once the server has stored it.
"use strict";

const $ = (id) => document.getElementById(id);
let state = { classes: [], picks: [] };
let picks = []; // In the order shown.
let cursor = 0;
let selected = new Set();
let actions = []; // What Undo can take back; kept across a reload.
let requests = Promise.resolve();

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function say(text) {
  $("message").textContent = text;
  $("message").hidden = !text;
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body && post);
  const content = await response.json();
  if (!response.ok) throw new Error(content.detail);
  return content;
}

// One request at a time, so that quick typing is stored in the order in which it was typed.
function queue(work) {
  requests = requests.then(work).catch((error) => {
    say(`Not saved: ${error instanceof TypeError ? "the server does not answer. Is `alkit label` running?" : error.message}`);
  });
}

const actionsKey = () => `alkit/${state.project}/${state.batch}`;
const unanswered = (some) => some.filter((pick) => !pick.label && !pick.saving);
const groupOf = (pick) => picks.filter((other) => other.suggestion === pick.suggestion);

function load(next) {
  const fresh = next.batch !== state.batch;
  state = next;
  say(state.training ? "Training. The first time, every image is embedded; the terminal shows the progress." : state.error);
  if (state.training) setTimeout(() => queue(async () => load(await call("state"))), 500);
  if (fresh) build();
  refresh();
}

function build() {
  $("title").textContent = document.title = `${state.project} · batch ${state.batch}`;
  actions = JSON.parse(sessionStorage.getItem(actionsKey()) ?? "[]");
  const names = [...state.classes, "outlier", ""];
  picks = [...state.picks].sort((a, b) => names.indexOf(a.suggestion) - names.indexOf(b.suggestion) || b.confidence - a.confidence);
  for (const [place, pick] of picks.entries()) {
    const image = element("img", { loading: "lazy", src: `image/${pick.id}`, alt: pick.path, draggable: false });
    pick.card = element("figure", { title: pick.path, onclick: (event) => click(place, event), ondblclick: zoom }, image, element("figcaption"));
  }
  const sections = names.flatMap((name) => {
    const members = groupOf({ suggestion: name });
    if (!members.length) return [];
    const heading = element("h2", {}, `${name || "No suggestion"} (${members.length})`);
    if (name) heading.append((members[0].confirm = element("button", { onclick: () => answer(unanswered(members), name) })));
    return element("section", {}, heading, element("div", { className: "cards" }, ...members.map((pick) => pick.card)));
  });
  $("groups").replaceChildren(...(picks.length ? sections : [element("p", {}, "There is no batch yet. Fetch one with the button above.")]));
  listClasses();
  move(Math.max(0, picks.findIndex((pick) => !pick.label)));
}

function listClasses() {
  const typed = $("search").value.trim().toLowerCase();
  const rank = (name) => (name.toLowerCase() === typed ? 0 : name.toLowerCase().startsWith(typed) ? 1 : 2);
  const found = state.classes.filter((name) => name.toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b));
  $("classes").replaceChildren(...found.map((name) => {
    const number = state.classes.indexOf(name) + 1;
    const button = element("button", {}, ...(number < 10 ? [element("kbd", {}, number), " "] : []), name);
    button.dataset.label = name;
    return button;
  }));
}

function refresh() {
  for (const pick of picks) {
    const guess = pick.suggestion ? `${Math.round(100 * pick.confidence)} % ${pick.suggestion}?` : "?";
    pick.card.lastChild.textContent = pick.label ? `✓ ${pick.label}` : guess;
    pick.card.dataset.answer = state.classes.includes(pick.label) ? "class" : pick.label;
    pick.card.classList.toggle("selected", selected.has(pick));
    if (pick.confirm) {
      const left = unanswered(groupOf(pick)).length;
      pick.confirm.textContent = left ? `Confirm ${left} as ${pick.suggestion}` : "Done";
      pick.confirm.disabled = !left;
    }
  }
  const done = picks.filter((pick) => pick.label).length;
  Object.assign($("progress"), { max: picks.length || 1, value: done });
  $("count").textContent = `${done} of ${picks.length} answered`;
  $("undo").disabled = !actions.length;
  $("next").disabled = state.training;
  sessionStorage.setItem(actionsKey(), JSON.stringify(actions));
  if ($("zoom").open && picks.length) {
    $("zoom").firstChild.src = `image/${picks[cursor].id}?large=true`;
    $("zoom").lastChild.textContent = `${picks[cursor].path} · ${picks[cursor].card.lastChild.textContent}`;
  }
}

function move(place) {
  cursor = Math.min(Math.max(place, 0), picks.length - 1);
  selected = new Set(picks.slice(cursor, cursor + 1));
  picks[cursor]?.card.scrollIntoView({ block: "nearest" });
  refresh();
}

function moveRow(direction) {
  const here = picks[cursor].card.getBoundingClientRect();
  const distance = picks.map((pick) => {
    const box = pick.card.getBoundingClientRect();
    const down = (box.top - here.top) * direction;
    return down > 1 ? 1000 * Math.round(down) + Math.abs(box.left - here.left) : Infinity;
  });
  const nearest = Math.min(...distance);
  if (nearest < Infinity) move(distance.indexOf(nearest));
}

function click(place, event) {
  if (event.shiftKey) selected = new Set(picks.slice(Math.min(cursor, place), Math.max(cursor, place) + 1));
  else if (!event.ctrlKey && !event.metaKey) return move(place);
  else if (!selected.delete(picks[place])) selected.add(picks[(cursor = place)]);
  refresh();
}

function answer(some, label) {
  if (!some.length || !label) return;
  for (const pick of some) pick.saving = true;
  queue(async () => {
    try {
      const { action } = await call("answers", { images: some.map((pick) => pick.id), label });
      if (action) actions.push(action);
      for (const pick of some) pick.label = label;
      if (!state.training) say("");
    } finally {
      for (const pick of some) pick.saving = false;
      refresh();
    }
  });
  const next = unanswered([...picks.slice(picks.indexOf(some[0])), ...picks])[0];
  move(next ? picks.indexOf(next) : cursor);
}

function accept() {
  const some = [...selected];
  for (const name of new Set(some.map((pick) => pick.suggestion))) answer(some.filter((pick) => pick.suggestion === name), name);
}

function undo() {
  queue(async () => {
    if (!actions.length) return;
    const restored = await call("undo", { action: actions.at(-1) });
    actions.pop();
    const changed = picks.filter((pick) => pick.id in restored);
    for (const pick of changed) pick.label = restored[pick.id];
    move(changed.length ? picks.indexOf(changed[0]) : cursor);
  });
}

function zoom() {
  if ($("zoom").open) $("zoom").close();
  else $("zoom").showModal();
  refresh();
}

const keys = {
  enter: accept,
  g: () => answer(unanswered(groupOf(picks[cursor])), picks[cursor].suggestion),
  o: () => answer([...selected], "outlier"),
  s: () => answer([...selected], "skip"),
  u: undo,
  z: zoom,
  "/": () => ($("zoom").close(), $("search").focus()),
  arrowleft: () => move(cursor - 1),
  arrowright: () => move(cursor + 1),
  arrowup: () => moveRow(-1),
  arrowdown: () => moveRow(1),
};

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.target === $("search")) {
    if (key === "enter" && $("search").value.trim()) answer([...selected], $("classes").firstChild?.dataset.label);
    if (key === "enter" || key === "escape") {
      $("search").value = "";
      $("search").blur();
      listClasses();
    }
    return;
  }
  if (!picks.length || event.altKey || (key === "enter" && event.target.matches("button"))) return;
  const byNumber = /^[1-9]$/.test(key) && (() => answer([...selected], state.classes[key - 1]));
  const action = event.ctrlKey || event.metaKey ? key === "z" && undo : keys[key] ?? byNumber;
  if (action) {
    event.preventDefault();
    action();
  }
};
document.onclick = (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.label) answer([...selected], button.dataset.label);
  if (event.detail) button?.blur(); // Or Enter would press it again.
};
$("search").oninput = listClasses;
$("zoom").onclick = zoom;
$("undo").onclick = undo;
$("next").onclick = () => {
  const left = unanswered(picks).length;
  if (!left || confirm(`${left} images have no answer and go back to the pool. Continue?`)) queue(async () => load(await call("next", {})));
};
queue(async () => load(await call("state")));
