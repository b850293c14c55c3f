"""The same lines as a file of each format, to time them. It needs the dev extra."""

import csv
import html
import json
import re
import zipfile
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import docx
import pptx
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

COLUMN = "text"

_LINES_PER_SLIDE = 5
_MARKDOWN_SIGNS = re.compile(r"[!#*+.<>\[\]_`\\-]")


def _text(path: Path, lines: Sequence[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def _jsonl(path: Path, lines: Sequence[str]) -> None:
    _text(path, [json.dumps({COLUMN: line}, ensure_ascii=False) for line in lines])


def _json(path: Path, lines: Sequence[str]) -> None:
    _text(path, [json.dumps([{COLUMN: line} for line in lines], ensure_ascii=False, indent=2)])


def _csv(path: Path, lines: Sequence[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", COLUMN), *enumerate(lines)])


def _parquet(path: Path, lines: Sequence[str]) -> None:
    pq.write_table(pa.table({COLUMN: lines}), path)


def _srt(path: Path, lines: Sequence[str]) -> None:
    def clock(seconds: int) -> str:
        return f"{datetime.min + timedelta(seconds=seconds):%H:%M:%S},000"

    # The gaps are long enough that no sentence runs on to the next cue.
    times = (f"{clock(start)} --> {clock(start + 2)}" for start in count(0, 8))
    cues = enumerate(zip(times, lines, strict=False), 1)
    _text(path, [f"{number}\n{time}\n{line}\n" for number, (time, line) in cues])


def _markdown(path: Path, lines: Sequence[str]) -> None:
    _text(path, [_MARKDOWN_SIGNS.sub(r"\\\g<0>", line) + "\n" for line in lines])


def _page(lines: Sequence[str]) -> str:
    body = "".join(f"<p>{html.escape(line, quote=False)}</p>\n" for line in lines)
    return f'<html xmlns="http://www.w3.org/1999/xhtml"><body>\n{body}</body></html>'


def _html(path: Path, lines: Sequence[str]) -> None:
    _text(path, [_page(lines)])


def _po(path: Path, lines: Sequence[str]) -> None:
    quoted = (json.dumps(line, ensure_ascii=False) for line in dict.fromkeys(lines))
    _text(path, [f'msgid {line}\nmsgstr ""\n' for line in quoted])


def _epub(path: Path, lines: Sequence[str]) -> None:
    rootfile = '<rootfile full-path="book.opf" media-type="application/oebps-package+xml"/>'
    package = (
        '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/><manifest>'
        '<item id="text" href="text.xhtml" media-type="application/xhtml+xml"/></manifest>'
        '<spine><itemref idref="text"/></spine></package>'
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("mimetype", "application/epub+zip", zipfile.ZIP_STORED)
        container = f"<container><rootfiles>{rootfile}</rootfiles></container>"
        book.writestr("META-INF/container.xml", container)
        book.writestr("book.opf", package)
        book.writestr("text.xhtml", _page(lines))


def _docx(path: Path, lines: Sequence[str]) -> None:
    document = docx.Document()
    end = document.add_paragraph()  # to insert before it is much faster than to append
    for line in lines:
        end.insert_paragraph_before(line)
    document.save(str(path))


def _pptx(path: Path, lines: Sequence[str]) -> None:
    deck = pptx.Presentation()
    for start in range(0, len(lines), _LINES_PER_SLIDE):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.placeholders[1].text = "\n".join(lines[start : start + _LINES_PER_SLIDE])
    deck.save(str(path))


def _xlsx(path: Path, lines: Sequence[str]) -> None:
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for row, line in enumerate(lines):
            sheet.write_string(row, 0, line)


# By extension.
WRITERS: dict[str, Callable[[Path, Sequence[str]], None]] = {
    "txt": _text,
    "jsonl": _jsonl,
    "json": _json,
    "csv": _csv,
    "parquet": _parquet,
    "srt": _srt,
    "md": _markdown,
    "html": _html,
    "po": _po,
    "epub": _epub,
    "docx": _docx,
    "pptx": _pptx,
    "xlsx": _xlsx,
}
WITH_COLUMN = ("jsonl", "json", "csv", "parquet")
