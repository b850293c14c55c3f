"""Format strings: the directives and escapes of each language that an entry's flags may name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import regex

from sampan.infer.text.marked import Kind, Marked, Span


class _Grammar(NamedTuple):
    """A language's format strings. They may match more than it allows, as they only find spans."""

    directive: str  # a verbose pattern. If its group `argument` matches, it may change places
    escapes: Mapping[str, str] = {}  # how text spells each character that is reserved


_POSITION = r"(?P<argument>\d++\$)?"
_SIZE = r"(?:\d++|\*(?:\d++\$)?)?"
_LAYOUT = rf"[-+\ \#0']*+ {_SIZE} (?:\.{_SIZE})?"  # flags, width and precision
_C = rf"{_POSITION} I? {_LAYOUT} (?: <PRI\w++> | [hlLqjzZt]{{0,2}} [A-Za-z@] )"
_BRACES = r"\{ (?P<argument>\s*+\w)? (?:[^{}] | \{[^{}]*+\})*+ \}"


def _printf(after_percent: str) -> _Grammar:
    return _Grammar(f"%(?:{after_percent})", {"%": "%%"})


_PRINTF = _printf(_C)
_GCC = _printf(rf"{_POSITION} [q+\#]*+ (?:ll?|[wzt])? (?:\.{_SIZE})? [A-Za-z<>'{{}}]")
_NUMBERED = _Grammar(r"%L?(?P<argument>\d++|n)")
_DOUBLED_BRACES = _Grammar(_BRACES, {"{": "{{", "}": "}}"})
_TILDES = _Grammar(r"~ (?:[-+\d,vV\#]|'.)*+ [:@]*+ (?:/[^/]*+/|(?s:.))", {"~": "~~"})

_GRAMMARS = {
    **dict.fromkeys(["awk", "c", "d", "elisp", "javascript", "librep", "lua"], _PRINTF),
    **dict.fromkeys(["modula2", "objc", "ocaml", "sh-printf", "tcl"], _PRINTF),
    **dict.fromkeys(["c++", "csharp", "python-brace", "rust"], _DOUBLED_BRACES),
    **dict.fromkeys(["gcc-internal", "gfc-internal"], _GCC),
    **dict.fromkeys(["kde", "qt", "qt-plural"], _NUMBERED),
    **dict.fromkeys(["lisp", "scheme"], _TILDES),
    **dict.fromkeys(["smalltalk", "ycp"], _printf(r"(?P<argument>[1-9])")),
    "boost": _printf(rf"(?P<argument>\d++%) | \|[^|]*+\| | {_C}"),
    "go": _printf(r"[-+\ \#]*+ (?:\[\d++\]|[\d.*])*+ [A-Za-z]"),
    "java": _Grammar(
        rf"""{_BRACES}
          | '[^'{{}}]*+(?:'|\Z) (*SKIP)(*FAIL)   # quoted words are text,
          | '[^']++'?                            # and quoted braces stay as they are
        """,
        {"'": "''", "{": "'{'", "}": "'}'"},
    ),
    "java-printf": _printf(rf"{_POSITION} [-+\ \#,(<\d.]*+ [tT]?[A-Za-z]"),
    "kde-kuit": _Grammar(rf"{_NUMBERED.directive} | <[^<>]*+> | &\#?\w++;", {"<": "&lt;"}),
    "object-pascal": _printf(r"[-\d*:.]*+ [A-Za-z]"),
    "perl": _printf(rf"{_POSITION} [-+\ \#0]*+ (?:{_SIZE}v)? {_LAYOUT} [hlLqV]{{0,2}} [A-Za-z]"),
    "perl-brace": _Grammar(r"\{(?P<argument>[A-Za-z_]\w*+)\}"),
    "php": _printf(rf"{_POSITION} (?:'.|[-+\ \d.])*+ l?[A-Za-z]"),
    "python": _printf(rf"(?P<argument>\([^()]*+\))? {_LAYOUT} [hlL]?[A-Za-z]"),
    "ruby": _printf(
        rf"""{_POSITION} {_LAYOUT}
        (?: (?P<argument>\{{\w++\}}) | (?P<argument><\w++>)? {_LAYOUT} [A-Za-z] )"""
    ),
    "sh": _Grammar(r"\$(?P<argument>[A-Za-z0-9_]++|\{[^{}]*+\})?"),
}
# Plural entries often have a placeholder for their count, but no flag.
_UNFLAGGED = _Grammar(
    r"%(?P<argument>\d++\$|\(\w++\))?l{0,2}[a-z] | %(?P<argument>\d) | %?\{(?P<argument>\w++)\}"
)
# In these, a string must use every argument that it does not take by name.
_STRICT = {"lisp", "lua", "python", "qt", "ruby", "scheme"}
_BY_NAME = ("%(", "%{", "%<")
_BY_POSITION = re.compile(r"%\d+\$")
_COUNT = re.compile(r"%.*[diu]|%<PRI[diu]\w+>|~.*[Dd]|\W{1,3}(n|count|num|number|total|many)\W+s?")


