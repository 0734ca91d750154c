import json

import pytest

from plurule_spark.models.asking import fold_journal
from plurule_spark.models.cache import journal_folder, known_responses
from plurule_spark.schema.responses import Response
from plurule_spark.storage.journal import Journal, read_journal


def test_one_bad_entry_or_line_costs_no_other(tmp_path):
    with Journal(str(tmp_path)) as journal:
        journal.add(Response("a", "stop"))
        with pytest.raises(UnicodeEncodeError):
            journal.add(Response("b", "stop", "\ud83d"))
        journal.add(Response("c", "stop"))
    (file,) = tmp_path.iterdir()
    file.write_bytes(b'{"key": "\xff"}\n' + file.read_bytes() + b'{"key": "d", "fini')
    assert [entry.key for entry in read_journal(str(tmp_path), Response)] == ["a", "c"]


def test_odd_entries_reach_the_table_and_unreadable_ones_are_set_aside(light_job, tmp_path):
    oddities = [
        {"completion_tokens": None},
        {"text": [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "ok"}]},
        {"prompt_tokens": 2**70, "reasoning": {"steps": 1}, "revision": 5, "probabilities": [None, None]},
    ]
    entries = [
        {"key": str(number), "finish_reason": "stop", "text": "ok", "model_key": "m"} | oddity
        for number, oddity in enumerate(oddities)
    ]
    journal = tmp_path / "workspace/_plurule/journal"
    assert journal_folder(light_job.workspace) == str(journal / "responses")
    (journal / "responses").mkdir(parents=True)
    (journal / "responses/one.jsonl").write_text("\n".join(['{"key": "cut', *map(json.dumps, entries)]))
    known = known_responses(light_job.workspace, "m")
    assert [response.text for response in known.values()] == ["ok"] * 3
    fold_journal(light_job)
    assert {row.key: row for row in light_job.workspace.rows("responses", Response)} == known
    assert not list((journal / "responses").iterdir())
    assert (journal / "unreadable/one.jsonl").read_text() == '{"key": "cut'


def test_folding_twice_adds_nothing_and_an_answer_joins_an_earlier_failure(light_job):
    failed, other = Response("a", "too_long", model_key="m"), Response("b", "stop", model_key="n")
    answered = Response("a", "stop", model_key="m")
    for entries in ([failed, other], [failed, other], [answered, other]):
        with Journal(journal_folder(light_job.workspace)) as journal:
            for entry in entries:
                journal.add(entry)
        fold_journal(light_job)
    assert light_job.workspace.count("responses") == 3
    assert known_responses(light_job.workspace, "m") == {"a": answered}
