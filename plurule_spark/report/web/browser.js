// The browser of instances: its filters, its list and its pages.

const PAGE_SIZE = 10;
const inBrowser = (changes) => ({ ...changes, section: "instances" });
const fromTheStart = (changes) => inBrowser({ ...changes, page: "", instance: "" });
const refilter = (changes) => navigate(fromTheStart(changes));

// A menu of the values that the instances have in one field. It is left out where there is nothing to choose.
function GroupMenu({ name, instances, view }) {
  const subreddit = name === "rule" ? view.subreddit : undefined;
  const options = useMemo(() => {
    const values = instances.filter((own) => !subreddit || own.subreddit === subreddit).map((own) => own[name]);
    const distinct = [...new Set([...values, view[name]])].filter(Boolean).sort(new Intl.Collator("en").compare);
    // Without "r/", typing a name finds it in the menu.
    return [["", "All"], ...distinct.map((value) => [value, value.replace(/^r\//, "")])];
  }, [instances, subreddit, view[name]]);
  if (instances.every((own) => own[name] === instances[0][name]) && !view[name]) return null;
  const choose = (change) => refilter(name === "subreddit" ? { ...change, rule: "" } : change);
  return html`<${Menu} name=${name} label=${GROUPS[name]} value=${view[name]} options=${options} onChange=${choose} />`;
}

function OutcomeFilters({ split, view, chosen }) {
  const outcomes = [["", "Any"], ...Object.entries(OUTCOMES)];
  const runAndOutcome = (name, label) => html`
    <${RunMenu} name=${name} label=${label} split=${split} chosen=${chosen} onChange=${refilter} />
    <${Menu}
      name="${name}_is"
      label="${label}'s outcome"
      value=${view[`${name}_is`]}
      options=${outcomes}
      onChange=${refilter}
    />
  `;
  return html`<div class="controls">
    ${runAndOutcome("first", "First run")} ${chosen.second && runAndOutcome("second", "Second run")}
    <${Menu}
      name="side"
      label="On which side"
      value=${view.side}
      options=${Object.entries(SIDE_CHOICES)}
      onChange=${refilter}
    />
    <${LevelMenu} chosen=${chosen} onChange=${(change) => navigate(inBrowser({ ...change, page: "" }))} />
  </div>`;
}

function Filters({ split, view, chosen }) {
  // One search is one step of Back, however many keys it took.
  const search = (event) => navigate(fromTheStart({ search: event.target.value }), { replace: Boolean(view.search) });
  return html`<div role="search">
    ${chosen.first && html`<${OutcomeFilters} split=${split} view=${view} chosen=${chosen} />`}
    <div class="controls">
      ${Object.keys(GROUPS).map((name) => html`<${GroupMenu} name=${name} instances=${split.instances} view=${view} />`)}
      <label class="wide">
        Search the text
        <input type="search" name="search" value=${view.search ?? ""} onInput=${search} />
      </label>
    </div>
  </div>`;
}

function Card({ instance, chosen }) {
  const runs = [chosen.first, chosen.second].filter(Boolean);
  const answer = (run, side) =>
    html`<li>${run.title}: <${Answer} run=${run} side=${side} level=${chosen.level} /></li>`;
  const summary = (name) => {
    const side = instance[name];
    if (side.thread.length === 0 && runs.length === 0) return null;
    return html`<div>
      <h4>${name}</h4>
      ${side.thread.length > 0 && html`<blockquote class="excerpt" dir="auto">${side.thread.at(-1)}</blockquote>`}
      <ul class="answers">
        ${runs.map((run) => answer(run, side))}
      </ul>
    </div>`;
  };
  return html`<article class="card">
    <h3>
      <${Link} id="open-${instance.id}" to=${inBrowser({ instance: instance.id })} focus="results">
        ${instance.subreddit}: ${instance.rule}
      <//>
    </h3>
    <div class="sides">${SIDES.map(summary)}</div>
  </article>`;
}

// Previous and Next, around a text. `previous` and `next` are the views that they lead to, if any.
function Pager({ label, previous, next, children }) {
  const step = (to, text) =>
    to
      ? html`<${Link} class="button" to=${inBrowser(to)} focus="results">${text}<//>`
      : html`<span class="button" aria-disabled="true">${text}</span>`;
  return html`<nav class="pager" aria-label=${label}>
    ${step(previous, "Previous")}<span>${children}</span>${step(next, "Next")}
  </nav>`;
}

function List({ found, view, chosen }) {
  const pages = Math.ceil(found.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(pages, Number.parseInt(view.page) || 1));
  const pager =
    pages > 1 &&
    html`<${Pager} label="Pages" previous=${page > 1 && { page: page - 1 }} next=${page < pages && { page: page + 1 }}>
      Page ${count(page)} of ${count(pages)}
    <//>`;
  const shown = found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  return html`${pager}${shown.map((instance) => html`<${Card} instance=${instance} chosen=${chosen} />`)}${pager}`;
}

function Opened({ instance, found, split, chosen }) {
  const position = found.indexOf(instance);
  const viewAt = (place) =>
    position >= 0 && found[place] && { instance: found[place].id, page: Math.floor(place / PAGE_SIZE) + 1 };
  const community = split.communities[instance.community];
  return html`
    <${Pager} label="Instances" previous=${viewAt(position - 1)} next=${viewAt(position + 1)}>
      <${Link} to=${inBrowser({ ...viewAt(position), instance: "" })} focus="open-${instance.id}">Back to the list<//>
    <//>
    <${InstanceView}
      key=${instance.id}
      instance=${instance}
      community=${community}
      runs=${split.runs}
      level=${chosen.level}
    />
  `;
}

function Results({ found, split, view, chosen }) {
  const instance = split.instances.find((own) => own.id === view.instance);
  if (instance) return html`<${Opened} instance=${instance} found=${found} split=${split} chosen=${chosen} />`;
  return html`
    ${view.instance && html`<p class="notice">This page has no ${split.name} instance ${view.instance}.</p>`}
    <${List} found=${found} view=${view} chosen=${chosen} />
  `;
}

function Browser({ split, view, chosen }) {
  const found = matching(split.instances, view, chosen);
  const held = count(split.instances.length);
  const isSample = split.instances.length < split.total;
  const sample =
    `This is a seeded sample of ${held} of the ${count(split.total)} ${split.name} instances, with scored ones first. ` +
    "The tables and charts are not limited to it.";
  const clear = html`<${Link} to=${fromTheStart(NO_FILTERS)} focus="instances">Clear the filters<//>`;
  return html`
    ${isSample && html`<p class="notice" id="sample">${sample}</p>`}
    <${Filters} split=${split} view=${view} chosen=${chosen} />
    <p>
      <b id="count" role="status">${count(found.length)} of ${held} ${isSample && "sampled "}${split.name} instances</b>
      ${FILTERS.some((name) => view[name]) && clear}
    </p>
    <div id="results" tabindex="-1"><${Results} found=${found} split=${split} view=${view} chosen=${chosen} /></div>
  `;
}
