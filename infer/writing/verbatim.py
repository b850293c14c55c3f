"""Code and maths in plain text, as their delimiters show them. They may span spaces and lines.

Time stays linear in a text's length, since every repeat is bounded, or is possessive and stops
where the next attempt of its own kind would begin.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import regex

from sampan.infer.writing.scripts import HAN_OR_KANA

_CODE_SYMBOL = re.compile(r"[\\^_={}$]")
_PRICE = re.compile(r"\d[\d.,]*+[^+*/<>-]*\s[^+*/<>-]*")  # a number and more, with no operator
_WORD = re.compile(r"[^\W\d_]{3}")
_DELIMITER = re.compile(r"[`$]|~~~|<[!A-Za-z]|\\[\[(b]")  # most texts have none
_compiled = cache(partial(regex.compile, flags=regex.VERBOSE | regex.MULTILINE))


class Verbatim(NamedTuple):
    """A run of code or maths, with its delimiters."""

    start: int
    end: int
    is_block: bool  # it stands between sentences, and not in one


class _Delimiters(NamedTuple):
    """One way to mark code or maths. The patterns are for the regex package, in verbose mode."""

    opening: str  # quick to search for
    rest: str = ""
    closing: str = ""  # if that may be on a later line; \1 is from the opening
    is_block: bool = False
    accepts: Callable[[str], bool] = bool


def is_formula(text: str) -> bool:
    """Whether what lies between dollar signs is maths, and not the words between two prices."""
    inner = text.strip("$").removeprefix(r"\(").removeprefix(r"\[").rstrip("\\)]")
    if _CODE_SYMBOL.search(inner) and not inner[:1].isdigit():
        return True
    has_words = " " in inner and _WORD.search(inner) and "\\" not in inner
    is_price = _PRICE.fullmatch(inner) and not _CODE_SYMBOL.search(inner)
    return bool(inner) and not (has_words or is_price or HAN_OR_KANA.search(inner))


def _is_code(text: str) -> bool:
    """Whether what lies between backticks is code, and not the words from one `quotation' on."""
    inner = text.strip("`")
    return not ("'" in inner and inner[-1].isspace() and not inner[0].isspace())


_AT_LINE_START = r"(?<=^[ \t>]{0,40}(?:(?:[-*+]|\d{1,3}[.)])[ ]{1,4})?)"  # of a quote or item too
_FORMULA_GOES_ON = r"(?=[ \t]*+\r?$ | (?!.{0,500}?(?:\$\$|\\\])).{0,500}?[\\=^])"  # on a later line
ATTRIBUTES = r"""(?:\s(?:"[^"]*+"|'[^']*+'|[^<>"'])*+|/)?>"""  # the rest of a start tag
_ENVIRONMENTS = r"""(?:equation|align(?:at|ed)?|gather(?:ed)?|multline|eqnarray|displaymath
    |math|array|cases|split|[pbBvV]?matrix|verbatim|lstlisting|minted|tikzpicture)\*?"""

