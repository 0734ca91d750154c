// What the finding and the browser of instances both use.

const count = (number) => number.toLocaleString("en");

// A labelled menu. `options` holds each value with its text.
function Menu({ name, label, value, options, onChange }) {
  const items = useMemo(() => options.map(([key, text]) => html`<option value=${key}>${text}</option>`), [options]);
  return html`<label>
    ${label}
    <select name=${name} value=${value ?? ""} onChange=${(event) => onChange({ [name]: event.target.value })}>
      ${items}
    </select>
  </label>`;
}

// The two runs and the level that the view names. By default they are the best two, at the highest level of both.
function chosenRuns(split, view) {
  const first = split.runs.find((run) => run.id === view.first) ?? split.runs[0];
  const others = split.runs.filter((run) => run !== first);
  const second = others.find((run) => run.id === view.second) ?? others[0];
  const levels = first?.levels ?? [];
  const shared = levels.filter((level) => second?.levels.includes(level));
  const level = levels.includes(view.level) ? view.level : (shared.at(-1) ?? levels.at(-1));
  return { first, second, level };
}

// The menu for the first or the second run. Choosing the other one's run swaps the two.
function RunMenu({ name, label, split, chosen, onChange }) {
  function choose(change) {
    const ids = { first: chosen.first.id, second: chosen.second?.id };
    const isSwap = change[name] !== ids[name] && Object.values(ids).includes(change[name]);
    onChange(isSwap ? { first: ids.second, second: ids.first } : { ...ids, ...change });
  }
  const options = split.runs.map((run) => [run.id, run.title]);
  return html`<${Menu} name=${name} label=${label} value=${chosen[name].id} options=${options} onChange=${choose} />`;
}

function LevelMenu({ chosen, onChange }) {
  const options = chosen.first.levels.map((level) => [level, level]);
  return html`<${Menu} name="level" label="Level" value=${chosen.level} options=${options} onChange=${onChange} />`;
}
