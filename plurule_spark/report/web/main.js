// Draws the page for its address, at the start and whenever the address changes.

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const samples = embedded("samples");
const splits = embedded("splits").map((split) => ({ ...split, ...samples[split.name] }));

// The elements that match, less those of the other splits.
function shown(selector) {
  return [...document.querySelectorAll(selector)].filter((element) => !element.closest("[data-split][hidden]"));
}

function showSplit(split) {
  for (const part of document.querySelectorAll("[data-split]")) part.hidden = part.dataset.split !== split?.name;
  const defined = new Set();
  for (const definition of shown("[data-term]")) {
    definition.hidden = defined.has(definition.dataset.term);
    defined.add(definition.dataset.term);
  }
}

function Contents({ split }) {
  const options = splits.map((own) => [own.name, `${own.name} (${count(own.total)} instances)`]);
  const choose = (change) =>
    navigate({ ...NO_FILTERS, first: "", second: "", level: "", page: "", instance: "", ...change });
  const link = ({ id, dataset }) => html`<${Link} to=${{ section: dataset.section }} focus=${id}>${dataset.title}<//>`;
  return html`
    ${shown("[data-title]").map(link)}
    ${splits.length > 1 && html`<${Menu} name="split" label="Split" value=${split.name} options=${options} onChange=${choose} />`}
  `;
}

function draw() {
  const view = readView();
  const split = splits.find((own) => own.name === view.split) ?? splits[0];
  showSplit(split);
  render(html`<${Contents} split=${split} />`, document.getElementById("contents"));
  if (!split) return;
  const chosen = chosenRuns(split, view);
  if (chosen.second)
    render(
      html`<${Comparison} split=${split} chosen=${chosen} />`,
      document.getElementById(`${split.name}-comparison`),
    );
  render(html`<${Browser} split=${split} view=${view} chosen=${chosen} />`, document.getElementById("browser"));
}

// An address that someone was sent opens at what it names.
function moveToView() {
  const view = readView();
  const heading = shown("[data-section]").find((element) => element.dataset.section === view.section);
  if (view.instance && (!heading || view.section === "instances")) moveTo("results");
  else if (heading) moveTo(heading.id);
}

addEventListener("popstate", draw);
// A pasted address has no state. For one that the page made, Back and Forward restore the scroll by themselves.
addEventListener("hashchange", () => history.state || moveToView());
draw();
moveToView();
