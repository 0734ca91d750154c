// Any two runs side by side. The differences were computed with the report, as `plurule compare` computes them.

function GapRow({ gap }) {
  return html`<tr>
    <td>${gap.score}</td>
    <td class="number">${gap.difference}</td>
    <td>${gap.is_real ? html`<b>yes</b>` : "could be chance"}</td>
    <td class="number">${gap.p_value}</td>
  </tr>`;
}

function Gaps({ split, chosen }) {
  const { first, second, level } = chosen;
  const gaps = split.gaps.filter((gap) => gap.first === first.id && gap.second === second.id && gap.level === level);
  if (gaps.length === 0) {
    return html`<p>
      The report has no difference for these two at the ${level} level. That needs instances that both scored there. Try
      another level, or <code>plurule compare ${first.id} ${second.id}</code>.
    </p>`;
  }
  const disagreement = (outcomes, winner) =>
    html`<${Link} to=${fromTheStart({ ...NO_FILTERS, ...outcomes })} focus="instances">
      Where only ${winner.title} is right
    <//>`;
  return html`
    <p>
      <b>${first.title}</b> minus <b>${second.title}</b>, in points, on the ${count(gaps[0].instances)} instances that
      both scored. ${gaps[0].is_small && "That is too few to conclude much."}
    </p>
    ${[first, second].map((run) => run.caveats && html`<p class="notice">${run.title}: ${run.caveats}.</p>`)}
    <div class="scroll" tabindex="0" role="region" aria-label="Paired differences">
      <table class="gaps">
        <thead>
          <tr>
            ${["Score", "Paired difference", "Real gap", "p-value"].map((name) => html`<th scope="col">${name}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${gaps.map((gap) => html`<${GapRow} gap=${gap} />`)}
        </tbody>
      </table>
    </div>
    <p class="links">
      ${disagreement({ first_is: "right", second_is: "wrong" }, first)}
      ${disagreement({ first_is: "wrong", second_is: "right" }, second)}
    </p>
  `;
}

function Comparison({ split, chosen }) {
  const choose = (change) => navigate({ ...change, section: "comparison", page: "" });
  return html`
    <div class="controls">
      <${RunMenu} name="first" label="First run" split=${split} chosen=${chosen} onChange=${choose} />
      <${RunMenu} name="second" label="Second run" split=${split} chosen=${chosen} onChange=${choose} />
      <${LevelMenu} chosen=${chosen} onChange=${choose} />
    </div>
    <${Gaps} split=${split} chosen=${chosen} />
  `;
}
