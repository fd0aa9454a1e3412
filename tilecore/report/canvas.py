"""What every picture shares: its style, and becoming SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from tilecore.report.text import cell_text

WIDTH = 9.0  # inches
PIPE_COLOURS = {
    "MTE2": "#4477aa",
    "MTE1": "#66ccee",
    "M": "#aa3377",
    "FIX": "#ccbb44",
    "V": "#228833",
    "MTE3": "#ee6677",
    "S": "#999999",
}
_LONGEST_LABEL = 28
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the reader's fonts draw the text, in any script
    "svg.hashsalt": "tilecore",  # the same bytes on every run
    "text.parse_math": False,  # a `$` in a user's name is a `$`
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def svg_of(figure: Figure) -> str:
    text = io.StringIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(text, format="svg", dpi=110, metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]


def label(name: str) -> str:
    text = cell_text(name)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."
