"""Markdown's syntax: how its parser is set up, and how a passage is written in it."""

import html
import re
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import pyromark
import regex
from pyromark import Options

from sampan.infer.formats.documents.html.syntax import outline
from sampan.infer.formats.documents.markdown.extensions import DIRECTIVE, Extension, hide_extensions
from sampan.infer.formats.documents.passages import Syntax, interleave
from sampan.infer.formats.documents.pieces import Piece, Role
from sampan.infer.formats.markup import Escaping
from sampan.infer.writing.punctuation import WIDE_MARKS
from sampan.infer.writing.scripts import UNSPACED_LETTERS

OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_GFM
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_MATH
    | Options.ENABLE_DEFINITION_LIST
)
LINE_START = re.compile(r"[\r\n][ \t>]*+")  # with the indentation and marks of the blocks around it

EMPHASES = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}  # by the parser's names

# What the parser would take for markup, though it is none.
_PRICE_SIGN = re.compile(r"\$(?=\d[^$\n]*+\$\d)")  # 从$5到$6 is no maths
_LEADING_COLON = re.compile(r":(?<![^\s>]:)(?=[^\s-])")  # :::tip is no definition,
_ALIGNING_COLON = re.compile(r":(?<![^\s>]:)(?=-++:?[ \t]*+\|)")  # nor is :--|--, below no header
_TABLE = re.compile(r"^[ \t>]*+(?=.*\|)[|:]?[ :]*+-[-:| \t]*+\r?(?:\n.*\|.*)+", re.MULTILINE)
_BAR = re.compile(r"(?<!\\)\|")
_CODE = re.compile(r"(?<!`)(`++).{1,200}?(?<!`)\1(?!`)")
# What others take for a pair: ==marked== and ^^inserted^^ words. It is shown as strong emphasis.
_MARKED = re.compile(
    r"([=^])\1(?<![\w=^\\]..)([^\s=^*][^\n=^`]*+)(?<![\s*])\1\1(?![\w=^])", re.ASCII
)
# Punctuation that keeps **这样。**的话 from being emphasis, in scripts that have no spaces.
_BLOCKS_EMPHASIS = re.compile(
    rf"""[{WIDE_MARKS}“”‘’…—:.!?"] (?<!\\.)
        (?: (?=(?:\*{{1,3}}|~~)[{UNSPACED_LETTERS}]) | (?<=[^\x00-\x7f])(?=\*\*[^\W_])
          | (?<=[{UNSPACED_LETTERS}]\*.) | (?<=[{UNSPACED_LETTERS}][*~]{{2}}.) )""",
    re.VERBOSE,
)
_LETTERED_ITEM = re.compile(r"^([ \t>]*+)([A-Za-z#]|[ivx]{2,4})(?=[.)]  )", re.MULTILINE)
_INLINE_NOTE = re.compile(r"\^\[(?<![\[\\]..)(?=[^][\n]*+\](?![(\[]))")
_UNREADABLE = re.compile("[\ud800-\udfff]")
_LONE_CR = re.compile(r"\r(?!\n)")