_CODE = [
    _Delimiters(
        _AT_LINE_START + r"(`{3,80})",
        r"[ \t]*+(?:[\w+\#.{-][^`\n]{0,200}+)?\r?$",
        closing=r"^[ \t>]*+\1`*+(?=\s*?$)",
        is_block=True,
    ),
    _Delimiters(  # three tildes before a blank line divide a story, and more underline a title
        _AT_LINE_START + r"(~~~(?!~)|~{4,20}(?=[ ]?[a-z]))",
        r"[ ]?[\w+\#-]{0,30}+[ \t]*+\r?$(?!\n\r?\n)",
        closing=r"^[ \t>]*+\1~*+(?=\s*?$)",
        is_block=True,
    ),
    _Delimiters(r"<((?i:pre|script|style))(?=[\s>])", ATTRIBUTES, r"(?i:</\1\s*+>)", is_block=True),
    _Delimiters(
        r"<((?i:code|kbd|samp|tt|var|math|svg))(?=[\s>])", ATTRIBUTES + "(?<!/>)", r"(?i:</\1\s*+>)"
    ),
    _Delimiters("<!--", closing="-->"),
    _Delimiters(
        r"(?<!`)(`{1,2})(?!`)",
        r"""(?!(?<=[A-Za-z]`)(?i:[dmst]|ll|re|ve)\b(?!`))  # not the apostrophe of don`t
            (?:(?!(?<!`)\1(?!`)).)++\1""",
        accepts=_is_code,
    ),
    _Delimiters(r"(?<!`)(`{3,6})(?!`)", r"(?s:(?!(?<!`)\1(?!`)).)++\1"),
]
_MATHS = [
    _Delimiters(r"(?<=^[ \t]{0,40})\$\$", _FORMULA_GOES_ON, r"\$\$", is_block=True),
    _Delimiters(r"(?<=^[ \t]{0,40})\\\[", _FORMULA_GOES_ON, r"\\\]", is_block=True),
    _Delimiters(rf"\\begin\{{({_ENVIRONMENTS})\}}", closing=r"\\end\{\1\}"),
    _Delimiters(r"\$\$", r"(?s:(?!\$\$).)++\$\$", accepts=is_formula),
    _Delimiters(r"\\\[", r"(?s:\\[^][]|[^\\])++\\\]", accepts=is_formula),
    _Delimiters(r"\\\(", r"(?s:\\[^()]|[^\\])++\\\)", accepts=is_formula),
    _Delimiters(
        r"(?<![0-9\\$])\$",
        r"""(?: (?=\S)(?:\\.|[^\\$\n])++(?<=\S)      # with no space inside the signs,
              | [ ](?=[^$\n]*?[\\^_=])[^$\n]++ )     # or else with a sign of maths
            \$(?![A-Za-z0-9{($])                     # not the start of a price or a variable
        """,
        accepts=is_formula,
    ),
]
_KINDS = [*_CODE, *_MATHS]  # of those that match at one place, the first wins


def find_verbatim(text: str) -> list[Verbatim]:
    """The code and the maths of a text, in order."""
    return [found for found in _scan(text) if isinstance(found, Verbatim)]


def open_block(text: str) -> regex.Pattern[str] | None:
    """If the text leaves a block of code or maths open, the pattern of the line that closes it.

    Such lines must be translated as one text, in which the block is then found.
    """
    return next((found for found in _scan(text) if not isinstance(found, Verbatim)), None)


def _scan(text: str) -> Iterator[Verbatim | regex.Pattern[str]]:
    """Yield each run, and the closing of each block that is never closed."""
    if not _DELIMITER.search(text):
        return
    openings = sorted(
        (opening.start(), rank)
        for rank, kind in enumerate(_KINDS)
        for opening in _compiled(kind.opening).finditer(text, overlapped=True)
    )
    end, missing = 0, set[regex.Pattern[str]]()
    for start, rank in openings:
        kind = _KINDS[rank]
        if start < end:
            continue
        found = _compiled(f"(?:{kind.opening})(?:{kind.rest})").match(text, start)
        if not (found and kind.accepts(found[0])):
            continue
        if kind.closing:
            closing = _closing(kind, found)
            found = None if closing in missing else closing.search(text, found.end())
            if not found:
                missing.add(closing)
                yield closing
                if text.startswith("```", start):  # an answer that was cut short in its code
                    yield Verbatim(start, len(text), kind.is_block)
                    return
                continue
        end = found.end()
        yield Verbatim(start, end, kind.is_block)


def _closing(kind: _Delimiters, opening: regex.Match[str]) -> regex.Pattern[str]:
    name = "".join(opening.groups())
    if opening[0].startswith("<"):
        name = name.lower()  # so the cache stays small
    return _compiled(kind.closing.replace(r"\1", regex.escape(name)))
