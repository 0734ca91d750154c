"""The charts' colours and sizes, and the wrapping of their text. Lengths are in points."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import matplotlib
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY, BLACK = COLOURS = (
    "#0072B2 #D55E00 #009E73 #E69F00 #CC79A7 #56B4E9 #000000".split()
)
GREY = "#BBBBBB"
SHAPES = "os^DvPX"
PANEL_WIDTH = 264  # 352 pixels, which a phone shows at nearly full size
FONT_SIZE, LINE_HEIGHT = 8.5, 10.5


@contextmanager
def styled(name: str = "") -> Iterator[None]:
    """A context in which the chart of this name gets the report's style."""
    style = {
        "font.family": "sans-serif",
        "font.sans-serif": ["DejaVu Sans"],
        "font.size": FONT_SIZE,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "text.parse_math": False,  # a cluster's name may hold a dollar sign
        "text.usetex": False,
        "pdf.fonttype": 42,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "savefig.bbox": "standard",
        "svg.fonttype": "none",  # the browser sets the text, so it shows every script
        "svg.image_inline": True,
        "svg.hashsalt": name,  # ids that differ between charts, and not between reports
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def printable(text: str) -> str:
    """The text on one line, without the control characters that XML forbids."""
    return "".join(character for character in " ".join(text.split()) if character.isprintable())


@lru_cache(maxsize=4096)
def text_width(line: str) -> float:
    with styled():
        return float(text_to_path.get_text_width_height_descent(line, FontProperties(), False)[0])


def wrapped(text: str, width: float, max_lines: int | None = None) -> list[str]:
    """The text in lines that fit the width. It ends in an ellipsis if it needs more than `max_lines`."""
    characters = int(width / (FONT_SIZE / 2))
    while True:
        lines = textwrap.wrap(printable(text), characters, max_lines=max_lines, placeholder="…") or [""]
        if max(map(text_width, lines)) <= width or characters <= 4:
            return lines
        characters = min(characters, max(map(len, lines))) - 1
