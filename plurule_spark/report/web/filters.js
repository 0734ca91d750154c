// Which instances a view asks for.

const SIDES = ["violating", "compliant"];
const NO_RULE = "No rules broken";
const GROUPS = {
  subreddit: "Subreddit",
  rule: "Rule",
  language: "Language",
  evidence: "Evidence",
  subreddit_cluster: "Subreddit cluster",
  rule_cluster: "Rule cluster",
};
const OUTCOMES = {
  right: "Right",
  wrong: "Wrong in any way",
  missed: "Missed violation",
  wrong_rule: "Wrong rule",
  false_alarm: "False alarm",
  no_answer: "No answer",
};
const SIDE_CHOICES = { "": "Either", both: "Both", violating: "Violating", compliant: "Compliant" };
const FILTERS = [...Object.keys(GROUPS), "first_is", "second_is", "side", "search"];
const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, ""]));

// A run's label for one side, or the reason that it has none. It is missing where the run was not asked.
function givenBy(run, side, level) {
  return side.given[run.position][run.levels.indexOf(level)];
}

// One of OUTCOMES other than "wrong", or null where the run was not asked.
function outcomeOf(run, side, level) {
  const given = givenBy(run, side, level);
  if (!given) return null;
  if (given === side.answer) return "right";
  if (!(given in side.options)) return "no_answer";
  if (side.options[given] === NO_RULE) return "missed";
  return side.options[side.answer] === NO_RULE ? "false_alarm" : "wrong_rule";
}

function hasOutcome(run, side, level, wanted) {
  if (!run || !wanted) return true;
  const outcome = outcomeOf(run, side, level);
  return wanted === "wrong" ? outcome !== null && outcome !== "right" : outcome === wanted;
}

// Both runs' outcomes must hold on one and the same side.
function hasOutcomes(instance, view, { first, second, level }) {
  const holds = (name) =>
    hasOutcome(first, instance[name], level, view.first_is) &&
    hasOutcome(second, instance[name], level, view.second_is);
  if (SIDES.includes(view.side)) return holds(view.side);
  return view.side === "both" ? SIDES.every(holds) : SIDES.some(holds);
}

// Each word must be somewhere in the instance. Where a side is chosen, the other side's thread does not count.
function hasWords(instance, words, side) {
  const threads = (SIDES.includes(side) ? [side] : SIDES).flatMap((name) => instance[name].thread);
  const texts = [
    instance.id,
    instance.subreddit,
    instance.rule,
    instance.title,
    instance.post,
    instance.reply,
    ...threads,
  ];
  return words.every((word) => texts.some((text) => word.test(text)));
}

function matching(instances, view, chosen) {
  const groups = Object.keys(GROUPS).filter((name) => view[name]);
  const literal = (word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const words = (view.search?.match(/\S+/g) ?? []).map(literal);
  return instances.filter(
    (instance) =>
      groups.every((name) => instance[name] === view[name]) &&
      hasOutcomes(instance, view, chosen) &&
      hasWords(instance, words, view.side),
  );
}
