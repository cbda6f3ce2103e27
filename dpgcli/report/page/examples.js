// The browser of examples. Users' text only ever goes in through text nodes.
const PAGE = 25;
const [data, comparison, verdict, category, search, count, list, more] = [
  "data", "comparison", "verdict", "category", "search", "count", "examples", "more",
].map((id) => document.getElementById(id));
const comparisons = JSON.parse(data.textContent);
let current, outcomes, matches;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function block(title, text) {
  return text ? [element("h3", "", title), element("div", "text", text)] : [];
}

function side(row, key) {
  const answer = row[key];
  const notes = [
    answer.fallback && `no example: ${answer.fallback}`,
    answer.cut_off && "cut off",
    row.rewards && `reward ${row.rewards[key].toFixed(3)}`,
  ];
  return element(
    "div", "",
    ...block([`Answer from ${current[key]}`, ...notes.filter(Boolean)].join(", "), answer.response),
    ...block("Its derived prompt", answer.derived_prompt),
    ...block("Its example", answer.derived_response),
  );
}

function example(row) {
  const badge = element("span", `badge ${row.winner}`, outcomes[row.winner]);
  const details = element("details", "", element("summary", "", badge, row.prompt.slice(0, 300)));
  const fill = () => details.append(
    ...block("System message", row.system),
    ...block(`Original prompt (id ${row.id})`, row.prompt),
    ...block("Passage", row.context),
    element("div", "sides", side(row, "a"), side(row, "b")),
    ...row.rounds.flatMap((round) => block(
      `The judge, shown ${current[round.first]} first (as A): ${outcomes[round.choice]}`,
      round.text || "This judge gives no reasons.",
    )),
  );
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function showMore() {
  list.append(...matches.slice(list.children.length, list.children.length + PAGE).map(example));
  more.hidden = list.children.length >= matches.length;
}

function filter() {
  const words = search.value.toLowerCase();
  matches = current.rows.filter((row) =>
    (!verdict.value || row.winner === verdict.value)
    && (!category.value || row.category === category.value)
    && [row.prompt, row.a.response, row.b.response].some((text) => text.toLowerCase().includes(words)));
  const sample = current.rows.length < current.total ? `, an even sample of all ${current.total.toLocaleString()}` : "";
  count.textContent = `${matches.length} of ${current.rows.length}${sample}`;
  list.replaceChildren();
  showMore();
}

function offer(select, options) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
}

function choose() {
  current = comparisons[comparison.value];
  outcomes = { a: `${current.a} won`, b: `${current.b} won`, tie: "tie", invalid: "invalid" };
  const categories = [...new Set(current.rows.map((row) => row.category))].filter(Boolean).sort();
  offer(verdict, [["", "all"], ...Object.entries(outcomes)]);
  offer(category, [["", "all"], ...categories.map((name) => [name, name])]);
  filter();
}

offer(comparison, comparisons.map((one, index) => [index, one.title]));
comparison.onchange = choose;
verdict.onchange = category.onchange = search.oninput = filter;
more.onclick = showMore;
choose();
