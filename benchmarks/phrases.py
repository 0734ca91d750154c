"""English for the synthetic moderators, so that embedding scores spread as real ones do."""

import random
from functools import cache

RULE_BANK = [
    ("Be civil", "No insults, name-calling or personal attacks."),
    ("No spam", "Do not advertise products, channels or referral links."),
    ("Stay on topic", "Comments must relate to the subject of the post."),
    ("No politics", "Take elections and parties somewhere else."),
    ("No hate speech", "Slurs and bigotry lead to a ban."),
    ("Cite your sources", "Back factual claims with a reliable reference."),
    ("No medical advice", "Do not diagnose anyone or recommend treatment."),
    ("Mark spoilers", "Hide plot details behind a spoiler tag."),
    ("No piracy", "Do not ask for or link to illegal copies."),
    ("No personal information", "Never share names, addresses or phone numbers."),
    ("No low effort", "Jokes, memes and one-word answers are removed."),
    ("English only", "Write in English so that everyone can follow."),
    ("No buying or selling", "This is not a marketplace."),
    ("No trolling", "Do not bait others or argue in bad faith."),
    ("No threats", "Never call for or celebrate violence."),
    ("Keep it safe for work", "No explicit or graphic content."),
]
OPENINGS = ["Removed.", "Hi there.", "Final warning.", "I took this down.", "Come on.", "Folks,", "Sorry,", ""]
REMARKS = [
    "We have been over this before.", "Message us if you disagree.", "Edit it and I will restore it.",
    "This thread has had a lot of reports.", "Next time it is a ban.", "Thanks for understanding.",
    "The sidebar has the details.", "I am locking this chain.", "Both of you need to move on.",
    "The weekly thread is a better place.", "I know that it was meant well.", "Take a day off.",
    "That was approved by mistake.", "Good question, I will ask the others.", "It should work now.",
]  # fmt: skip


@cache
def rules_of(subreddit: str) -> list[tuple[str, str]]:
    rng = random.Random(subreddit)
    return rng.sample(RULE_BANK, rng.randint(4, 11))


def moderator_reply(rng: random.Random, subreddit: str) -> str:
    """A random reply. Half are a community's stock removal notices, and half are free text."""
    name, description = rng.choice(rules_of(subreddit))
    if rng.random() < 0.5:
        return f"Your comment was removed from r/{subreddit}. **{name}**: {description}"
    citation = rng.choice([f"{name}, please.", description, f"See rule {rng.randint(1, 9)}.", ""])
    remarks = rng.sample(REMARKS, rng.randint(1, 4))
    return " ".join([rng.choice(OPENINGS), f"u/user{rng.randrange(10**5)}", citation, *remarks]).strip()


def team_notice(rng: random.Random, subreddit: str) -> str:
    """One of a community's stock removal notices, with a link of its own."""
    name, description = rng.choice(rules_of(subreddit))
    link = f"https://www.reddit.com/message/compose?to=/r/{subreddit}&subject={rng.randrange(10**9)}"
    return f"Your comment was removed because it violates our rule. **{name}**: {description} [Appeal]({link})"
