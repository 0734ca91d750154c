import random

import pandas as pd
import pytest

from plurule_spark.errors import UserError
from plurule_spark.storage.flat_files import read_rows, write_rows

NEEDED = ["subreddit", "body"]


@pytest.mark.parametrize(
    "text",
    [
        'subreddit,body\ngarden,"één, ""two""; three"\n',
        '\ufeffSubreddit;BODY\r\ngarden;"één, ""two""; three"\r\n;\r\n',
        'My comments, May\n\n Subreddit \tBody\t\t\n\ngarden\t"één, ""two""; three"\t\t\n',
        'sep=;\rbody;subreddit\r"één, ""two""; three";garden\rbody;subreddit',
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "in.CSV").write_bytes(text.encode())
    (row,) = read_rows(f"{tmp_path}/in.CSV", NEEDED)
    assert [row.text("subreddit"), row.text("body"), row.text("title")] == ["garden", 'één, "two"; three', ""]
    assert len(row.cells) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "subreddit,body\na,één".encode("cp1252"), "not UTF-8"),
        ("in.csv", "subreddit,body\na,b".encode("utf-16"), "not UTF-8"),
        ("in.csv", b"subreddit,text\na,b", "no header with the columns subreddit, body"),
        ("in.csv", b"subreddit,body\n\na,b, and c", "row 3 has more cells"),
        ("in.csv", b'subreddit,body\na,"open\na,b\n', "row 2: .*quotes"),
        ("in.csv", b"subreddit,body,body\na,b,c", "two columns named 'body'"),
        ("in.csv", b"subreddit,body,Body\na,b,c", "row 2: both 'body' and 'Body'"),
        ("in.jsonl", b'{"subreddit": "a", "body": "b"}\n\n[1]', "line 3"),
        ("in.jsonl", b'{"subreddit": "a"}', "lacks the column body"),
        ("in.parquet", b"subreddit,body", "cannot be read as Parquet"),
        ("in.xlsx", b"PK", "Save a spreadsheet as CSV UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        [row.text("body") for row in read_rows(f"{tmp_path}/{name}", NEEDED)]


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "parquet"])
def test_any_text_is_read_as_it_was_written(tmp_path, ending):
    draw = random.Random(0)
    rows = [
        {"subreddit": "a", "body": "".join(draw.choices('=+-@,;\t"\r\n\u2028 1é', k=draw.randrange(6)))}
        for _ in range(300)
    ]
    write_rows(f"{tmp_path}/out.{ending}", rows)
    assert [row.cells for row in read_rows(f"{tmp_path}/out.{ending}", NEEDED)] == rows


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_rows(f"{tmp_path}/out.csv", [{"body": text} for text in ("=1+1", " @a", "+1", "-1+2", "-12", -0.5)])
    assert (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()[1:] == [
        *("'=1+1", "' @a", "'+1", "'-1+2", "-12", "-0.5")
    ]


def test_gaps_in_a_pandas_column_of_whole_numbers(tmp_path):
    pd.DataFrame({"id": ["a", "b"], "Label": [1, None]}).to_parquet(tmp_path / "in.parquet")
    assert [row.text("label") for row in read_rows(f"{tmp_path}/in.parquet")] == ["1", ""]


def test_only_a_file_of_our_own_is_replaced(tmp_path):
    for name, value in [("a.csv", 1), ("b.csv", 2), ("a.csv", 3)]:
        write_rows(f"{tmp_path}/{name}", [{"n": value}])
    assert [read_rows(f"{tmp_path}/{name}")[0].text("n") for name in ("a.csv", "b.csv")] == ["3", "2"]
    (tmp_path / "a.csv").write_text("edited")
    with pytest.raises(UserError, match="has been changed since"):
        write_rows(f"{tmp_path}/a.csv", [{"n": 4}])
    assert (tmp_path / "a.csv").read_text() == "edited"