class FormatLanguage:
    """The format strings of the languages that one entry's flags name."""

    def __init__(self, grammars: Sequence[_Grammar], is_strict: bool) -> None:
        self._is_strict = is_strict
        escapes = {sign: spelt for grammar in grammars for sign, spelt in grammar.escapes.items()}
        self._escaping = str.maketrans(escapes)
        self._unescaped = {spelt: sign for sign, spelt in escapes.items()}
        # A reserved sign that begins no directive is kept too, though the string is not valid.
        patterns = [
            *map(regex.escape, self._unescaped),
            *(grammar.directive for grammar in grammars),
            *map(regex.escape, escapes),
        ]
        self._pattern = regex.compile("|".join(patterns) or "(*FAIL)", regex.VERBOSE)

    def read(self, string: str) -> Marked:
        """A format string's text, with a literal for each directive."""
        parts: list[str | Span] = []
        position = 0
        for number, found in enumerate(self._pattern.finditer(string), 1):
            is_ordered = not found.groupdict().get("argument")
            directive = Span(Kind.LITERAL, number, found[0], is_ordered)
            parts += [string[position : found.start()], self._unescaped.get(found[0], directive)]
            position = found.end()
        return Marked.of(*parts, string[position:])

    def write(self, translation: Marked, source: Marked) -> str | None:
        """The format string of a translation, if one can be found that takes the same arguments.

        The second way has a space after each directive that a word follows, as $name needs.
        """
        for space in ("", " "):
            parts, follows_directive = [], False
            for part in translation.parts():
                if isinstance(part, Span):
                    parts.append(part.text)
                else:
                    parts.append(space if follows_directive and part[0].isalnum() else "")
                    parts.append(part.translate(self._escaping))
                follows_directive = isinstance(part, Span)
            string = "".join(parts)
            if has_same_directives(self.read(string), source):
                return string
        return None

    def fits_arguments(self, singular: Marked, plural: Marked) -> bool:
        """Whether a singular, which may lack directives, works with the plural's arguments."""
        (ordered, named), (all_ordered, all_named) = _directives(singular), _directives(plural)
        if ordered != all_ordered[: len(ordered)] or not named.keys() <= all_named.keys():
            return False
        omitted = [*all_ordered[len(ordered) :], *(all_named.keys() - named.keys())]
        if omitted and any(map(_BY_POSITION.match, named)):  # %2$s needs a %1$s
            return False
        return not self._is_strict or all(text.startswith(_BY_NAME) for text in omitted)


def format_language(flags: Sequence[str], is_plural: bool) -> FormatLanguage:
    """The language of an entry that has these flags."""
    names = (flag.removeprefix("possible-").removesuffix("-format") for flag in flags)
    return _language(tuple(name for name in names if name in _GRAMMARS), is_plural)


def has_same_directives(first: Marked, second: Marked) -> bool:
    """Whether two strings have the same directives, and in the same order where that matters."""
    return _directives(first) == _directives(second)


def count_directive(source: Marked) -> Span | None:
    """The directive that stands for a number, if there is just one."""
    counts = [span for span in source.spans if _COUNT.fullmatch(span.text)]
    return counts[0] if len(counts) == 1 else None


@cache
def _language(names: tuple[str, ...], is_plural: bool) -> FormatLanguage:
    grammars = [_GRAMMARS[name] for name in names]
    if is_plural and not grammars:
        grammars = [_UNFLAGGED]
    return FormatLanguage(grammars, is_strict=not _STRICT.isdisjoint(names))


def _directives(marked: Marked) -> tuple[list[str], Counter[str]]:
    """Those that take their arguments in turn, and those that name them."""
    ordered = [span.text for span in marked.spans if span.is_ordered]
    return ordered, Counter(span.text for span in marked.spans if not span.is_ordered)
