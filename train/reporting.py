"""What every report is made of: Markdown tables, and pictures in fonts that have their text."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from tabulate import tabulate

from sampan.infer.errors import SampanError
from sampan.infer.storage import replacing

FORMATS = ("png", "svg", "pdf")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with two dollar signs is text
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def markdown(rows: Sequence[Mapping[str, str]]) -> str:
    """A Markdown table of rows, whose keys are the headings."""
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True) if rows else ""


@contextmanager
def picture(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure to draw on, of a size in inches, which is saved when the block ends."""
    if (kind := path.suffix[1:].lower()) not in FORMATS:
        raise SampanError(f"Cannot draw {path}: its name must end in .{', .'.join(FORMATS)}.")
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, height), dpi=130, layout="constrained")
        yield figure
        labels = figure.findobj(Text)
        families = _families_for("".join(label.get_text() for label in labels), path)
        for label in labels:
            label.set_fontfamily(families)
        figure.savefig(content := io.BytesIO(), format=kind, bbox_inches="tight")
    with replacing(path) as file:
        file.write(content.getvalue())


def _families_for(text: str, path: Path) -> list[str]:
    """The usual font, then installed ones for the characters that it lacks."""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = {c for c in text if not c.isspace() and not usual.get_char_index(ord(c))}
    families = [usual.family_name]
    # Asked afresh, since matplotlib's own list never learns of a newly installed font.
    files = font_manager.findSystemFonts() if missing else []
    for file in sorted(files, key=lambda file: ("Regular" not in file, "Sans" not in file, file)):
        with suppress(OSError, RuntimeError):  # a file that FreeType cannot draw from
            font = FT2Font(file)
            found = {c for c in missing if font.get_char_index(ord(c))}
            if found and "lastresort" not in font.family_name.lower().replace(" ", ""):
                font_manager.fontManager.addfont(file)
                families.append(font.family_name)
                missing -= found
    if missing:
        raise SampanError(
            f"Cannot draw {path}: no installed font has {' '.join(sorted(missing)[:5])}. Install "
            "one that does, such as Noto Sans CJK (on Debian, apt install fonts-noto-cjk)."
        )
    return families
