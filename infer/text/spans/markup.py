"""The recognisers: for markup that holds spaces, clings to words, or comes in pairs.

All else that is not prose is left to the rule in `literals`. Each recogniser is given the mask of
a text, with the spans of those before it. Every repeat is bounded, or is possessive and stops where
the next attempt would begin, so time is linear in the text's length.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sampan.infer.text.marked import Kind
from sampan.infer.text.spans import spellings
from sampan.infer.text.spans.masks import LITERAL, Found, Recogniser, compiled
from sampan.infer.writing.punctuation import WIDE_SENTENCE_ENDS
from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS
from sampan.infer.writing.verbatim import ATTRIBUTES


@dataclass(frozen=True)
class _Pair:
    """A kind of pair. Its pattern matches the start, and looks ahead for the group `closing`."""

    pattern: str

    def __call__(self, masked: str) -> Iterator[Found]:
        closings: set[int] = set()
        for match in compiled(self.pattern).finditer(masked):
            start, end = match.span("closing")
            if match.start() not in closings and start not in closings:
                closings.add(start)
                yield Found(*match.span(), Kind.OPENING)
                yield Found(start, end, Kind.CLOSING, opening=match.start())


_TERMINAL_SEQUENCE = r"""
    (?:\x1b\[ | \x9b | \\(?:e|0?33|(?:x|u00)1[bB])\[) [0-?]*+[ -/]*+[@-~]   # such as a colour
  | \x1b[\]PX^_] [^\x07\x1b]*+ (?:\x07|\x1b\\)                              # such as a title
  | \x1b [ -/]*+[0-~]
"""
_EXPRESSION = r"""(?s)
    \{\{\{?+ (?:(?!\{\{|\}\}).)*+ \}\}\}?           # Jinja, Liquid, Vue
  | <([%?]) (?:(?!<[%?]|\1>).)*+ \1>                # ERB, PHP
  | \[\[ [^\[\]\n]{1,200}+ \]\]                     # a wiki's link
  | << (?=[^<>]*=) [^<>\n]++ >> (?:-?[\d.,]*\d)?    # a calculator's note, and its result
"""
_STATEMENT = r"""(?s)
    \{([%\#]) (?:(?!\{[%\#]|\1\}).)*+ \1\}          # Jinja, Liquid
  | \{\\ [^{}]++ \}                                 # the style of a subtitle
  | <![^<>]++>                                      # a document's type
  | <\d++:[\d:.]++>                                 # a time in WebVTT
  | [(（][&_][A-Za-z0-9][)）]                         # an access key, in Chinese or Japanese
"""
_CHAT_TOKEN = r"<[|｜][^\s<>]{1,60}[|｜]>"
_NOTE = r"""
    <(su[bp])\b[^<>]*+> .{0,200}? </\1>
  | \[\^[\w\-]{1,40}\]:?                            # a footnote in Markdown
  | (?<=\S) (?:\[[1-9]\d{0,2}\])++ (?![(\[])        # a citation
  | (?<=\S) [\p{Decomposition_Type=Super}\p{Decomposition_Type=Sub}®†‡--\p{L}]++
  | (?<=[\w ]) ::$                                  # before an example in reStructuredText
"""

_TAG = rf"<(?P<end>/)?(?P<name>[A-Za-z][\w:.\-]{{0,60}}+|\d{{1,6}}+(?=/?>)){ATTRIBUTES}"
_BLOCK_ELEMENT = """(?i)br|hr|p|div|li|[oud]l|d[dt]|t[dhr]|table|caption|h[1-6]|title|option
    |button|blockquote|section|summary|figcaption"""
_PROSE_IN_ANGLES = r"""(?s)
    <[A-Z][a-z]+ \s+ \S+ \s+ \w                     # <Press any key>
  | .* \s (?:and|or|but|then|&&|\|\|) \s            # a<b and c>d
"""


def _tags(masked: str) -> Iterator[Found]:
    """The tags of HTML and XML. One that has no partner stands for a word, as <file> does."""
    unclosed: dict[str, list[Found]] = {}
    for match in compiled(_TAG).finditer(masked):
        tag, name = match[0], match["name"].lower()
        if "=" not in tag and (compiled(_PROSE_IN_ANGLES).match(tag) or HAN_OR_KANA.search(tag)):
            continue
        found, waiting = Found(*match.span(), Kind.LITERAL), unclosed.setdefault(name, [])
        if compiled(_BLOCK_ELEMENT).fullmatch(name):
            yield found._replace(kind=Kind.BREAK)
        elif match["end"] and waiting:
            opening = waiting.pop()
            yield opening._replace(kind=Kind.OPENING)
            yield found._replace(kind=Kind.CLOSING, opening=opening.start)
        elif match["end"]:
            yield found._replace(kind=Kind.CLOSING)
        else:
            waiting.append(found)
    for waiting in unclosed.values():
        for found in waiting:
            clings_to_word = masked[found.end : found.end + 1].isalpha()
            yield found._replace(kind=Kind.OPENING) if clings_to_word else found


_LINK = r"""
    !?\[ (?= (?:[^\[\]\n] | \[[^\[\]\n]*+\])*+
      (?P<closing> \] (?:
          \([ ]? (?:[^\s()] | \([^\s()]*+\))*+ (?:[ ]++(?:"[^"\n]*+"|'[^'\n]*+'))? [ ]?\)
        | (?<![0-9]\]) \[[a-z0-9 ._\-]{0,100}+\]    # a reference, but not that of a[1][2]
    )))
"""
_BBCODE = r"\[([A-Za-z]{1,12}+) (?:=[^\[\]\n]*+)? \] (?=(?s:.{0,500}?) (?P<closing>\[/\1\]))"
_EMPHASIS = r"""
    (?<![A-Za-z0-9*_~\\/]) (\*{1,3}+ | _(?!_) | __(?=[^\W_]++[ ]) | ~~) (?=[^\s.,/)])
    (?=.{1,500}? (?<=[^\s*\\]) (?P<closing>\1) (?![A-Za-z0-9*]))
"""
_AROUND_PROSE = r"""
    \{ (?=[^{}]*+ (?P<closing>\}))                  # since `_VARIABLE` took the others
  | (?<!\w)< (?=\p{L}++[ ][^<>\n]*+ (?<=\w) (?P<closing>>))
"""

# Chinese may be a part of an address after a slash. Elsewhere it is the sentence going on.
_URL = rf"""
    (?: (?i:https?|s?ftp|file|ssh|git|s3|wss?):// | (?<![A-Za-z0-9])www\. )
    (?: [[!-~]--["'()<>\[\]`{{|}}]] | [\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}{LITERAL}]
      | ['|](?=[A-Za-z0-9])
      | \([^\s()]*+\) | \[[^\[\]\s]*+\] | \{{[^\s{{}}]*+\}}
      | (?<=[/=\#]) (?<!(?://|www\.)[^/]{{1,255}}/) [{UNSPACED_LETTERS}]++  # not right after a site
      | (?<=[/=\#_+\-]) [\p{{L}}\p{{M}}--{UNSPACED_LETTERS}]++
    )+ (?<![.,;:!?*])
"""
_NAME = rf"[[\w.@+$%~*\-]--[{UNSPACED_LETTERS}]]"
_FOLDER = rf"(?:{_NAME}++ | [{UNSPACED_LETTERS}][\w.\-]{{0,40}}+)"
_FILE = rf"(?:\w{{1,40}}+\.[a-z0-9]{{1,4}}+(?![A-Za-z.]\w) | {_NAME}*(?<!\w\.))"
_PATH = rf"""
    (?<![A-Za-z0-9_./\\~@+*$%\-])
    (?: (?:[A-Za-z]: | \\\\[\w.\-]{{1,60}}+ | %\w{{1,60}}+% | \.\.?(?=\\[^nNrt"])) \\
        (?:\\?{_FOLDER} (?:[ ][A-Z0-9(][\w()\-]*+){{0,3}} \\)*+ \\?   # a folder may have spaces
      | (?:~ | \.\.? | (?=/[a-z]{{1,30}}+/)) / (?:{_FOLDER}/)*+
    ) {_FILE}
"""

_TEX_COMMAND = r"(?:[a-z]++\{ | (?:times|theta|tau|text|neq|nabla|newline|noindent|rho|right))"
_TAB = rf"\\(?!{_TEX_COMMAND})t"
_ESCAPE = rf'\\(?!{_TEX_COMMAND})[nNr"]'
_VARIABLE = rf"""
    [$%\#]?\{{ (?: (?:[^\s{{}}{WIDE_SENTENCE_ENDS}，]++[ ]?){{0,4}}+   # up to four words,
                 | (?=[^{{}}\n]*?(?:[\\^_=$;|{{]|["']\s*:))           # or with a sign of code
                   (?:[^{{}}\n] | \{{[^{{}}\n]*+\}})*+
               ) \}}
"""
_SUBSTITUTION = r"""
    ^\|.*\|[ ]*$ (*SKIP)(*FAIL)                     # not in the row of a table
  | (?<![^\s(]) \| [A-Za-z][A-Za-z0-9 \-]{0,40}+ (?<=\w) \| (?![\w|])   # reStructuredText
"""
_DIRECTIVE = r"""
    (?<![0-9]) % (?: % | \#@\w{1,60}@ | [A-Z][A-Z0-9_]{2,60}+% | [a-z_]{3,60}+%(?![a-z])
      | (?:\d{1,2}\$ | \([^()\s]{1,60}\) | \[\d{1,2}\])?            # the argument
        [\-+\#0']{0,5} (?:\d{1,4}|\*(?:\d{1,2}\$)?)?                # flags and width
        (?:\.(?:\d{1,4}|\*(?:\d{1,2}\$)?))?                         # precision
        (?:(?:hh?|ll?|[Lqjzt])[diouxXeEfgs] | (?!L\d)[A-Za-z@])     # size and type
      | (?<!\d\s%) [ ]\d*[dif] (?![\w'’])                           # but not "5 % d'entre eux"
      | L?\d{1,2}(?!\d)                                             # Qt
    )
"""
_CALL_OR_LIST = r"""
    (?<![\w.]) [A-Za-z_][A-Za-z0-9_.]*+ \( (?=[^()\n]*?[,=]) (?&items) \)
  | \[ (?=[^\[\]\n]*?,) (?![A-Za-z]) (?&items) \]
    (?(DEFINE) (?P<items>
        (?: (?:"[^"\n]*+" | '[^'\n]*+' | [\w.*\-&&\p{ASCII}]++) (?:[ ]?[,=:][ ]?|(?=[)\]])) )++
    ))
"""
_PICTURES = r"""
    (?: (?: [\#*0-9]\uFE0F?\u20E3                   # a keycap
          | [[\p{So}\p{Emoji_Modifier}\p{Extended_Pictographic}\p{Cs}]--[°℃℉№\ufffd]]
        ) [\uFE0E\uFE0F\u200D\U000E0020-\U000E007F]*+
    )++
  | (?<!\S) [:;]-?[()] (?!\S)                       # a smiley
  | (?<=\p{L}) ~++ (?!\S)                           # a drawl: Hello~
"""

RECOGNISERS: list[Callable[[str], Iterable[Found]]] = [
    Recogniser(Kind.ASIDE, _TERMINAL_SEQUENCE),
    Recogniser(Kind.LITERAL, _EXPRESSION),
    Recogniser(Kind.ASIDE, _STATEMENT),
    Recogniser(Kind.BREAK, _CHAT_TOKEN),
    Recogniser(Kind.SPELLING, spellings.RUBY),
    _Pair(_LINK),
    Recogniser(Kind.ATTACHED, _NOTE),
    _tags,
    _Pair(_BBCODE),
    spellings.find_spelt,
    Recogniser(Kind.LITERAL, _URL, sign=r"://|www\."),
    Recogniser(Kind.LITERAL, _PATH, sign=r"[/\\]"),
    spellings.find_access_key,
    Recogniser(Kind.BREAK, _TAB),
    Recogniser(Kind.ASIDE, _ESCAPE),
    Recogniser(Kind.LITERAL, _VARIABLE),
    Recogniser(Kind.LITERAL, _SUBSTITUTION),
    _Pair(_AROUND_PROSE),
    Recogniser(Kind.LITERAL, _DIRECTIVE),
    Recogniser(Kind.LITERAL, _CALL_OR_LIST, sign=r"[(\[]"),
    Recogniser(Kind.BREAK, r"\|++"),  # between the cells of a table
    _Pair(_EMPHASIS),
    Recogniser(Kind.ASIDE, _PICTURES),
]

# Whatever they find has one of these. Most lines have none, and need no closer look.
SIGN = r"""
    [^\p{L}\p{M}\p{Nd}\s\p{Po}\p{Pd}\p{Pi}\p{Pf}()（）]
  | [%&*/\\†‡\u20E3] | :: | [:;]-?[()] | \.(?<=www\.) | \((?<=\w\()
"""
