"""Flat files: CSV, JSON lines or Parquet, by their name. The one reader and writer of such files."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.storage.output_folder import Copy, OutputFolder

FORMATS = {"csv": "csv", "tsv": "tsv", "jsonl": "jsonl", "ndjson": "jsonl", "parquet": "parquet"}  # by ending
# The start of a text that a spreadsheet would run. A negative number is harmless, and must stay a number.
FORMULA = re.compile(r"(?!-\d+([.,]\d+)?\Z)\s*[=+@-]")


class Row(NamedTuple):
    """One row of a flat file."""

    place: str  # the file and the row's number, for messages
    cells: dict[str, Any]  # by the file's own column titles, in their order
    titles: Mapping[str, list[str]]  # the titles that each column name stands for

    def text(self, column: str) -> str:
        """A cell as text, without the spaces around it. It is empty where the cell or its column is missing."""
        titles = [title for title in self.titles.get(column, []) if title in self.cells]
        if len(titles) > 1:
            raise UserError(f"{self.place}: both {titles[0]!r} and {titles[1]!r} are the column {column}. Rename one.")
        value = self.cells[titles[0]] if titles else None
        if value is None or value != value:  # NaN, which pandas writes for a missing value
            return ""
        if isinstance(value, float) and value.is_integer():  # pandas makes floats of whole numbers with gaps
            return str(int(value))
        return str(value).strip()


def format_of(uri: str) -> str:
    """The format that a file's name asks for."""
    if found := FORMATS.get(uri.rpartition(".")[2].lower()):
        return found
    raise UserError(
        f"{uri} must be named .csv, .tsv, .jsonl or .parquet, and be such a file. Save a spreadsheet as CSV UTF-8."
    )


def column_name(title: str) -> str:
    """The name that a title stands for: `mod_comment_id` for "Mod Comment ID"."""
    return "_".join(re.findall(r"[^\W_]+", title.lower()))


def titles_by_name(titles: Iterable[str], name_of: Callable[[str], str] = column_name) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for title in dict.fromkeys(titles):
        found.setdefault(name_of(title), []).append(title)
    return found


def read_rows(uri: str, needed: Sequence[str] = ()) -> list[Row]:
    """The rows of a file that has the `needed` columns, in any letter case. Empty rows are left out."""
    form = format_of(uri)
    system, path = files.locate(uri)
    if not system.isfile(path):
        raise UserError(f"{uri} does not exist, or is a folder. Check the path.")
    if form in ("csv", "tsv"):
        return csv_rows(uri, files.read_text(uri), needed)
    records = dict(json_records(uri) if form == "jsonl" else parquet_records(uri))
    titles = titles_by_name(title for cells in records.values() for title in cells)
    if missing := [name for name in needed if name not in titles]:
        raise UserError(f"{uri} lacks the column {missing[0]}. It needs {', '.join(needed)}.")
    return [
        Row(place, cells, titles)
        for place, cells in records.items()
        if any(value not in (None, "") for value in cells.values())
    ]


def json_records(uri: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, line in enumerate(io.StringIO(files.read_text(uri), newline=None), 1):
        if line.strip():
            try:
                yield f"{uri}, line {number}", msgspec.json.decode(line, type=dict)
            except msgspec.DecodeError as error:
                raise UserError(f"{uri}, line {number}: {error}. Each line must be one JSON object.") from None


def parquet_records(uri: str) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        table = pq.ParquetFile(io.BytesIO(files.read_bytes(uri))).read()
    except pa.ArrowException as error:
        raise UserError(f"{uri} cannot be read as Parquet: {error} Write it again.") from None
    for number, cells in enumerate(table.to_pylist(), 1):
        yield f"{uri}, row {number}", cells


def find_header(uri: str, text: str, needed: Sequence[str], name_of: Callable[[str], str]) -> tuple[int, str]:
    """The number of the first row that has the `needed` titles, and the delimiter that it is written with."""
    found = []
    for delimiter in ",;\t":
        try:
            for number, line in enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 1):
                if any(line) and set(needed) <= set(map(name_of, line)):
                    found.append((number, -len(line), delimiter))
                    break
        except csv.Error:
            continue
    if not found:
        raise UserError(
            f"{uri} has no header with the columns {', '.join(needed)}. Name them so, and save it as CSV UTF-8."
        )
    number, _, delimiter = min(found)
    return number, delimiter


