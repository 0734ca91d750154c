"""A judge that `train` made, as a method."""

from collections.abc import Sequence

from plurule_spark import files
from plurule_spark.dataset.questions import Question
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Answer, Description, Method, Train
from plurule_spark.models.judge.cases import Case, RuleText, choose
from plurule_spark.models.judge.saved import SavedJudge, is_judge
from plurule_spark.models.weights import prepare_torch
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace


def judges_folder(workspace: Workspace) -> str:
    return f"{workspace.uri}/judges"


def find_judge(workspace: Workspace, name: str) -> SavedJudge:
    """The workspace's judge of this name, or else the judge in the folder that the name is a path to."""
    home = judges_folder(workspace)
    own = [entry for entry in files.names_in(home) if is_judge(f"{home}/{entry}")]
    if name in own:
        return SavedJudge(f"{home}/{name}")
    if name and is_judge(files.absolute(name)):
        return SavedJudge(files.absolute(name))
    raise UserError(
        f"There is no judge {name!r}. The judges of {workspace.uri} are: {', '.join(own) or 'none'}. "
        "Run plurule train, or give another workspace's as judge/WORKSPACE/judges/NAME."
    )


def rule_labels(question: Question) -> dict[str, str]:
    """The label of each rule's name. Of options that read the same, the first stands for them all."""
    labels: dict[str, str] = {}
    no_rule = question.no_rule_label
    for label, name in question.options.items():
        if label != no_rule:
            labels.setdefault(name, label)
    return labels


def case_of(question: Question) -> Case:
    """What the judge reads of a question. The rules are sorted, so the order of the options tells it nothing."""
    assert question.community, "the judge needs text"
    descriptions = {rule.name: rule.description for rule in reversed(question.community.rules)}
    post, has_parent = question.post, len(question.thread) > 1
    return Case(
        subreddit=question.subreddit.lower(),
        rules=tuple(RuleText(name, descriptions.get(name, "")) for name in sorted(rule_labels(question))),
        comment=question.thread[-1].body,
        parent=question.thread[-2].body if has_parent else "",
        post=f"{post.title}\n{post.body or ''}".strip() if post else "",
        is_reply=None if question.context == "comment" else has_parent,
    )


class TrainedJudge(Method):
    """Answers with the judge's probability for each option, and the option that it chooses by them."""

    def __init__(self, job: Job, name: str) -> None:
        self.saved = find_judge(job.workspace, name.partition("/")[2])
        self.dtype = job.settings.engine.dtype

    def describe(self) -> Description:
        name = f"judge/{self.saved.folder.rpartition('/')[2]}"
        identity = [self.saved.identity, self.dtype]
        return Description(name, identity, protocol="judge", trained_on=frozenset(self.saved.record.trained_on))

    def answer(self, questions: Sequence[Question], train: Train) -> list[Answer]:
        device, dtype = prepare_torch([], dtype=self.dtype)
        from plurule_spark.models.judge.network import Judge  # needs torch

        cases, revision, answers = list(map(case_of, questions)), self.saved.identity[:12], []
        rows = Judge.load(self.saved, device, dtype).probabilities(cases)
        for question, case, row in zip(questions, cases, rows, strict=True):
            labels = rule_labels(question)
            ordered = [question.no_rule_label, *(labels[rule.name] for rule in case.rules)]
            by_label = dict(zip(ordered, row, strict=True))
            probabilities = [by_label.get(label, 0.0) for label in question.options]
            best = ordered[choose(row, self.saved.record.learned_rules)]
            answers.append(Answer(best, probabilities, revision=revision))
        return answers
