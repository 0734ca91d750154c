"""Responses already given: those in the `responses` table and those still in the journal."""

from collections.abc import Iterable

from plurule_spark.journal import read_journal
from plurule_spark.models.request import NOT_ASKED, Response
from plurule_spark.workspace import Workspace


def journal_folder(workspace: Workspace) -> str:
    return workspace.own("journal/responses")


def by_key(responses: Iterable[Response]) -> dict[str, Response]:
    """Where a request failed once and was answered later, the answer wins."""
    ranked = sorted(responses, key=lambda response: response.finish_reason not in NOT_ASKED)
    return {response.key: response for response in ranked}


def known_responses(workspace: Workspace, model_key: str) -> dict[str, Response]:
    fresh = [entry for entry in read_journal(journal_folder(workspace), Response) if entry.model_key == model_key]
    return by_key(fresh + workspace.rows("responses", Response, model_key=model_key))


def is_settled(response: Response | None) -> bool:
    return response is not None and response.finish_reason not in NOT_ASKED
