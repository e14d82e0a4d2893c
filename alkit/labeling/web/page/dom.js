// Names reach the page as text nodes only.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const button = (text, onclick, properties = {}) => element("button", { type: "button", onclick, ...properties }, text);
export const number = (value) => Math.round(value).toLocaleString("en");
export const percent = (value) => `${Math.round(100 * value)} %`;

export function table(header, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, row("th", header), ...rows.map((cells) => row("td", cells)));
}

// `choices` are values, or pairs of a value and its text. The chosen one stays if it is still there.
export function fillSelect(select, choices) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  if (select.known === JSON.stringify(pairs)) return select;
  const chosen = select.value;
  select.known = JSON.stringify(pairs);
  select.replaceChildren(...pairs.map(([value, text]) => element("option", { value }, text)));
  if (pairs.some(([value]) => value === chosen)) select.value = chosen;
  return select;
}

// The line below the header. `offer` is a button that goes with it.
export function say(text, offer = null) {
  $("message").replaceChildren(text, ...(offer ? [" ", offer] : []));
  $("message").hidden = !text;
}
