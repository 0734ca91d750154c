"use strict";
const PAGE_SIZE = 10;
const data = JSON.parse(document.getElementById("data").textContent);
const filters = document.getElementById("filters").elements;
let page = 0;

// Children are appended as nodes or as text, and never parsed.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function labelOf(side, run) {
  return side.runs[run]?.labels[data.levels.indexOf(filters.level.value)];
}

function passes(instance) {
  for (const name of ["subreddit_cluster", "rule_cluster"]) {
    if (filters[name].value && filters[name].value !== instance[name]) return false;
  }
  if (!filters.result.value) return true;
  if (!labelOf(instance.sides[0], filters.run.value)) return false;
  const [violating, compliant] = instance.sides.map((side) => labelOf(side, filters.run.value) === side.answer);
  const results = { right: violating && compliant, wrong: !violating || !compliant, violating: !violating, compliant: !compliant };
  return results[filters.result.value];
}

function answerLines(side, run, number) {
  const label = labelOf(side, number);
  if (!label) return [];
  const verdict = label === side.answer ? "right" : "wrong";
  const line = element("div", verdict, `${verdict === "right" ? "✓" : "✗"} ${run.label}: ${label} ${side.options[label] ?? ""}`);
  const output = filters.level.value === run.levels.at(-1) && side.runs[number].output;
  return output ? [line, element("blockquote", "note", output)] : [line];
}

function sideView(side, number) {
  const hidden = side.length - side.thread.length;
  const remark = side.thread.length ? `${hidden} earlier comment(s) not shown` : `${hidden} comment(s), not hydrated`;
  return element(
    "div",
    "",
    element("h4", "", number ? "Compliant thread" : "Violating thread"),
    hidden ? element("p", "note", remark) : "",
    ...side.thread.map((body, place) => element("blockquote", place === side.thread.length - 1 ? "target" : "", body)),
    element("div", "", `Answer: ${side.answer} ${side.options[side.answer]}`),
    ...data.runs.flatMap((run, place) => answerLines(side, run, place)),
  );
}

function card(instance) {
  const facts = [instance.mod_comment_id, instance.split, instance.subreddit_cluster, instance.rule_cluster, instance.title];
  return element(
    "article",
    "",
    element("h3", "", `${instance.subreddit}: ${instance.rule}`),
    element("p", "note", facts.filter(Boolean).join(" · ")),
    element("div", "sides", ...instance.sides.map(sideView)),
    instance.reply ? element("blockquote", "note", `The moderator replied: ${instance.reply}`) : "",
  );
}

function render() {
  const found = data.instances.filter(passes);
  const shown = found.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  const range = shown.length ? `, showing ${page * PAGE_SIZE + 1} to ${page * PAGE_SIZE + shown.length}` : "";
  document.getElementById("cards").replaceChildren(...shown.map(card));
  document.getElementById("count").textContent = `${found.length} of ${data.instances.length} instances${range}`;
  document.getElementById("previous").disabled = page === 0;
  document.getElementById("next").disabled = (page + 1) * PAGE_SIZE >= found.length;
}

function offerLevels() {
  const levels = data.runs[filters.run.value]?.levels ?? [];
  const chosen = levels.includes(filters.level.value) ? filters.level.value : levels.at(-1);
  filters.level.replaceChildren(...levels.map((level) => new Option(level, level, false, level === chosen)));
}

for (const name of ["subreddit_cluster", "rule_cluster"]) {
  const clusters = [...new Set(data.instances.map((instance) => instance[name]))].sort();
  filters[name].append(...clusters.map((cluster) => new Option(cluster, cluster)));
}
filters.run.append(...data.runs.map((run, number) => new Option(run.label, number)));
for (const name of ["run", "level", "result"]) filters[name].disabled = !data.runs.length;
document.getElementById("filters").addEventListener("change", () => {
  page = 0;
  offerLevels();
  render();
});
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  document.getElementById(id).addEventListener("click", () => {
    page += step;
    render();
  });
}
offerLevels();
render();
