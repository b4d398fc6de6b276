"""What all figures share: their style, and how they become files."""

import io
import textwrap
import warnings
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sameval_models.errors import printable

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A run's name may hold dollar signs.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "pdf.compression": 3,
}
_SAVING: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},  # Twice as fast as the default, and 8% larger.
}


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: Figure


@rc_context(STYLE)
def render(figure: Figure, kind: str) -> bytes:
    """The figure as `png`, or as `pdf`, which holds every pixel of its pictures."""
    encoded = io.BytesIO()
    for picture in figure.findobj(AxesImage):
        picture.set_interpolation("none" if kind == "pdf" else "antialiased")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(encoded, format=kind, dpi=170, **_SAVING[kind])
    return encoded.getvalue()


def wrapped(text: str, width: int, lines: int = 2) -> str:
    return "\n".join(textwrap.wrap(printable(text), width, max_lines=lines, placeholder="..."))
