// One instance in full: its rules, its threads and each run's answers.

const COMMENTS_OPEN = 2; // the last of a thread; those before them open on request
const FAILURES = {
  unparsed: "Its text names no option",
  cut_off: "Its text was cut off",
  refused: "It refused",
  too_long: "The question was too long",
  bad_image: "An image could not be read",
  unanswered: "It has not answered yet",
};
let packedTexts;

// What the runs wrote about an instance, by side and run. It is null where the page had no room for that.
async function modelTexts(id) {
  packedTexts ??= JSON.parse(document.getElementById("model-texts").textContent);
  if (!packedTexts[id]) return null;
  const bytes = Uint8Array.from(atob(packedTexts[id]), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function Answer({ run, side, level }) {
  const outcome = outcomeOf(run, side, level);
  if (!outcome) return html`<span class="note">Not asked at the ${level} level</span>`;
  const given = givenBy(run, side, level);
  const name = side.options[given] ?? FAILURES[given];
  if (outcome === "right")
    return html`<span class="right"><span role="img" aria-label="Right:">✓</span> ${name}</span>`;
  return html`<span class="wrong">✗ ${name} <small>(${OUTCOMES[outcome].toLowerCase()})</small></span>`;
}

function Thread({ comments }) {
  const earlier = comments.slice(0, -COMMENTS_OPEN);
  const quote = (body) => html`<blockquote dir="auto">${body}</blockquote>`;
  return html`
    ${
      earlier.length > 0 &&
      html`<details class="earlier">
        <summary>The whole thread: ${earlier.length} more before these</summary>
        ${earlier.map(quote)}
      </details>`
    }
    ${comments.slice(-COMMENTS_OPEN, -1).map(quote)}
    <blockquote class="target" dir="auto">${comments.at(-1)}</blockquote>
  `;
}

function RunAnswer({ run, side, level, text }) {
  const highest = run.levels.at(-1);
  return html`<li>
    <b>${run.title}</b>: <${Answer} run=${run} side=${side} level=${level} />
    ${
      text &&
      html`<details class="written">
        <summary>What it wrote at the ${highest} level</summary>
        <blockquote dir="auto">${text}</blockquote>
      </details>`
    }
  </li>`;
}

function SideView({ name, side, runs, level, texts }) {
  return html`<div class=${name}>
    <h4>The ${name} side</h4>
    ${side.thread.length > 0 && html`<${Thread} comments=${side.thread} />`}
    <p>Right answer: <b>${side.options[side.answer]}</b></p>
    <ul class="answers">
      ${runs.map((run) => html`<${RunAnswer} run=${run} side=${side} level=${level} text=${texts?.[run.position]} />`)}
    </ul>
  </div>`;
}

function Rules({ community, broken }) {
  const item = (rule, position) =>
    html`<li class=${position + 1 === broken ? "broken" : ""} dir="auto">
      <b>${rule.name}</b>${position + 1 === broken && " (the broken rule)"}
      <div class="note">${rule.text}</div>
    </li>`;
  return html`<details class="rules" open>
    <summary>The community's rules</summary>
    <p class="note" dir="auto">${community.description}</p>
    <ol>
      ${community.rules.map(item)}
    </ol>
  </details>`;
}

function AnswersNote({ id, level, lacksTexts }) {
  const remark = lacksTexts ? "The page had no room for what the models wrote. " : "";
  return html`<p class="note">
    ${`These are the answers at the ${level} level. ${remark}`}
    <code>plurule show ${id} --run NAME</code> prints a run's prompts and texts at every level.
  </p>`;
}

function InstanceView({ instance, community, runs, level }) {
  const [texts, setTexts] = useState({});
  useEffect(() => void modelTexts(instance.id).then(setTexts), [instance]);
  const facts = Object.entries(GROUPS)
    .filter(([name]) => !["subreddit", "rule"].includes(name) && instance[name] && instance[name] !== "Other")
    .map(([name, label]) => `${label}: ${instance[name]}`);
  if (instance.images) facts.push(`Images in the post, not shown: ${instance.images}`);
  const sideView = (name) =>
    html`<${SideView} name=${name} side=${instance[name]} runs=${runs} level=${level} texts=${texts?.[name]} />`;
  return html`<article class="instance">
    <h3>${instance.subreddit}: ${instance.rule}</h3>
    <p class="note">${[instance.id, ...facts].join(" · ")}</p>
    ${instance.title && html`<p dir="auto">Post: <b>${instance.title}</b></p>`}
    ${
      instance.post &&
      html`<details>
        <summary>The post's text</summary>
        <blockquote dir="auto">${instance.post}</blockquote>
      </details>`
    }
    ${
      instance.violating.thread.length === 0 &&
      html`<p class="notice">This instance has no text yet. <code>plurule hydrate</code> adds it.</p>`
    }
    <div class="sides">${SIDES.map(sideView)}</div>
    ${runs.length > 0 && html`<${AnswersNote} id=${instance.id} level=${level} lacksTexts=${texts === null} />`}
    ${
      instance.reply &&
      html`<h4>The moderator's reply</h4>
        <blockquote dir="auto">${instance.reply}</blockquote>`
    }
    <${Rules} community=${community} broken=${instance.rule_index} />
  </article>`;
}
