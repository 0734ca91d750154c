"""What each drop reason means, for `show` and the report."""

MEANINGS = {
    "not_a_moderator": "The comment is not marked as a moderator's.",
    "not_a_reply": "The moderator answered the post, not a comment.",
    "author_gone": "The moderator's account is deleted.",
    "bot": "The account's name is a bot's (candidates.bot_names).",
    "other_subreddit": "The subreddit is not among --subreddits.",
    "not_needed": "The record is not part of any wanted discussion.",
    "duplicate": "Another copy of the record was kept.",
    "unreadable": "The line is not a JSON record.",
    "no_rules": "No rules were found for the subreddit.",
    "adult": "The subreddit is marked adult.",
    "adult_unknown": "It is not known whether the subreddit is adult (subreddits.allow_unknown_adult).",
    "too_few_rules": "The subreddit has too few rules (subreddits.min_rules).",
    "after_cut_off": "The reply was made on or after candidates.before.",
    "comment_missing": "The comment that was answered is not in the dumps.",
    "comment_gone": "The comment, or its author, is removed or deleted.",
    "comment_has_media": "The comment holds an image or a video.",
    "comment_by_moderator": "The comment is itself a moderator's.",
    "comment_edited": "The comment was edited, so it may no longer say what the moderator saw.",
    "submission_missing": "The submission is not in the dumps.",
    "submission_gone": "The submission's title, text or author is removed or deleted.",
    "submission_adult": "The submission is marked adult.",
    "submission_crosspost": "The submission is a crosspost.",
    "submission_video": "The submission is a video hosted by Reddit.",
    "submission_by_staff": "The submission is marked as a moderator's or an admin's.",
    "ambiguous": "More than one rule scores above the ambiguity threshold.",
    "below_threshold": "No rule reaches the match threshold.",
    "later_reply": "An earlier matched reply answers the same comment.",
    "ancestor_missing": "A comment higher in the thread is not in the dumps.",
    "ancestor_gone": "A comment higher in the thread, or its author, is removed or deleted.",
    "ancestor_has_media": "A comment higher in the thread holds an image or a video.",
    "ancestor_by_moderator": "A comment higher in the thread is a moderator's.",
    "thread_cycle": "The thread's parents form a loop.",
    "thread_too_deep": "The thread is deeper than threads.max_depth.",
    "no_compliant_thread": "No clean, unanswered comment at a like depth is left in the submission.",
    "not_a_violation": "The verifier found that the reply only discusses the rule, or is unrelated to it.",
    "no_verdict": "The verifier refused, gave no label, or could not fit the reply.",
    "rule_name_unusable": "The rule's name is empty or repeated, so no single option is right.",
    "post_only_rule": "The rule is for posts only (instances.drop_post_only_rules).",
    "rule_newer_than_comment": "The rule is newer than the comment (instances.drop_newer_rules).",
}


def explain(reason: str) -> str:
    name = reason.removeprefix("subreddit_")
    return MEANINGS.get(name, f"Reddit did not give the subreddit's rules: {name}.")
