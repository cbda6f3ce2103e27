// The browser of examples. The address holds its state. Users' text only ever goes in through text nodes.
const PAGE = 25;
const CONTEXT = 60; // characters shown on each side of a match
const [data, comparison, verdict, category, search, count, list, more] = [
  "data", "comparison", "verdict", "category", "search", "count", "examples", "more",
].map((id) => document.getElementById(id));
const controls = { comparison, verdict, category, search };
const groups = JSON.parse(data.textContent);
let group, matches, pattern, listed;
let isTyping = false;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat()) node.append(child);
  return node;
}

function highlighted(text) {
  if (!pattern) return [text];
  return text.split(pattern).map((piece, index) => (index % 2 ? element("mark", "", piece) : piece));
}

function blocks(titled) {
  return titled.flatMap(([title, text]) => [element("h3", "", title), element("div", "text", highlighted(text))]);
}

function firstMatch(row) {
  const texts = [...row.before, ...row.sides.flat(), ...row.after, ["Id", row.id], ["Category", row.category]];
  return texts.find(([, text]) => pattern.test(text));
}

function snippet(row) {
  const [title, text] = firstMatch(row);
  const { index, 0: found } = pattern.exec(text);
  const [start, end] = [Math.max(0, index - CONTEXT), index + found.length + CONTEXT];
  const around = `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
  return element("span", "match", `${title}: `, highlighted(around));
}

function setOpen(details, row, open) {
  if (open && details.children.length === 1) {
    const sides = element("div", "sides", row.sides.map((side) => element("div", "", blocks(side))));
    details.append(...blocks(row.before), sides, ...blocks(row.after));
  }
  details.open = open;
}

function example(row) {
  const outcome = row.outcome === "identical" ? "tie: identical answers" : group.outcomes[row.outcome];
  const badge = element("span", `badge ${row.outcome}`, outcome);
  const summary = element("summary", "", badge, row.prompt, pattern ? snippet(row) : []);
  const details = element("details", "", summary);
  // The browser also opens an example by itself, to show what its own search found.
  details.ontoggle = () => setOpen(details, row, details.open);
  summary.onclick = (event) => {
    event.preventDefault();
    const others = state().getAll("open").filter((id) => id !== row.id);
    go(details.open ? others : [...others, row.id]);
  };
  return details;
}

function showUpTo(length) {
  list.append(...matches.slice(list.children.length, length).map(example));
  more.hidden = list.children.length >= matches.length;
}

function offer(select, options, wanted) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = options.some(([value]) => value === wanted) ? wanted : options[0][0];
}

function state() {
  return new URLSearchParams(location.hash.slice(1));
}

function setControls(wanted) {
  offer(comparison, groups.map((one, index) => [String(index), one.title]), wanted.get("comparison"));
  group = groups[comparison.value];
  const categories = [...new Set(group.rows.map((row) => row.category))].filter(Boolean).sort();
  offer(verdict, [["", "all"], ...Object.entries(group.outcomes)], wanted.get("verdict"));
  offer(category, [["", "all"], ...categories.map((name) => [name, name])], wanted.get("category"));
  if (search.value !== (wanted.get("search") ?? "")) search.value = wanted.get("search") ?? "";
}

function filter() {
  const words = search.value.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  pattern = words && new RegExp(`(${words})`, "i");
  matches = group.rows.filter((row) =>
    (!verdict.value || row.outcome.replace("identical", "tie") === verdict.value)
    && (!category.value || row.category === category.value)
    && (!pattern || firstMatch(row)));
  const sample = group.rows.length < group.total ? `, an even sample of all ${group.total.toLocaleString("en")}` : "";
  count.textContent = `${matches.length} of ${group.rows.length}${sample}`;
  list.replaceChildren();
}

// Make the controls, the list and the open examples agree with the address.
function render() {
  const wanted = state();
  setControls(wanted);
  const filters = JSON.stringify(Object.values(controls).map((control) => control.value));
  if (filters !== listed) filter();
  listed = filters;
  const open = new Set(wanted.getAll("open"));
  showUpTo(Math.max(PAGE, matches.findLastIndex((row) => open.has(row.id)) + 1));
  [...list.children].forEach((details, index) => setOpen(details, matches[index], open.has(matches[index].id)));
}

// Put the controls' values in the address. A search is one step of history, however many keys it takes.
function go(open = [], typing = false) {
  const values = Object.entries(controls).map(([name, control]) => [name, control.value]);
  const address = new URLSearchParams([...values.filter(([, value]) => value), ...open.map((id) => ["open", id])]);
  history[typing && isTyping ? "replaceState" : "pushState"](null, "", `#${address}`);
  isTyping = typing;
  render();
}

comparison.onchange = verdict.onchange = category.onchange = () => go();
search.oninput = () => go([], true);
more.onclick = () => {
  const shown = list.children.length;
  showUpTo(shown + PAGE);
  list.children[shown].firstChild.focus();
};
window.onhashchange = window.onpageshow = () => {
  isTyping = false;
  render();
};
render();
if (location.hash) (list.querySelector("[open]") ?? comparison).scrollIntoView();
