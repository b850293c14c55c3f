"""What site generators add to Markdown. It is found first, and hidden from CommonMark's parser.

An extension with lines of its own is shown to the parser as a heading, which ends any paragraph and
may hold a title. If its content is indented, that heading begins a list item. One within a line is
shown as a word. A mask has as many bytes as what it hides, so the parser's positions hold.

Time stays linear: a repeat is bounded or possessive, and a missing closing is looked for only once.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import regex

from sampan.infer.formats.documents.markdown.code import FENCE, PairedTags, Tag
from sampan.infer.formats.documents.pieces import EXPRESSION, TEMPLATE
from sampan.infer.writing.verbatim import is_formula


class Kind(Enum):
    """What an extension is to a translation."""

    CODE = auto()  # or maths, or a directive
    MODULE = auto()  # MDX's imports and exports
    TITLE_END = auto()  # the rest of a directive, after its title
    COMMENT = auto()
    BRACES = auto()  # a list of attributes, or an expression
    CITATION = auto()
    NOTE_MARK = auto()  # the parser would end a link at one, or miss it without its definition
    TAGS = auto()  # of JSX, or of HTML whose content is Markdown
    TEMPLATE = auto()


class Extension(NamedTuple):
    """A run of a source that is not CommonMark."""

    start: int
    end: int
    kind: Kind
    is_block: bool = False  # it begins a line, and no paragraph goes on after it
    indents: bool = False  # what is indented below it is its content, and no code


_BLOCK_MARKS = r"[ \t>]*+(?:(?:[-*+:]|\d{1,9}+[.)])[ \t]++){0,9}"
_NOTE = r"""(?:!!!|\?\?\?\+?)[ ]?(?:[a-z]|[A-Z][\w-]*+[ ]*+(?:"|\r?$)|")"""
_GITHUB_ALERT = r"(?i:note|tip|important|warning|caution)\][ \t]*\r?$"  # the parser knows these
# Lines that are no prose. Most are known by a run of signs with which no sentence begins.
DIRECTIVE = rf"""(?:
    ::: | /// | <<< | \+\+\+ | ;;; | %% | @@ | ::[a-z] | ;?-++8<-
  | (?P<indents> {_NOTE} | ===[!+]{{0,2}}[ ]" )                     # a note or a tab
  | \[!(?!{_GITHUB_ALERT})[\w-]++[\] ]                              # an alert
  | (?: [!@%\#][a-z]++[ (]\S*[./]\w\S* | !\[\[.*\]\] | @\[\w++\]\(.*\)  # an included file,
      | (?i:\[\[?_?toc_?\]\]?) ) [ \t]*\r?$                         # or the contents
  | \*\[[^][\n]++\][ ]?:                                            # an abbreviation
  | \([\w:.-]++\)=[ \t]*\r?$                                        # a label
)"""
_MODULE = r"""(?:
    import\s(?:[\w\s,*{}$]{1,2000}?\sfrom\s)?\s*['"]
  | export\s++(?:[{*]|default\s++[\w({]++(?![ ]\w+[ ]\w)
      |(?:const|let|var)\s++(?:[{\[]|[\w$]++\s*+=)
      |(?:async\s++)?function[\s\w*]{0,80}\(|class\s[\w\s.]{1,80}\{)
)"""
# Where an extension, or code that hides one, may begin. Each group names a method of `_Finder`.
_OPENING = re.compile(
    rf"""\n{_BLOCK_MARKS}
        (?: (?P<fence>`{{3,}}+(?![^`\n]*+`)|~{{3,}}+).* | (?P<directive>{DIRECTIVE}) )
      | \n(?P<module>{_MODULE})
      | `(?P<code>`*+)
      | <(?P<tag>[A-Za-z/>!%])
      | \{{(?P<brace>)
      | \$(?P<maths>\$)
      | \\(?P<escape>\\?[(\[]|begin\{{|.)
      | \[(?P<note>\^[^][\s\\]{{1,100}}+\](?!\())
      | \[(?P<citation>(?:[^][@`]{{0,100}}[\s;])?-?@\w[^][`]{{0,500}}+\](?![(\[:])(?<!\]\]))
      | @(?P<locator>\w[\w:.-]*+[ ]\[[^][\n`]{{1,60}}\](?![(\[]))
    """,
    re.VERBOSE | re.MULTILINE,
)
# The title of a note: !!! a "Title", :::a[Title], ::: a Title, /// a | Title or [!a] Title.
_TITLE = regex.compile(
    r"""(?: [!?+]++[^"\n]++"(?:\#{1,6}[ ])?+ (?P<quoted>.+)(?="[ \t]*\r?$)
          | :++[\w-]++\[                    (?P<bracketed>.+)(?=\](?:\{.*\})?[ \t]*\r?$)
          | (?: :++[ ]?[a-z][\w-]*+
              | /++[ ](?!html|tab|[\w-]*caption)[\w-]++[ ]\|
              | \[![\w-]++\][+-]? )[ ]++(?:\#{1,6}[ ])?+
            (?!:::|\w++=["'])               (?P<bare>(?:\\.|[^\s{]|[ ](?![ :]*+(?:\{|\r?$)))++)
        )""",
    regex.VERBOSE | regex.MULTILINE,
)
# The settings of a directive, as indented YAML or as MyST's fields.
_OPTIONS = regex.compile(
    r"""(?: \r?\n[ \t]*+ :[\w-]++:(?!\S) [^\r\n]*+ )++
      | \r?\n([ \t]++) [a-z_]++:(?!\S) [^\r\n]*+ (?:\r?\n\1[^\r\n]*+)*+
    """,
    regex.VERBOSE,
)
_INCLUDED_FILES = re.compile(r"-++8<-++\s*?\n(?:.*\n){0,100}?[ \t]*-++8<-++(?=\s*?$)", re.MULTILINE)
# Up to a blank line outside brackets.
_MODULE_REST = regex.compile(
    rf"(?:{EXPRESSION}|\((?:[^(){{}}]|{EXPRESSION})*+\)|.|\n(?![ \t]*\r?$))*+",
    regex.VERBOSE | regex.MULTILINE,
)

_VALUE = rf"""(?:"[^"]*+"|'[^']*+'|{EXPRESSION}|[^\s"'<>]++)"""
_TAG = regex.compile(
    rf"""</?(?:[A-Za-z][\w.:-]*+
        (?:\s++ (?:[\w:@\#.\[\]-]++ (?:\s*+=\s*+{_VALUE})? | {EXPRESSION}))*+ \s*+/?)?>""",
    regex.VERBOSE,
)
_COMPONENT = re.compile(r"""</?[A-Z]\w*[a-z] | =\{ | \s[@\#{]\S""", re.VERBOSE)  # of JSX or Vue
_QUOTED = re.compile(r"([\"']).*?\1", re.DOTALL)
_HOLDS_MARKDOWN = re.compile(r"<(\w++)[^<>]*\smarkdown\b")
_VERBATIM_ELEMENT = re.compile(r"<(pre|script|style|code|textarea)[\s>]|<!--")

_EXPRESSION = regex.compile(EXPRESSION, regex.VERBOSE)
_BLANK_LINE = re.compile(r"\n[ \t>]*+\r?\n")
# Outside MDX, braces may hold words, or lie in two cells of a table. A sign of code outweighs that.
_BRACED_PROSE = re.compile(r"\{(?=.*?(?:\w \w|[^\x00-\x7f]))[^{}=\"`|]*\}|\{[^|]* \| [^|]*[^%]\}")
_BRACED_CODE = re.compile(r"\{\s*+(?:[.:#*!'%/]|\w++[.(\[])|.*?(?:&&|\|\||[<>?+*/-] )", re.DOTALL)
_BRACED_COMMENT = re.compile(r"\{\s*+/\*.*\*/\s*+\}|\{#\s.*#\}", re.DOTALL)

_MATHS_CLOSINGS = {"$$": "$$", "\\[": "\\]", "\\(": "\\)", "\\\\[": "\\\\]", "\\\\(": "\\\\)"}
_ENVIRONMENT = re.compile(r"\\begin\{([\w*]++)\}")
_SIGN_OF_MATHS = re.compile(r"\A\s|[=^_]|\\[A-Za-z]")
_MOST_CHARACTERS_OF_MATHS = 10_000

_WIKI_LINK = re.compile(r"\[\[[^][]*+\]\](?![(\[])")
_BEFORE_BLOCK = re.compile(_BLOCK_MARKS)
_LONGEST_MARKS = 200
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_AT_LINE_END = re.compile(r"[ \t]*+(?:[\r\n]|\Z)")


def hide_extensions(source: str, is_mdx: bool = False) -> tuple[str, list[Extension]]:
    """The source with a mask for each extension; and those, with their positions in bytes."""
    parts, extensions, position, size = [], [], 0, 0
    for found in _Finder(source, is_mdx).extensions():
        before, raw = source[position : found.start - 1], source[found.start - 1 : found.end - 1]
        start = size + len(before.encode())
        position, size = found.end - 1, start + len(raw.encode())
        extensions.append(found._replace(start=start, end=size))
        parts += [before, _mask(extensions[-1])]
    return "".join(parts) + source[position:], extensions


def _mask(extension: Extension) -> str:
    """It ends in punctuation, as what it hides does, since that decides what is emphasis."""
    size, start = extension.end - extension.start, "%"
    if extension.is_block and extension.kind is not Kind.TEMPLATE:
        start = "- # " if extension.indents and size > 3 else "# "
    return start if size == len(start) else start.ljust(size - 1, "x") + "%"


class _Finder:
    """Reads a source from its start. Positions count a line end that is put before that."""

    def __init__(self, source: str, is_mdx: bool) -> None:
        self._source, self._is_mdx = f"\n{source}", is_mdx
        self._position, self._paired_tags = 0, PairedTags(self._source)
        self._missing: set[str] = set()  # closings that the rest of the source lacks
        self._holding_markdown: set[str] = set()  # the names of such elements

    def extensions(self) -> Iterator[Extension]:
        while opening := _OPENING.search(self._source, self._position):
            self._position = opening.end()
            for found in getattr(self, f"_{opening.lastgroup}")(opening):
                self._position = found.end
                yield found

    def _fence(self, opening: re.Match[str]) -> list[Extension]:
        start = opening.start("fence")
        marks = self._source[opening.start() + 1 : start]
        closing = rf"\n([ \t>]{{0,{len(marks) + 3}}}){opening['fence']}+(?=[ \t]*+(?:\r?\n|\Z))"
        if not (found := self._next(closing)):
            return []
        self._position = found.end()
        # CommonMark may take one that is indented this far for a part of the paragraph above it.
        is_deep = found[1] == marks and marks.endswith(("    ", "\t"))
        return [Extension(start, found.end(), Kind.CODE, is_block=True)] if is_deep else []

    def _code(self, opening: re.Match[str]) -> list[Extension]:
        found = self._next(f"(?<!`){opening[0]}(?!`)|{_BLANK_LINE.pattern}")
        if found and found[0] == opening[0]:
            self._position = found.end()
        return []

    def _directive(self, opening: re.Match[str]) -> list[Extension]:
        start, indents = opening.start("directive"), bool(opening["indents"])
        end = self._line_end(start)
        title = _TITLE.match(self._source, start)
        if files := _INCLUDED_FILES.match(self._source, start):
            end = files.end()
        elif not indents and (options := _OPTIONS.match(self._source, end)):
            end = options.end()
        if not (title and title.lastgroup):
            return [Extension(start, end, Kind.CODE, is_block=True, indents=indents)]
        title_start, title_end = title.span(title.lastgroup)
        before = Extension(start, title_start, Kind.CODE, is_block=True, indents=indents)
        return [before, Extension(title_end, end, Kind.TITLE_END)] if title_end < end else [before]

    def _module(self, opening: re.Match[str]) -> list[Extension]:
        start = opening.start("module")
        rest = _MODULE_REST.match(self._source, start)
        assert rest
        return [Extension(start, start + len(rest[0].rstrip()), Kind.MODULE, is_block=True)]

    def _tag(self, opening: re.Match[str]) -> list[Extension]:
        start = opening.start()
        if opening["tag"] == "%":
            return self._template(start)
        if verbatim := _VERBATIM_ELEMENT.match(self._source, start):
            if closing := self._next(f"</{verbatim[1]}>" if verbatim[1] else "-->"):
                self._position = closing.end()
            return []
        if not (tag := _TAG.match(self._source, start)):
            return []
        self._position = tag.end()
        last = self._last_of_line(tag)
        tags = self._source[start : (last or tag).end()]
        is_jsx = self._is_mdx or bool(_COMPONENT.search(_QUOTED.sub("", tags)))
        names = _HOLDS_MARKDOWN.findall(tags)
        self._holding_markdown.update(names)
        if not (is_jsx or names or tag[0][2:-1] in self._holding_markdown):
            return []
        if code := self._paired_code(tag):
            return [code]
        opens = last and not (last[0].startswith("</") or last[0].endswith("/>"))
        return [Extension(start, start + len(tags), Kind.TAGS, bool(last), is_jsx and bool(opens))]

    def _brace(self, opening: re.Match[str]) -> list[Extension]:
        if template := self._template(opening.start()):
            return template
        if not (braces := _EXPRESSION.match(self._source, opening.start())):
            return []
        if _BRACED_COMMENT.fullmatch(braces[0]):
            return [self._placed(*braces.span(), Kind.COMMENT)]
        is_prose = _BRACED_PROSE.fullmatch(braces[0]) and not _BRACED_CODE.match(braces[0])
        if not self._is_mdx and (is_prose or _BLANK_LINE.search(braces[0])):
            return []
        return [self._placed(*braces.span(), Kind.BRACES)]

    def _template(self, start: int) -> list[Extension]:
        if not (tag := TEMPLATE.match(self._source, start)):
            return []
        if code := self._paired_code(tag):
            return [code]
        last = self._last_of_line(tag)
        return [Extension(start, (last or tag).end(), Kind.TEMPLATE, is_block=bool(last))]

    def _last_of_line(self, tag: Tag) -> Tag | None:
        """If a line is nothing but such tags, of which no later one begins code, the last."""
        if not self._begins_line(tag.start()):
            return None
        while not _AT_LINE_END.match(self._source, tag.end()):
            start = tag.end() + self._source.startswith(" ", tag.end())
            if not (following := tag.re.match(self._source, start)) or self._paired_code(following):
                return None
            tag = following
        return tag

    def _paired_code(self, tag: Tag) -> Extension | None:
        if not (end := self._paired_tags.end_of_code(tag)):
            return None
        return self._placed(tag.start(), end, Kind.COMMENT if "comment" in tag[0] else Kind.CODE)

    def _escape(self, opening: re.Match[str]) -> list[Extension]:
        if environment := _ENVIRONMENT.match(self._source, opening.start()):
            return self._formula(opening, f"\\end{{{environment[1]}}}")
        return self._maths(opening) if opening[0] in _MATHS_CLOSINGS else []

    def _maths(self, opening: re.Match[str]) -> list[Extension]:
        return self._formula(opening, _MATHS_CLOSINGS[opening[0]])

    def _formula(self, opening: re.Match[str], closing: str) -> list[Extension]:
        start = opening.start()
        end = self._source.find(closing, opening.end(), start + _MOST_CHARACTERS_OF_MATHS)
        if end < 0:
            return []
        found = self._placed(start, end + len(closing), Kind.CODE)
        inner = self._source[opening.end() : end]
        is_displayed = self._begins_line(start) and (found.is_block or "\n" in inner)
        if closing.endswith("]"):  # or else they are escaped brackets
            is_maths = found.is_block and bool(_SIGN_OF_MATHS.search(inner))
        elif closing.endswith("}") or (closing == "$$" and found.is_block):
            is_maths = True
        else:
            is_maths = is_formula(inner) and not _BLANK_LINE.search(inner)
        if FENCE.search(inner) or not is_maths:
            return []
        return [found._replace(is_block=is_displayed and not closing.endswith(")"))]

    def _note(self, opening: re.Match[str]) -> list[Extension]:
        start, end = opening.span()
        is_definition = self._source.startswith(":", end) and self._begins_line(start)
        if is_definition or _WIKI_LINK.match(self._source, start - 1):
            return []
        return [Extension(start, end, Kind.NOTE_MARK)]

    def _citation(self, opening: re.Match[str]) -> list[Extension]:
        if self._source[opening.start() - 1] == "]" or _BLANK_LINE.search(opening[0]):
            self._position = opening.start() + 1
            return []
        return [Extension(*opening.span(), Kind.CITATION)]

    _locator = _citation

    def _placed(self, start: int, end: int, kind: Kind) -> Extension:
        is_block = self._begins_line(start) and _AT_LINE_END.match(self._source, end)
        return Extension(start, end, kind, bool(is_block))

    def _begins_line(self, position: int) -> bool:
        line_end = self._source.rfind("\n", max(position - _LONGEST_MARKS, 0), position)
        return line_end >= 0 and bool(_BEFORE_BLOCK.fullmatch(self._source, line_end + 1, position))

    def _line_end(self, position: int) -> int:
        rest = _REST_OF_LINE.match(self._source, position)
        assert rest
        return rest.end()

    def _next(self, pattern: str) -> re.Match[str] | None:
        if pattern in self._missing:
            return None
        found = re.compile(pattern).search(self._source, self._position)
        if not found:
            self._missing.add(pattern)
        return found