def csv_rows(uri: str, text: str, needed: Sequence[str], name_of: Callable[[str], str] = column_name) -> list[Row]:
    """The rows below the header, numbered as a spreadsheet numbers them. `name_of` gives a title's column name."""
    header_number, delimiter = find_header(uri, text, needed, name_of)
    lines: list[list[str]] = []
    try:
        for line in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True):
            lines.append(list(map(unescape_formula, line)))
    except csv.Error as error:
        raise UserError(
            f"{uri}, row {len(lines) + 1}: {error}. Put quotes around a cell that holds quotes, and double those."
        ) from None
    header = lines[header_number - 1]
    filled = {
        number: line
        for number, line in enumerate(lines[header_number:], header_number + 1)
        if "".join(line).strip() and line != header
    }
    # Spreadsheets save empty columns too. One that has values and no title is named by its position.
    used = {position for line in filled.values() for position, cell in enumerate(line) if cell.strip()}
    columns = {
        position: title if title.strip() else f"column {position + 1}"
        for position, title in enumerate(header)
        if title.strip() or position in used
    }
    if repeated := [title for title, count in Counter(columns.values()).items() if count > 1]:
        raise UserError(f"{uri} has two columns named {repeated[0]!r}. Rename one.")
    titles, rows = titles_by_name(columns.values(), name_of), []
    for number, line in filled.items():
        if "".join(line[len(header) :]).strip():
            raise UserError(
                f"{uri}, row {number} has more cells than the header. "
                f"Put quotes around a cell that holds {delimiter!r}, or give the last column a title."
            )
        cells = {title: line[position] if position < len(line) else "" for position, title in columns.items()}
        rows.append(Row(f"{uri}, row {number}", cells, titles))
    return rows


def escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def write_csv(file: IO[str], rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    """Write rows of cells as CSV, in which text stays text."""
    file.write("\ufeff")  # without the byte order mark, Excel misreads anything but ASCII
    csv.writer(file, delimiter=delimiter).writerows(map(escape_formula, row) for row in rows)


def csv_bytes(rows: Iterable[Sequence[object]], delimiter: str = ",") -> bytes:
    write_csv(text := io.StringIO(), rows, delimiter)
    return text.getvalue().encode()


def csv_cell(value: object) -> object:
    return msgspec.json.encode(value, enc_hook=str).decode() if isinstance(value, list | dict) else value


def encode_rows(uri: str, rows: Sequence[Mapping[str, Any]]) -> bytes:
    """The content of a file of this name that holds these rows."""
    form = format_of(uri)
    if form == "jsonl":
        return msgspec.json.Encoder(enc_hook=str).encode_lines(rows)
    titles = list(dict.fromkeys(title for row in rows for title in row))
    if form != "parquet":
        lines = ([csv_cell(row.get(title)) for title in titles] for row in rows)
        return csv_bytes([titles, *lines], "\t" if form == "tsv" else ",")
    try:
        table = pa.table({title: [row.get(title) for row in rows] for title in titles})
        pq.write_table(table, stream := io.BytesIO(), compression="zstd")
    except (pa.ArrowException, OverflowError) as error:
        raise UserError(f"{uri}: a Parquet column holds one type ({error}). Write .csv or .jsonl instead.") from None
    return stream.getvalue()


def writable_folder(uri: str, command: str) -> tuple[OutputFolder, str]:
    """The folder and the name of a file to write. Refuse one that `command` did not write, or that has changed."""
    format_of(uri)
    parent, _, name = files.absolute(uri).rpartition("/")
    folder = OutputFolder(parent or "/", command)
    folder.check_folders([name])
    if folder.exists(name) and name not in folder.own:
        raise folder.refusal(name)
    return folder, name


def write_rows(uri: str, rows: Sequence[Mapping[str, Any]], command: str = "export") -> None:
    """Write rows to a file. It replaces only a file that the same command wrote."""
    folder, name = writable_folder(uri, command)
    folder.write({name: encode_rows(uri, rows)}, keep=list(folder.own), version=folder.listing.version)


def stream_csv(uri: str, rows: Iterable[Sequence[object]], command: str) -> None:
    """As `write_rows`, for a CSV file whose rows need not fit in memory. The first row is its header."""
    folder, name = writable_folder(uri, command)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", prefix="plurule-") as file:
        write_csv(file, rows)
        file.flush()
        folder.write({name: Copy.of(file.name)}, keep=list(folder.own), version=folder.listing.version)
