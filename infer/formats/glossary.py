"""A glossary's file: CSV or TSV, with a term and its translation in each row."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import Lines, open_input
from sampan.infer.glossary import Glossary, normalised

log = logging.getLogger(__name__)

MAX_LINES = 1_000_000

_Row = tuple[int, list[str]]  # with the number of its first line

_MOST_TITLE_LINES = 20
_REMARK = re.compile(r"# |```|\|[-:| ]+\s*$|sep=.\s*$")  # the last is for Excel
_FALSE_DELIMITER = re.compile("[-=]>|[=→，；：]|: | [-–—] ")
_LANGUAGE_NAMES = {
    "en": "eng|english|englisch|英[文语語]",
    "zh": "chinese|中[文语語]",
    "ja": "japanese|日[文语語]|日本語",
    "ko": "korean",
    "de": "german|deutsch",
    "fr": "french|français",
    "es": "spanish",
    **{code: code for code in ("pt", "it", "nl", "pl", "ro", "ru", "ar")},
}
_HEADINGS = [
    re.compile(rf"(?ix)\s*({names})([ _](term|text|language|lang))?s?\s*(\(.*\))?\s*")
    for names in (
        "term|source|src|original|word|phrase|begriff|quelle|terme|原文|术语|術語|用語|源语言",
        "translation|target|tgt|translated|übersetzung|ziel|traduction|译文|譯文|翻译|翻譯|訳語|訳文|翻訳|目标语言",
        "|".join(
            f"(?P<{code}>{code}([-_][a-z]{{2,4}})?|{names})"
            for code, names in _LANGUAGE_NAMES.items()
        ),
    )
]


def read_glossary(path: Path) -> Glossary:
    """Read a glossary. A header is optional, but is needed above any further columns."""
    texts = _read_lines(path)
    delimiter = max("\t;,|", key=lambda delimiter: _count_pairs(texts, delimiter))
    rows = [row for row in _rows(path, texts, delimiter) if "".join(row[1]).strip()]
    columns, width, start, glossary = (0, 1), 2, 0, Glossary({})
    for index, (_, cells) in enumerate(rows[:_MOST_TITLE_LINES]):
        if found := _header_columns(path, cells):
            columns, width, start = found, max(len(cells), 2), index + 1
            glossary.languages = [_language(_cell(cells, place)) for place in columns]
        if sum(map(bool, cells)) > 1:
            break
    rows = rows[start:]
    _check_delimiter(path, rows)

    for number, cells in rows:
        if "".join(cells[width:]).strip():
            raise SampanError(
                f"{path}, line {number}: more than {width} cells. Put quotation marks around one "
                f"that has a {delimiter!r}, or add a header such as term,translation,note."
            )
        term, translation = _cell(cells, columns[0]), _cell(cells, columns[1])
        if (term or translation) and (problem := glossary.add(term, translation)):
            terms = [normalised(_cell(row, columns[0])) for _, row in rows]
            first, _ = rows[terms.index(normalised(term))]
            place = f"line {number}" if first == number else f"lines {first} and {number}"
            raise SampanError(f"{path}, {place}: {problem}")
    if not glossary:
        raise SampanError(f"{path} has no terms. Give a term and its translation on each line.")
    log.info(f"Terms read from {path}: {len(glossary):,}, beginning at line {rows[0][0]}.")
    return glossary


def _read_lines(path: Path) -> list[str]:
    with open_input(path) as file:
        lines = Lines(file, str(path), strict=False)
        texts = [line.raw for line in islice(lines, MAX_LINES + 1)]
    if len(texts) > MAX_LINES:
        raise SampanError(f"{path} has more than {MAX_LINES:,} lines, the most for a glossary.")
    for number, text in enumerate(texts, 1):
        if not text.isascii() and lines.encoding_problem(text):
            raise lines.error(number, "not valid UTF-8. Save the glossary as UTF-8.")
    return ["\n" if _REMARK.match(text) else text for text in texts]


def _count_pairs(texts: Sequence[str], delimiter: str) -> int:
    """How many of the first lines it splits."""
    return sum(delimiter in re.sub('"[^"]*"', "", text) for text in texts[:1000])


def _rows(path: Path, texts: Sequence[str], delimiter: str) -> Iterator[_Row]:
    reader, number = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise SampanError(
            f"{path}, line {number}: cannot be read as CSV ({error}). Check its quotation marks."
        ) from error


def _check_delimiter(path: Path, rows: Sequence[_Row]) -> None:
    """Refuse rows such as "ferry = Fähre", which would be terms to keep, and never match."""
    found = [len(cells) == 1 and _FALSE_DELIMITER.search(cells[0]) for _, cells in rows]
    if found and found[0] and all(found):
        raise SampanError(
            f"{path}, line {rows[0][0]}: {found[0][0]!r} does not divide cells. Put a tab or a "
            "comma after each term."
        )


def _header_columns(path: Path, cells: Sequence[str]) -> tuple[int, int] | None:
    """The places of the term and of its translation, if the row is a header."""
    terms, translations, languages = (
        [place for place, cell in enumerate(cells) if heading.fullmatch(cell)]
        for heading in _HEADINGS
    )
    if terms == [0] and not any(cells[1:]):
        return 0, 1
    if not (terms or languages):
        return None  # target,Ziel is an entry
    places = [*terms[:1], *([] if terms and translations else languages), *translations[:1]]
    if len(places) > 2 or len(translations) > 1:
        raise SampanError(f"{path} has several languages. Keep two columns: term and translation.")
    if len(places) < 2 or (
        (language := _language(cells[places[0]])) and language == _language(cells[places[1]])
    ):
        return None  # English,Englisch is an entry
    return places[0], places[1]


def _language(heading: str) -> str | None:
    match = _HEADINGS[2].fullmatch(heading)
    return next((code for code in _LANGUAGE_NAMES if match[code]), None) if match else None


def _cell(cells: Sequence[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""