_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])|&#?\w{1,32};")
_SPECIAL = re.compile(
    r"""[`*\[\]|~<]
      | \\(?![ ][^\W_])               # some generators read that as a space
      | (?<![^\W_])_ | _(?![^\W_])   # within a word, it is no emphasis
      | &(?=\#?\w+;)                 # an entity
      | \{                           # a template's tag, an expression or attributes
    """,
    re.VERBOSE,
)
_ENTITIES = {"<": "&lt;", "&": "&amp;"}
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[#>+=:-]))")
_EXTENSION_START = re.compile(rf"{DIRECTIVE}|(?:import|export)\s", re.VERBOSE)
_DEFINITION = regex.compile(r"^[ \t>]*+\[(?:\\.|[^]\\])*+\]:", regex.MULTILINE)
_MATHS_END = re.compile(r"\S\$")


def masked(source: str, is_mdx: bool = False) -> tuple[str, list[Extension]]:
    """The source as the parser is shown it, with the same length in bytes; and its extensions."""
    source = _UNREADABLE.sub("\ufffd", _LONE_CR.sub("\n", source))
    source, extensions = hide_extensions(source, is_mdx)
    if "==" in source or "^^" in source:
        source = _MARKED.sub(r"**\2**", source)
    if "|" in source and "`" in source:
        source = _TABLE.sub(_with_bars_of_code_masked, source)
    source = _LEADING_COLON.sub("%", _ALIGNING_COLON.sub("-", source))
    return _PRICE_SIGN.sub("%", source), extensions


def _with_bars_of_code_masked(table: re.Match[str]) -> str:
    """GitHub cuts `a | b` in two and hides the cell that is then left over, but MkDocs shows it."""

    def count_cells(row: str) -> int:
        return len(_BAR.findall(row.strip(" \t\r\n>").removeprefix("|").removesuffix("|"))) + 1

    def mask(code: re.Match[str]) -> str:
        return _BAR.sub("%", code[0])

    dashes, *rows = table[0].split("\n")
    columns = count_cells(dashes)
    rows = [_CODE.sub(mask, row) if count_cells(row) > columns else row for row in rows]
    return "\n".join([dashes, *rows])


def as_meant(shown: str) -> str:
    """A masked source in which the parser also finds the markup that only some readers do."""
    if not shown.isascii():
        shown = _BLOCKS_EMPHASIS.sub(lambda mark: "x" * len(mark[0].encode()), shown)
    if ".  " in shown or ")  " in shown:
        shown = _LETTERED_ITEM.sub(lambda item: item[1] + "1".zfill(len(item[2])), shown)
    return _INLINE_NOTE.sub("[%", shown)


def _unescape(raw: str) -> str:
    return _ESCAPED.sub(lambda found: found[1] or html.unescape(found[0]), raw)


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0]) or f"\\{found[0]}", text)


def _escape_above_dashes(text: str) -> str:
    """Some parsers take a heading for a table's first row, if it has a bar and is underlined."""
    return _escape(text).replace("\\|", "&#124;")


def _spellings(starts_line: bool, gaps: list[str], markup: list[Piece]) -> Iterator[str]:
    """A passage with the source's marks; with spaces outside its emphasis; and with HTML's tags."""
    marks = [piece.raw for piece in markup]
    gaps = _with_edges_escaped(starts_line, _with_spaces_outside(gaps, markup), marks)
    if "~~" not in marks:  # GitHub is stricter about it than the parser
        yield interleave(gaps, marks)
    yield interleave(_spaced(gaps, markup), marks)
    yield interleave(gaps, map(_as_html, markup))


def _opens_emphasis(piece: Piece) -> bool:
    return piece.role is Role.OPENING and piece.name in EMPHASES


def _closes_emphasis(piece: Piece) -> bool:
    return piece.role is Role.CLOSING and piece.name in EMPHASES


def _with_spaces_outside(gaps: Sequence[str], markup: Sequence[Piece]) -> list[str]:
    """Emphasis cannot begin or end with a space."""
    moved = list(gaps)
    for index in reversed(range(len(markup))):
        before, after = moved[index : index + 2]
        if _opens_emphasis(markup[index]) and after.startswith(" "):
            moved[index : index + 2] = before.rstrip(" ") + " ", after.lstrip(" ")
    for index in range(len(markup)):
        before, after = moved[index : index + 2]
        if _closes_emphasis(markup[index]) and before.endswith(" "):
            moved[index : index + 2] = before.rstrip(" "), " " + after.lstrip(" ")
    moved[0] = moved[0].lstrip(" ")
    moved[-1] = moved[-1].rstrip(" ")
    return moved


def _spaced(gaps: Sequence[str], markup: Sequence[Piece]) -> list[str]:
    """The gaps with spaces around emphasis, as **这样。**的话 and _foo_bar need."""
    spaced = list(gaps)
    for index, piece in enumerate(markup):
        if _opens_emphasis(piece) and spaced[index][-1:].isalnum():
            spaced[index] += " "
        elif _closes_emphasis(piece) and spaced[index + 1][:1].isalnum():
            spaced[index + 1] = f" {spaced[index + 1]}"
    return spaced


