"""`annotate`: the audit of labels by people. Sheets go out as CSV, and come back however they were saved."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple
from urllib.parse import quote

from plurule_spark import files
from plurule_spark.dataset.anonymous import anonymiser, community_name
from plurule_spark.dataset.display import text_table
from plurule_spark.errors import UserError
from plurule_spark.release.folder import check_text_may_go
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import Instance
from plurule_spark.storage.flat_files import Row, csv_bytes, csv_rows
from plurule_spark.storage.output_folder import OutputFolder
from plurule_spark.storage.workspace import Workspace

ADJUDICATOR = "adjudicator"
HEADER = ["id", "sheet", "subreddit", "moderator's reply", "rules", "answer (rule number, or 0 for none)"]
CELL_CHARACTERS = 30_000  # Excel splits a longer cell over rows
# What file managers, browsers and people add to the name of a copy.
COPY_MARKS = re.compile(
    r"^(?:copy|backup) of |"
    r"(?: ?\((?:\d+|[^()]*copy[^()]*)\)| - [ck][oó]p\w+|[ ._-]+(?:copy(?: ?\d+)?|backup|bak|old|final|v\d+))+$"
)


class Sheet(NamedTuple):
    uri: str
    annotator: str
    has_sheet_column: bool  # without it, only the file's name tells whose it is
    answers: dict[str, int | None]


def sheet_mark(annotator: str) -> str:
    """The value of an annotator's sheet column. It is ASCII and no number, so a spreadsheet saves it unchanged."""
    return quote(f"{annotator}.csv".lower(), safe=" ").lower()


def sheet_bytes(instances: Sequence[Instance], annotator: str) -> bytes:
    """One annotator's sheet as CSV. Each row names its sheet, so that a copy is known under any file name."""
    rows = []
    for instance in instances:
        assert instance.mod_comment
        hide = anonymiser(instance)
        rules = "\n".join(
            f"{rule.rule_index}. {rule.short_name_clean}: {rule.description_clean}" for rule in instance.rules
        )
        texts = (hide(text)[:CELL_CHARACTERS] for text in (instance.mod_comment.body, rules))
        # With its prefix, no spreadsheet takes an id such as 12e45 for a number.
        rows.append([f"t1_{instance.mod_comment_id}", sheet_mark(annotator), community_name(instance), *texts, ""])
    return csv_bytes([HEADER, *rows])


def write_sheets(workspace: Workspace, out: str, annotators: Sequence[str], count: int, seed: int) -> str:
    """Draw English instances, and write the same ones to a sheet for each annotator."""
    workspace.require("instances")
    names = {name.lower() for name in annotators}
    if (
        count < 1
        or len(names) < len(annotators)
        or any(name.startswith(ADJUDICATOR) for name in names)
        or not all(re.fullmatch(r"\w[\w -]*", name) for name in names)
    ):
        raise UserError("Give a --count of 1 or more, and --annotators as distinct names of letters and digits.")
    if existing := [name for name in files.names_in(out) if name.lower().endswith(".csv")]:
        raise UserError(f"{out}/{existing[0]} exists, and may hold someone's answers. Give another --out.")
    english = [row for row in workspace.rows("instances", Instance, language="en") if row.split and row.mod_comment]
    if not (drawn := sorted(english, key=lambda row: digest([seed, "annotate", row.mod_comment_id]))[:count]):
        raise UserError("No English instance has its moderator's reply. Run plurule hydrate first.")
    check_text_may_go(out)
    OutputFolder(out, "annotate").write({f"{name}.csv": sheet_bytes(drawn, name) for name in annotators})
    return f"Wrote sheets of {len(drawn)} instances to {out}. Fill in the last column; save as CSV."


def first_word(title: str) -> str:
    return next(iter(re.findall("[a-z]+", title.lower())), "")


def sheet_rows(file: files.File) -> list[Row]:
    """A sheet's rows. A column is named by the first word of its title.

    The columns that are read are ASCII, so it does not matter which 8-bit encoding the sheet was saved in.
    """
    return csv_rows(file.uri, files.read_bytes(file.uri).decode("utf-8-sig", "replace"), ["id", "answer"], first_word)


def annotator_of(file: files.File, marks: set[str]) -> str:
    """Whose sheet this is, by its sheet column, or by the file's name where there is none."""
    stem = file.name.rpartition(".")[0].lower()
    named = COPY_MARKS.sub("", stem) or stem
    if named.startswith(ADJUDICATOR):
        return sheet_mark(ADJUDICATOR)
    if len(marks) > 1:
        raise UserError(f"{file.uri} has rows of the sheets {' and '.join(sorted(marks)[:2])}. Give it one person's.")
    return min(marks) if marks else sheet_mark(named)


def read_sheet(file: files.File, instances: Mapping[str, Instance]) -> Sheet:
    answers: dict[str, int | None] = {}
    marks = set()
    for row in sheet_rows(file):
        cell, answer = row.text("id"), row.text("answer")
        if (not cell and not answer) or cell.lower() == "id":
            continue
        name, where = cell.lower().removeprefix("t1_"), row.place
        if name not in instances or name in answers:
            raise UserError(f"{where}: the id {cell[:40]!r} is repeated, or is no instance of this workspace.")
        rules = len(instances[name].rules)
        chosen = re.fullmatch(r"(?:rule )?(\d{1,3})(?:[.,]0*)?", "0" if answer.lower() == "none" else answer, re.I)
        if answer and (not chosen or int(chosen[1]) > rules):
            raise UserError(f"{where}: the answer {answer[:40]!r} must be one rule's number from 1 to {rules}, or 0.")
        answers[name] = int(chosen[1]) if chosen else None
        if mark := row.text("sheet"):
            marks.add(mark.lower())
    return Sheet(file.uri, annotator_of(file, marks), bool(marks), answers)


