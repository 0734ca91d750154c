"""Every table of a workspace, with the type of its rows."""

from plurule_spark.schema import build
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.reddit import Comment, Submission, Subreddit
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import Metric, Prediction, Run

ROW_TYPES: dict[str, type] = {
    # These three also have `source`, the number of the dump file that a row came from.
    "mod_replies": Comment,
    "comments": Comment,
    "submissions": Submission,
    "subreddits": Subreddit,
    "candidates": build.Candidate,
    "embeddings": build.Embedding,
    "scores": build.Scores,
    "matches": build.Match,
    "threads": build.ThreadComment,
    "pairs": build.Pair,
    "images": build.PairImages,
    "verdicts": build.Verdict,
    "clusters": build.Membership,
    "splits": build.SplitAssignment,
    "instances": Instance,
    "responses": Response,
    "predictions": Prediction,
    "metrics": Metric,
    "runs": Run,
}