def _with_edges_escaped(starts_line: bool, gaps: Sequence[str], marks: Sequence[str]) -> list[str]:
    """Escape what is markup only at a line's start or end, or beside other markup."""
    passage = interleave(gaps, marks)
    if _MATHS_END.search(passage.partition("$")[2]):
        gaps = [re.sub(r"\\.|\$", _escape_dollar, gap) for gap in gaps]
    if _DEFINITION.search(passage):  # MkDocs would show a backslash before a colon
        gaps = [re.sub("^:", "&#58;", gap) for gap in gaps]
    befores, afters = ["\n" if starts_line else "", *marks], [*marks, None]
    return [
        _with_end_escaped(_with_start_escaped(gap, before, after or ""), after)
        for before, gap, after in zip(befores, gaps, afters, strict=True)
    ]


def _escape_dollar(found: re.Match[str]) -> str:
    """As an entity, since MkDocs would show a backslash."""
    return "&#36;" if found[0] == "$" else found[0]


def _with_start_escaped(gap: str, before: str, after: str) -> str:
    if before.rstrip(" \t>").endswith(("\r", "\n")):
        gap = _BLOCK_START.sub(r"\1\\", gap.lstrip(" "))
        if gap.startswith("\\[") and gap.endswith("\\]"):  # MkDocs may take that for maths
            return f"&#91;{gap[2:]}"
        return f"&#{ord(gap[0])};{gap[1:]}" if _EXTENSION_START.match(gap) else gap
    if before.endswith("]") and gap.startswith("("):  # a link's target
        return f"\\{gap}"
    if before[-1:] + (gap or after)[:1] in ("``", "$$", "]["):  # two would be read as one
        return f" {gap}"
    return gap


def _with_end_escaped(gap: str, after: str | None) -> str:
    """`after` is None at the end of the passage."""
    if gap.endswith("\\\\") and (after is None or after.startswith("|")):
        return f"{gap[:-2]}&#92;"  # it would escape the bar after a cell
    if after is None:
        is_markup = gap.endswith(("#", "}"))  # the end of a heading, or its attributes
    else:
        is_markup = gap.endswith(("!", "]")) and after.startswith("[")  # an image, or a link
    backslashes = len(gap[:-1]) - len(gap[:-1].rstrip("\\"))
    return f"{gap[:-1]}\\{gap[-1]}" if is_markup and backslashes % 2 == 0 else gap


def _as_html(piece: Piece) -> str:
    if piece.role is Role.LINE_BREAK and "<" not in piece.raw:
        return "<br />"
    if _opens_emphasis(piece):
        return f"<{EMPHASES[piece.name]}>"
    if _closes_emphasis(piece):
        return f"</{EMPHASES[piece.name]}>{piece.raw.lstrip('*_~=^')}"  # with any attributes
    return piece.raw


def _outline(block: str, passage: str) -> list[Hashable]:
    passage = LINE_START.sub("\n", passage.replace("\r\n", "\n"))
    shown, _ = masked(block.format(passage))
    return outline(pyromark.html(shown, options=OPTIONS))


def _syntax(block: str, escaping: Escaping) -> Syntax:
    """The syntax of a passage that stands at the {} of such a block."""
    spellings = partial(_spellings, block.startswith("{}"))
    return Syntax(escaping, spellings, _as_html, partial(_outline, block))


ESCAPING = Escaping(_escape, _unescape)
PARAGRAPH = _syntax("{}", ESCAPING)
HEADING = _syntax("# {}", ESCAPING)
UNDERLINED_HEADING = _syntax("{}", Escaping(_escape_above_dashes, _unescape))
CELL = _syntax("|a|b|\n|-|-|\n|{}|*b*|", ESCAPING)  # a stray bar would push the last cell out
