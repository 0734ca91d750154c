"""Responses already given: those in the `responses` table and those still in the journal."""

import json
from collections.abc import Iterable

import msgspec

from plurule_spark import files
from plurule_spark.models.replies import response_from
from plurule_spark.schema.responses import NOT_ASKED, Response
from plurule_spark.storage.journal import lines_of
from plurule_spark.storage.workspace import Workspace


def journal_folder(workspace: Workspace) -> str:
    return workspace.internal_path("journal/responses")


def read_file(uri: str) -> tuple[list[Response], list[bytes]]:
    """The responses in one file of the journal, and the lines that hold none."""
    responses, unreadable = [], []
    for line in lines_of(uri):
        try:
            responses.append(response_from(**json.loads(line)))
        except (msgspec.ValidationError, ValueError, TypeError):
            unreadable.append(line)
    return responses, unreadable


def journalled(folder: str) -> list[Response]:
    """The responses in all files of a journal."""
    return [response for name in files.names_in(folder) for response in read_file(f"{folder}/{name}")[0]]


def by_key(responses: Iterable[Response]) -> dict[str, Response]:
    """One response for each key. Where a request failed once and was answered later, it is the answer."""
    ranked = sorted(responses, key=lambda response: response.finish_reason not in NOT_ASKED)
    return {response.key: response for response in ranked}


def known_responses(workspace: Workspace, model_key: str) -> dict[str, Response]:
    """All of one model's responses, by key."""
    fresh = [entry for entry in journalled(journal_folder(workspace)) if entry.model_key == model_key]
    return by_key(fresh + workspace.rows("responses", Response, model_key=model_key))


def is_settled(response: Response | None) -> bool:
    """Whether the response is final, so that its request is not asked again."""
    return response is not None and response.finish_reason not in NOT_ASKED
