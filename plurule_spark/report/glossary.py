"""The terms that the report uses, each with one plain sentence."""

import re

GLOSSARY = {
    "instance": "A comment that a moderator said breaks a rule, paired with a compliant comment under the same post.",
    "split": "One of the benchmark's parts: train to learn from, val to tune on, and test to report.",
    "run": "One model or method, scored on one split.",
    "level": "How much the model is shown, from the comment alone up to its thread, post, authors and images.",
    "accuracy": "The share of comments that got the right answer, where always answering No rules broken scores 50.",
    "violating recall": "The share of violating comments that were answered with the rule that the moderator cited.",
    "compliant recall": "The share of compliant comments that were answered with No rules broken.",
    "weighted accuracy": "Accuracy in which a violating comment counts twice as much as a compliant one.",
    "noticed": "The share of violating comments that were answered with any rule, right or wrong.",
    "right rule if noticed": "Of the violating comments that were answered with a rule, the share with the right one.",
    "AUC": "How often a violating comment scores higher than a compliant one, where 50 is chance.",
    "interval": "The range in which 95% of the scores fall when the instances are drawn again at random.",
    "paired difference": "One run's score minus another's, on the instances that both scored.",
    "p-value": "How often a gap this large would arise by chance between two runs that are equally good.",
    "real gap": "A difference whose interval leaves out zero and whose p-value is under 0.05, for that one comparison.",
    "coverage": "The share of the split's instances that a run scored.",
    "missed violation": "A violating comment that was answered with No rules broken.",
    "wrong rule": "A violating comment that was answered with a rule other than the one that the moderator cited.",
    "false alarm": "A compliant comment that was answered with a rule.",
    "cluster": "A group of subreddits or rules with a like meaning; Other holds those that fit no group.",
    "unseen": "A community is seen if the train split has an instance from it, and unseen if not.",
    "evidence": "What in the moderator's reply tied it to the rule, such as a quote or the rule's number.",
    "giveaway": "A cue, such as a comment's length, that tells the violating side from the other without reading it.",
    "paired accuracy": "How often a cue picks the violating comment of an instance's two, where 50 is chance.",
}


def terms_in(text: str) -> list[str]:
    """The terms of the glossary that the text uses."""
    return [term for term in GLOSSARY if re.search(rf"\b{re.escape(term)}s?\b", text, re.IGNORECASE)]
