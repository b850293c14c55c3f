"""Source code that has no fence, told from prose by its shape.

In prose, words follow each other. In code an operator or a bracket parts any two names, unless one
is a keyword or a type. So a line is code if it has a sign of code, and no two such words in a row.
The lines around it that are no sentences, such as comments and `continue`, go with it.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import accumulate, groupby

from sampan.infer.writing.punctuation import STOPS
from sampan.infer.writing.scripts import HAN_OR_KANA

_KEYWORD = re.compile(
    """and|as|assert|async|auto|await|bool|boolean|break|case|catch|char|class|const|continue|def|del
    |do|double|elif|else|elsif|end|enum|except|export|extends|final|float|fn|for|foreach|from|func
    |function|if|implements|import|in|instanceof|int|interface|is|lambda|let|local|long|mut|namespace
    |new|not|of|or|package|print|private|protected|pub|public|puts|echo|raise|return|static|string
    |struct|switch|then|throws?|try|type|typeof|unsigned|using|val|var|void|while|with|yield""",
    re.VERBOSE,
)
_STRING_OR_COMMENT = re.compile(
    r"""(?<![^\W_fbr])(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')|\s(?:\#|//|/\*|--)\s.*"""
)
_NAMES_IN_A_ROW = re.compile(r"(?<!\w)(?=(\w++|\)) ++(\w++)([ ]?[=;,(){]?))")

# Code if no names are in a row.
_SIGN = re.compile(
    r"""
        [$A-Za-z_][\w.:>-]*+ \( (?!e?s\)) .* \) [;:]? $                     # f(x)
      | [$@a-z_] (?:[\w.,:*$ \[\]"()+-]|->){0,80} [/%|&]? = .                # x = 1
      | (?:[A-Z]\w*+[ <\[.] | [A-Z_]{2,}+[ ]) [^=]{0,80} = .* [;)\]'"] $     # List<T> x = y;
      | .* [\w)\]] [ ]? \{ $                                                 # a block opens
      | .* [=(\[._:+<] .* (?<!&\w\w) (?<!&\w{3}) (?<!&\w{4}) (?<!&\w{5}) ; $ # but not &amp;
      | (?:if|elif|while|def|class|except|with|for[ ].+[ ]in) [ ] .* : $
      | return [ ] .* [\[(*+;]
      | [\[{(] ["'\[{] .* [\]})] ,? $                                        # a list or a map
      | "[\w -]*+" [ ]?: [ ]? ["\[{\d]                                       # a line of JSON
    """,
    re.VERBOSE | re.ASCII,
)
# Code whatever follows.
_SURE_SIGN = re.compile(
    r"""
        \#include[ ]?[<"] | \#define[ ] | \#!/ | <\?php | >>>[ ] | \$[ ][a-z./]
      | (?:from[ ][\w.]++[ ])? import[ ] [\w.*]++ (?:,[ ]\w++)*+ (?:[ ]as[ ]\w++)? (?<!\.);? $
        (?<!import[ ]failed)
      | (?:def|function|func|fn) [ ] [\w.]++ [ ]? \(
      | (?:for|while|if|switch) [ ]? \( .* [;=<>] .* \)
      | SELECT [ ] (?:.*[ ])? (?:FROM[ ]|\*) .* [a-z;] | (?:INSERT[ ]INTO|DELETE[ ]FROM)[ ].*[a-z;]
      | UPDATE [ ] \S++ [ ] SET
      | (?:CREATE|ALTER|DROP) [ ] (?:TABLE|DATABASE|INDEX|VIEW) [ ] .*[a-z;(]
      | (?:sudo|apt|apt-get|awk|brew|cd|chmod|chown|conda|cp|curl|docker|gcc|git|grep|kubectl|ls
          |mkdir|mv|npm|npx|pip3?|rm|scp|sed|ssh|wget) [ ]
        (?!(?:.*[ ])?(?:is|are|was|has|can|the|to|not|failed)\b) .* (?<![a-z][.!?:]) $
    """,
    re.VERBOSE | re.ASCII,
)
_SQL_CLAUSE = re.compile(r"(?:SELECT|FROM|WHERE|JOIN|(?:GROUP|ORDER) BY) .*[a-z*]")
_ARGUMENT = re.compile(r"--?[A-Za-z]|[|<>]{1,2}$|&&$|[~.]?/\w|\$[A-Z{(]|\.$|\*")
_COMMENT = re.compile(r"""\s*(?:\#|//|/\*|\*/|--[ ]|@\w|\"\"\"|''')""")
_MAY_HAVE_CODE = re.compile(r"[=;({\[#$:]|\A\W*[a-z]|\n|[A-Z]{4} ")  # most lines of prose have none
_LONGEST_LINE = 2000  # characters that are read of a line
_FEWEST_ARGUMENTS = 2  # of a command that is known only by its shape: "try --help" is a message


