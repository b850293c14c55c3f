"""Source code that has no fence, told from prose by its shape.

In prose, words follow each other. In code an operator or a bracket parts any two names, unless one
is a keyword or a type. So a line is code if it has a sign of code, and no two such words in a row.
The lines around it go with it, such as comments and `continue`, up to the nearest sentence.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import accumulate, groupby

import regex

from sampan.infer.writing.punctuation import WIDE_SENTENCE_ENDS
from sampan.infer.writing.scripts import HAN_OR_KANA

_KEYWORD = re.compile(
    """and|as|assert|async|auto|await|bool|boolean|break|case|catch|char|class|const|continue|def
    |del|do|double|echo|elif|else|elsif|end|enum|except|export|extends|final|finally|float|fn|for
    |foreach|from|func|function|if|implements|import|in|instanceof|int|interface|is|lambda|let|local
    |long|mut|namespace|new|not|of|or|package|print|private|protected|pub|public|puts|raise|return
    |static|string|struct|switch|then|throws?|try|type|typeof|unsigned|using|val|var|void|while|with
    |yield""",
    re.VERBOSE,
)
_STRING = r"""(?<![^\W_fbr]) (?: "(?:\\.|[^"\\])*+" | '(?:\\.|[^'\\])*+' )"""
_STRING_OR_COMMENT = regex.compile(rf"{_STRING} | \s(?:\#|//|/\*)\s.* | \s\s\#.*", regex.VERBOSE)
_NAMES_IN_A_ROW = re.compile(r"(?<!\w)(?=(\w++|\)) ++(\w++) ?([=;,()]?))")

