import json

import pytest

from plurule_spark.dataset.personal_information import is_about_personal_information
from plurule_spark.release.reading import record_of
from plurule_spark.sources.dumps.records import CommentLine, SubmissionLine
from plurule_spark.sources.rules import RuleEntry, numbered_rules
from tests.helpers import comment, read_zst, shared


def is_personal(name, **fields):
    return is_about_personal_information(numbered_rules([RuleEntry(name, **fields)])[0])


@pytest.mark.parametrize(
    "text",
    [
        "No doxxing",
        "Don\u2019t post anyone\u2019s address",
        "No personal, private or confidential information",
        "No phone numbers",
        "Pas d'informations personnelles",
        "Respectez la vie privee",
        "Keine persönlichen Daten",
        "No publicar datos personales",
        "NÃO DIVULGUE INFORMAÇÕES PESSOAIS",
        "Niente dati personali",
        "Geen persoonsgegevens",
        "Zakaz udostępniania danych osobowych",
        "KİŞİSEL BİLGİ PAYLAŞMAK YASAK",
        "Не публікуйте особисті дані",
        "ΟΧΙ ΠΡΟΣΩΠΙΚΑ ΔΕΔΟΜΕΝΑ",
        "Ingen personlige oplysninger",
        "Inga personuppgifter",
        "Ei henkilötietoja",
        "Személyes adatok megosztása tilos",
        "Fără date personale",
        "Žádné osobní údaje",
        "Ne afiŝu personajn informojn",
        "個人情報の投稿は禁止",
        "개인정보 유출 금지",
    ],
)
def test_it_is_found_in_any_field_and_language(text):
    assert is_personal(text) and is_personal("Safety", description=text) and is_personal("R", violation_reason=text)


@pytest.mark.parametrize(
    "name",
    [
        "No personal attacks",
        "No private messages",
        "Address the argument, not the person",
        "No unorthodox paradoxes",
        "No personal or informal projects",
        "Pas d'attaques personnelles",
        "Keine persönlichen Angriffe",
        "Ataki osobiste",
    ],
)
def test_other_rules_do_not_count(name):
    assert not is_personal(name)


def test_of_the_released_rules_it_finds_the_plain_ones_and_few_others():
    files = shared("released").iterdir()
    subreddits = {row["subreddit"]: row for path in files for row in json.loads(read_zst(path))["subreddits"]}
    rules = [rule for row in subreddits.values() for rule in row["rules"]]
    names = {True: [], False: []}
    for rule in rules:
        is_found = is_personal(rule["short_name"], **{key: rule[key] for key in ("description", "violation_reason")})
        names[is_found].append(rule["short_name"].lower())
    plain = (" dox", "privacy", "personal info", "private info", "identifying info", "anonymi")
    assert not [name for name in names[False] if any(words in name for words in plain)]
    assert 250 < len(names[True]) < len(rules) / 20


@pytest.mark.parametrize("removal_type", ["deleted", "removed by reddit", None])
def test_an_imported_record_that_was_withdrawn_is_blanked(removal_type):
    mark = {"_meta": {"was_deleted_later": True, "removal_type": removal_type}, "author": "secret"}
    post = {"id": "p1", "title": "secret", "selftext": "secret", "url": "https://secret.example", "created_utc": 1}
    records = [record_of(comment("c1", body="secret") | mark, CommentLine), record_of(post | mark, SubmissionLine)]
    assert all(record.is_gone for record in records) and "secret" not in repr(records)