def without_copies(sheets: Sequence[Sheet]) -> tuple[dict[str, Sheet], list[str]]:
    """Each annotator's fullest sheet, and remarks on the rest. A copy may lack answers, but may not differ in one."""
    by_annotator = defaultdict(list)
    for sheet in sorted(sheets, key=lambda sheet: (-len(answered(sheet)), len(sheet.uri))):
        by_annotator[sheet.annotator].append(sheet)
    remarks = []
    for fullest, *copies in by_annotator.values():
        for copy in copies:
            if differing := answered(copy) - answered(fullest):
                cure = "name in its sheet column" if copy.has_sheet_column else "file name, such as the person's"
                raise UserError(
                    f"{fullest.uri} and {copy.uri} are copies of one sheet, and differ on t1_{min(differing)[0]}. "
                    f"Move the wrong one away. If two people filled them in, give each its own {cure}."
                )
            remarks.append(f"{copy.uri} is a copy of {fullest.uri}, and is not counted.")
    originals = {annotator: own[0] for annotator, own in by_annotator.items()}
    for first, second in combinations(originals.values(), 2):
        if not (first.has_sheet_column and second.has_sheet_column) and first.answers == second.answers:
            remarks.append(
                f"{first.uri} and {second.uri} have the same answers. With no sheet column to tell a renamed copy by, "
                "they count as two people's."
            )
    return originals, remarks


def answered(sheet: Sheet) -> set[tuple[str, int]]:
    return {(name, answer) for name, answer in sheet.answers.items() if answer is not None}


def fleiss_kappa(votes: Sequence[Counter[int | None]]) -> float | None:
    """Agreement beyond chance, from each instance's votes. None with one rater, or with one answer throughout."""
    raters, totals = votes[0].total(), sum(votes, Counter[int | None]())
    chance = sum((count / totals.total()) ** 2 for count in totals.values())
    if raters < 2 or chance == 1:
        return None
    agreeing = sum(count * (count - 1) for vote in votes for count in vote.values())
    return (agreeing / (len(votes) * raters * (raters - 1)) - chance) / (1 - chance)


def score_sheets(workspace: Workspace, places: Sequence[str]) -> str:
    """The annotators' agreement and the pipeline's accuracy. Disputed instances go to an adjudicator's sheet first."""
    workspace.require("instances")
    instances = {row.mod_comment_id: row for row in workspace.rows("instances", Instance, language="en")}
    # Excel keeps a ~$ file beside an open sheet.
    found = [file for file in files.list_files(places) if re.fullmatch(r"[^~].*\.(csv|tsv|xlsx?|ods)", file.name, re.I)]
    saved_as_csv = {file.uri[:-4] for file in found if file.name.lower().endswith(".csv")}
    found = [
        file for file in found if file.name.lower().endswith(".csv") or file.uri.rpartition(".")[0] not in saved_as_csv
    ]
    originals, remarks = without_copies([read_sheet(file, instances) for file in found])
    ruling = originals.pop(sheet_mark(ADJUDICATOR), None)
    rulings = ruling.answers if ruling else {}
    sheets = {sheet.uri: sheet.answers for sheet in originals.values()}
    if not (ids := sorted({name for answers in sheets.values() for name in answers})):
        raise UserError(f"No annotator's sheet in {', '.join(places)}. plurule annotate sheets writes them.")
    for uri, answers in sheets.items():
        if blank := [name for name in ids if answers.get(name) is None]:
            raise UserError(f"{uri} has no answer for {len(blank)} instance(s), such as t1_{blank[0]}. Fill them in.")
    votes = {name: Counter(answers[name] for answers in sheets.values()) for name in ids}
    verdicts: dict[str, list[bool]] = {"full agreement": [], "majority": [], "adjudicated": []}
    disputed = []
    for name, vote in votes.items():
        ((answer, count),) = vote.most_common(1)
        if count == len(sheets):
            case = "full agreement"
        elif 2 * count > len(sheets):
            case = "majority"
        else:
            case, answer = "adjudicated", rulings.get(name)
        if answer is None:
            disputed.append(instances[name])
        verdicts[case].append(answer == instances[name].rule_index)
    kappa = fleiss_kappa(list(votes.values()))
    agreement = (
        f"{len(sheets)} annotator(s) agree fully on {len(verdicts['full agreement'])} of {len(ids)} instances; "
        f"Fleiss' kappa over rule numbers is {'undefined' if kappa is None else f'{kappa:.3f}'}."
    )
    if disputed:
        folder = OutputFolder(min(sheets, key=len).rpartition("/")[0], "annotate")
        place = ruling.uri if ruling else f"{folder.uri}/{ADJUDICATOR}.csv"
        if not ruling and not folder.exists(f"{ADJUDICATOR}.csv"):
            folder.write({f"{ADJUDICATOR}.csv": sheet_bytes(disputed, ADJUDICATOR)}, keep=list(folder.own))
        raise UserError(
            f"{agreement} {len(disputed)} have no majority and no ruling, such as t1_{disputed[0].mod_comment_id}. "
            f"Have one person fill in {place}, and score again with it."
        )
    verdicts = {"overall": [right for own in verdicts.values() for right in own], **verdicts}
    rows = []
    for case, own in verdicts.items():
        share = f"({sum(own) / len(own):.1%})" if own else ""
        rows.append([case, f"{sum(own)} of {len(own)}", share])
    return "\n".join([*remarks, agreement, "The pipeline's accuracy:", textwrap.indent(text_table([], rows), "  ")])