# The patterns are for a line in which each string is "".
_SIGN = re.compile(  # of code, if no words are in a row
    r"""
        [$A-Za-z_][\w.:>-]*+ \( (?!e?s\)) .* \) [;:]? $                     # f(x)
      | [$@a-z_] (?:[\w.,:*$ \[\]"()+-]|->){0,80} [/%|&]? = .               # x = 1
      | [A-Z]\w*+ [ <\[.] [^=]{0,80} = .* [;)\]"] $                         # List<T> x = y;
      | [A-Z]\w*+ [ ]=[ ] [\w.()]++ [ ][-+*/%][ ] .* [\w)] $                # Area = w * h
      | .* [\w)\]] [ ]? (?:\{ | do[ ]\|.*\|) $                              # a block opens
      | (?!.*&\#?\w+;$) .* (?:[=\[_+<"] | \S\( | [.:]\w) .* ; $             # but not &amp;
      | [a-z-]++: .* ; $                                                    # color: red;
      | (?:extern|static|void|int|char|double|return) [ ] .* \) ; $         # int size (void);
      | (?:if|elif|while|def|class|except|with|for[ ].+[ ]in) [ ] .* : $
      | (?:return|assert|lambda) [ ] .* [\[(*+=;]
      | (?:print|echo|puts|import) [ ] "" $
      | [\[{(] ["\[{] .* [\]})] ,? $                                        # a list or a map
      | "" : [ ]? ["\[{\d]                                                  # a line of JSON
    """,
    re.VERBOSE | re.ASCII,
)
_SURE_SIGN = regex.compile(
    r"""
        \#include[ ]?[<"] | \#define[ ] | \#!/ | <\?php | >>>[ ] | \$[ ][a-z./] | Dim[ ]\w+[ ]As
      | (?:from[ ][\w.]++[ ])? import[ ] (?!failed) [\w.*]++ (?:,[ ]\w++)*+ (?:[ ]as[ ]\w++)?
        (?<!\.) ;? $
      | (?:def|function|func|fn) [ ] [\w.]++ \(
      | (?:for|while|if|switch) [ ]? \( .* [;=<>] .* \)
      | (?i:select) (?=.*(?:[*_=<>]|;$)) [ ] \S++ (?:,[ ]\S++)*+ [ ]from[ ]
      | (?:sudo|apt|apt-get|awk|brew|cd|chmod|chown|conda|cp|curl|docker|gcc|git|grep|kubectl|ls
          |mkdir|mv|npm|npx|pip3?|rm|scp|sed|ssh|wget) [ ]                  # but not a message:
        (?!(?:.*[ ])?(?:is|are|was|has|can|will|the|your?|to|for|of|and|not|failed|\S+:)(?!\S))
        .* (?<![a-z][.!?:]) $
    """,
    regex.VERBOSE | regex.ASCII,
)
_SQL = re.compile(
    r"""(?=.*[a-z;*]) (?:                                                   # unlike a heading
        SELECT[ ].*(?:FROM[ ]|[*(,]) | INSERT[ ]INTO[ ] | DELETE[ ]FROM[ ] | UPDATE[ ]\S+[ ]SET
      | (?:CREATE|ALTER|DROP)[ ](?:TABLE|DATABASE|INDEX|VIEW)[ ] | (?:FROM|WHERE)[ ][a-z]
    )""",
    re.VERBOSE,
)
_PHRASE = re.compile(r"(?<!\S)[a-z]++ [a-z]++ [a-z]++(?!\S)")  # of a message about code
_LONG_PHRASE = re.compile(r"(?<!\S)(?:[^\W\d_]++,? ){6}")  # more than a clause of SQL has
_ARGUMENT = re.compile(r"--?[A-Za-z]|[|<>]{1,2}$|&&$|[~.]?/\w|\$[A-Z{(]|\.$|\*")
_COMMENT = re.compile(r"""\#|//|/\*|\*/|--[ ]|@\w|\"\"\"|'''""")
_LONG_COMMENT = re.compile(
    r"""(\"\"\"|''') .*? (?:\1|\Z)
      | (?<!\S)/\* .*? (?:\*/|\Z)
      | \A (?:(?!/\*).)*? \s\*/     # an excerpt may begin within one
    """,
    re.VERBOSE | re.DOTALL,
)
_PAGE_START = re.compile(r"\s*<(?:!doctype|html)\b", re.IGNORECASE)
_ITEM = re.compile(r" {0,3}(?:[-+•]|\d+[.)]) +\**[^\W\d_]")
_OPTION_WITH_HELP = re.compile(r"\s*+-\S++(?: \S++){0,3}  ++[^\W\d_]++ [^\W\d_]")
# Most sentences have none of these.
_MAY_HAVE_CODE = re.compile(r"[=;({\[#$:<\n]|\A\W*(?:[a-z]|[A-Z]{4}|Dim)")
_LONGEST_LINE = 2000  # characters that are read of a line
_FEWEST_ARGUMENTS = 2  # of a command that is known only by its shape: "try --help" is a message


class _Shape(Enum):
    CODE = auto()
    PROSE = auto()
    COMMENT = auto()  # or a heading in Markdown
    EITHER = auto()  # such as a blank line, an indented one, or "end"


def is_code(line: str) -> bool:
    """Whether a line is code, as far as it shows alone."""
    bare = _without_strings(line)
    if HAN_OR_KANA.search(bare):
        return False
    if _SURE_SIGN.match(bare):
        return True
    if _SQL.match(bare) or _is_command(bare.split()):
        return not _PHRASE.search(bare)
    return bool(_SIGN.match(bare)) and not _has_words_in_a_row(bare)


def code_lines(lines: Sequence[str]) -> list[bool]:
    """Which of a text's lines are code, with those that belong to the code around them."""
    shapes = list(map(_shape, lines))
    if _Shape.CODE not in shapes:
        return [False] * len(lines)
    for index, line in enumerate(_without_long_comments(lines)):
        if shapes[index] is _Shape.EITHER and _is_sentence(line):
            shapes[index] = _Shape.PROSE
    if _Shape.PROSE in shapes:  # a comment that stands alone among sentences is a heading
        for index, shape in enumerate(shapes):
            neighbours = [*lines[max(index - 1, 0) : index], *lines[index + 1 : index + 2]]
            if shape is _Shape.COMMENT and not "".join(neighbours).strip():
                shapes[index] = _Shape.PROSE
    found = []
    for _, group in groupby(shapes, lambda shape: shape is _Shape.PROSE):
        run = list(group)
        found += [_Shape.CODE in run] * len(run)
    return found