class _Shape(Enum):
    CODE = auto()
    SENTENCE = auto()
    BLANK = auto()
    INDENTED = auto()
    COMMENT = auto()
    OTHER = auto()  # such as "end", or a heading


def is_code(line: str) -> bool:
    """Whether a line is code, as far as it shows alone."""
    bare = _STRING_OR_COMMENT.sub(_without_words, line[:_LONGEST_LINE].strip())
    if HAN_OR_KANA.search(bare):
        return False
    if _SURE_SIGN.match(bare) or _is_command(bare.split()):
        return True
    return bool(_SIGN.match(bare)) and not _has_words_in_a_row(bare)


def code_lines(lines: Sequence[str]) -> list[bool]:
    """Which of a text's lines are code, with those that belong to the code around them."""
    shapes = list(map(_shape, lines))
    if _Shape.CODE not in shapes:
        return [False] * len(lines)
    if _Shape.SENTENCE not in shapes:
        return [True] * len(lines)

    found = [shape is _Shape.CODE for shape in shapes]
    follows_code = False
    for index, shape in enumerate(shapes):
        if shape is not _Shape.BLANK:
            is_next_line = index > 0 and found[index - 1]
            goes_on = shape is _Shape.INDENTED or (is_next_line and shape is not _Shape.SENTENCE)
            found[index] = follows_code = found[index] or (follows_code and goes_on)
    for index in reversed(range(len(lines) - 1)):
        if found[index + 1] and shapes[index] in (_Shape.COMMENT, _Shape.INDENTED):
            found[index] = True
    return found


def code_runs(text: str) -> Iterator[tuple[int, int]]:
    """The bounds of each run of a text's lines that is code."""
    if not _MAY_HAVE_CODE.search(text):
        return
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    first = 0
    for is_run_of_code, run in groupby(code_lines(lines)):
        last = first + len(list(run))
        if is_run_of_code and starts[last] - 1 > starts[first]:
            yield starts[first], starts[last] - 1
        first = last


def _shape(line: str) -> _Shape:
    text = line.strip()
    if not text:
        return _Shape.BLANK
    if is_code(text) or (_SQL_CLAUSE.match(text) and not text.endswith(".")):
        return _Shape.CODE
    if line.startswith(("  ", "\t")):
        return _Shape.INDENTED
    if _COMMENT.match(text):
        return _Shape.COMMENT
    bare = _STRING_OR_COMMENT.sub(_without_words, text[:_LONGEST_LINE])
    first_word = bare.partition(" ")[0].rstrip(":")
    is_statement = _KEYWORD.fullmatch(first_word) or first_word.isupper() or bare[-1:] in "{;,"
    reads_as_prose = _has_words_in_a_row(bare) or (bare[-1:] in STOPS and bare[0].isalpha())
    ends_as_sentence = bare.endswith((".", "?", "!")) or HAN_OR_KANA.search(bare)
    if ends_as_sentence or (reads_as_prose and not is_statement):
        return _Shape.SENTENCE
    return _Shape.OTHER


def _without_words(string_or_comment: re.Match[str]) -> str:
    return "" if string_or_comment[0][0].isspace() else '""'


def _has_words_in_a_row(bare: str) -> bool:
    for first, second, following in _NAMES_IN_A_ROW.findall(bare):
        is_declaration = first[0].isupper() and following.strip() in ("=", ";", "(", ",", ")")
        is_declaration = is_declaration and bare.endswith((";", "{"))
        if not (is_declaration or _KEYWORD.fullmatch(first) or _KEYWORD.fullmatch(second)):
            return True
    return False


def _is_command(tokens: Sequence[str]) -> bool:
    """Whether a line is a program's name, and mostly options, paths and pipes."""
    arguments = sum(bool(_ARGUMENT.match(token)) for token in tokens[1:])
    is_name = bool(tokens) and tokens[0].islower() and tokens[0].isalnum()
    return is_name and arguments >= max(_FEWEST_ARGUMENTS, len(tokens) / 2)
