"""A table as LaTeX for a two-column paper. It is never shrunk: text wraps, and a large table is set in parts."""

import math
from collections.abc import Iterator, Sequence

from plurule_spark.report.cells import Score, Table, cell_text, is_bold

ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)
# Widths are in digits of \footnotesize, for an 11-point paper whose text is 16 cm wide.
PAGE_WIDTH, COLUMN_WIDTH, PADDING = 97, 46, 2
TEXT_WIDTH = 18  # the least that a column of sentences gets
LONGEST_WORD = 22  # a longer one may break anywhere
CELL_CHARACTERS = 400
PAGE_LINES, MOST_PAGES = 38, 6


def width_of(text: str) -> float:
    def of_letter(letter: str) -> float:
        if letter in " .,[]()":
            return 0.7
        if letter in "MW" or letter >= "\u2e80":
            return 2
        return 1.6 if letter.isupper() or letter in "mw+%&" else 1.05

    return sum(map(of_letter, text))


def words(cell: object) -> list[str]:
    """The parts of a cell that a line may break between."""
    if isinstance(cell, Score):
        return cell.parts
    text = cell_text(cell)
    return (text if len(text) <= CELL_CHARACTERS else f"{text[:CELL_CHARACTERS]} ...").split()


def escaped(cell: object) -> str:
    def word(text: str) -> str:
        if isinstance(cell, Score):
            return text.translate(ESCAPES).replace(" ", "~").replace("-", "$-$")
        if width_of(text) > LONGEST_WORD:
            return r"\allowbreak{}".join(letter.translate(ESCAPES) for letter in text)
        return text.translate(ESCAPES)

    text = " ".join(map(word, words(cell)))
    return f"\\textbf{{{text}}}" if is_bold(cell) else text


def width_range(table: Table, column: int) -> tuple[float, float]:
    """The least width that the column can be set in, and the width at which none of its cells wraps."""
    cells = [row[column] for row in table.rows]
    longest_word = max(width_of(word) for cell in [table.header[column], *cells] for word in ["0", *words(cell)])
    widest = max((width_of(" ".join(words(cell))) for cell in cells), default=0)
    least = min(longest_word, LONGEST_WORD)
    if any(isinstance(cell, str) for cell in cells):
        least = max(least, min(widest, TEXT_WIDTH))
    return least + PADDING, max(least, widest) + PADDING


def side_by_side(table: Table) -> Iterator[Table]:
    """The table in parts that fit the page's width. Each repeats the columns that name a row."""
    least = [width_range(table, column)[0] for column in range(len(table.header))]
    keys = list(range(table.keys))
    columns = keys
    for column in range(table.keys, len(least)):
        if columns != keys and sum(least[taken] for taken in [*columns, column]) > PAGE_WIDTH:
            yield table.with_columns(columns)
            columns = keys
        columns = [*columns, column]
    yield table.with_columns(columns)


def column_widths(table: Table) -> list[float]:
    """Each column's least width, and its share of the room that is left."""
    ranges = [width_range(table, column) for column in range(len(table.header))]
    room, wanted = PAGE_WIDTH - sum(least for least, _ in ranges), sum(most - least for least, most in ranges)
    share = 1 if wanted <= room else max(room, 0) / max(wanted, 1)
    return [least + share * (most - least) for least, most in ranges]


def line_count(cell: object, width: float) -> int:
    lines, used = 1, 0.0
    for size in map(width_of, words(cell)):
        if used and used + size > width + 0.01:
            lines, used = lines + 1, 0
        lines += max(math.ceil(size / (width + 0.01)) - 1, 0)
        used += size + width_of(" ")
    return lines


def pages(table: Table, widths: Sequence[float]) -> list[list[Sequence[object]]]:
    """The rows, in groups that each fit the page's height."""
    groups: list[list[Sequence[object]]] = [[]]
    used = 0
    for row in table.rows:
        lines = max(line_count(cell, width - PADDING) for cell, width in zip(row, widths, strict=True))
        if groups[-1] and used + lines > PAGE_LINES:
            groups.append([])
            used = 0
        groups[-1].append(row)
        used += lines
    return groups


def float_lines(table: Table, widths: Sequence[float], rows: Sequence[Sequence[object]], caption: str) -> list[str]:
    environment, full = ("table", COLUMN_WIDTH) if sum(widths) <= COLUMN_WIDTH else ("table*", PAGE_WIDTH)
    columns = []
    for column, width in enumerate(widths):
        side = r"\raggedright" if any(isinstance(row[column], str) for row in table.rows) else r"\raggedleft"
        share = math.floor(1000 * width / full) / 1000
        columns.append(rf">{{{side}\arraybackslash}}p{{\dimexpr {share}\linewidth-2\tabcolsep\relax}}")
    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in [table.header, *rows])
    return [
        rf"\begin{{{environment}}}[tp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{' '.join(caption.split()).translate(ESCAPES)}}}",
        *(r"\begin{tabular}{", *columns, "}"),
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        *(r"\end{tabular}", rf"\end{{{environment}}}"),
    ]


def latex(table: Table) -> str:
    lines = [r"% Needs \usepackage{array,booktabs}, and XeLaTeX or LuaLaTeX for letters that are not Latin"]
    caption = f"{table.title}. {table.note}"
    for part in side_by_side(table):
        widths = column_widths(part)
        groups = pages(part, widths)[:MOST_PAGES]
        shown = sum(map(len, groups))
        cut = f" Only the first {shown:,} of {len(table.rows):,} rows are set." if shown < len(table.rows) else ""
        for rows in groups:
            lines += float_lines(part, widths, rows, caption + cut)
            caption = f"{table.title}, continued."
    return "\n".join(lines) + "\n"