def code_runs(text: str) -> Iterator[tuple[int, int]]:
    """The bounds of each run of a text's lines that is code."""
    if not _MAY_HAVE_CODE.search(text):
        return
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    are_code = code_lines(lines)
    for index in _web_page(lines):
        are_code[index] = True
    first = 0
    for is_run_of_code, run in groupby(are_code):
        last = first + len(list(run))
        if is_run_of_code:
            yield starts[first], starts[last] - 1
        first = last


def _web_page(lines: Sequence[str]) -> range:
    """The lines of a whole web page, if there is one among them."""
    starts = [index for index, line in enumerate(lines) if _PAGE_START.match(line)]
    ends = [index for index, line in enumerate(lines) if line.rstrip().lower().endswith("</html>")]
    return range(starts[0], ends[-1] + 1) if starts and ends else range(0)


def _shape(line: str) -> _Shape:
    text = line.strip()
    if is_code(text):
        return _Shape.CODE
    if _ITEM.match(line) or _OPTION_WITH_HELP.match(line):
        return _Shape.PROSE
    if not text or line.startswith(("  ", "\t")):
        return _Shape.EITHER
    if _COMMENT.match(text):
        return _Shape.COMMENT

    bare = _without_strings(text)
    first_word = bare.partition(" ")[0].rstrip(":")
    if bare.endswith((".", "?", "!")) or HAN_OR_KANA.search(bare):
        return _Shape.PROSE
    is_sql = len(first_word) > 1 and first_word.isupper() and not bare.endswith(":")
    if (is_sql and not _PHRASE.search(bare)) or bare.endswith(("{", ";")):
        return _Shape.EITHER
    is_title = first_word.strip("*").istitle() and "=" not in bare
    return _Shape.PROSE if is_title or _has_words_in_a_row(bare) else _Shape.EITHER


def _is_sentence(line: str) -> bool:
    """Whether a line is prose even if it is indented, as the text of a manual or of help is."""
    bare = _without_strings(line)
    if _COMMENT.match(bare) or not (bare[:1].isalpha() or bare.startswith("-")):
        return False
    if bare.endswith(tuple(WIDE_SENTENCE_ENDS)):
        return True
    is_long_or_ended = bare.endswith((".", "?", "!")) or _LONG_PHRASE.search(bare)
    return bool(is_long_or_ended) and _has_words_in_a_row(bare)


def _without_long_comments(lines: Sequence[str]) -> list[str]:
    """The lines without the docstrings and the comments that may run across them."""
    text = _LONG_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(lines))
    return text.split("\n")


def _without_strings(line: str) -> str:
    """A line with "" for each string, and without a comment at its end."""
    return _STRING_OR_COMMENT.sub(
        lambda match: "" if match[0][0].isspace() else '""', line[:_LONGEST_LINE].strip()
    )


def _has_words_in_a_row(bare: str) -> bool:
    is_statement = bare.endswith((";", "{"))
    for first, second, following in _NAMES_IN_A_ROW.findall(bare):
        is_declaration = is_statement and following and not first.islower()  # String name =
        if not (is_declaration or _KEYWORD.fullmatch(first) or _KEYWORD.fullmatch(second)):
            return True
    return False


def _is_command(tokens: Sequence[str]) -> bool:
    """Whether a line is a program's name, and mostly options, paths and pipes."""
    if not (tokens and tokens[0].islower() and tokens[0].isalnum()):
        return False
    arguments = sum(1 for token in tokens if _ARGUMENT.match(token))
    return arguments >= max(_FEWEST_ARGUMENTS, len(tokens) / 2)
