"""The recognisers of what is not prose, one for each kind.

Time stays linear in a text's length, since every repeat is bounded, or is possessive and stops
where the next attempt of its own kind would begin.
"""

import html
import re
import unicodedata
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS


class Role(Enum):
    """What a span is to the sentence around it."""

    WORD = auto()  # a part of its grammar, such as a link or a placeholder
    TERM = auto()  # a word from the glossary
    MARKUP = auto()  # no part of its grammar, such as an emoji
    OPENING = auto()  # markup that goes before the words that it styles
    CLOSING = auto()
    EMPHASIS = auto()  # opens and closes by turns, as ** does; `find_spans` says which
    BREAK = auto()  # markup that ends it, such as <li> or a block of code
    TEXT = auto()  # a way to write text, such as &apos;. The model reads that text instead


class Recogniser(NamedTuple):
    """A kind of span. Its patterns are for the regex package, in verbose mode."""

    role: Role
    opening: str  # quick to search for
    rest: str = ""
    closing: str = ""  # of a block, which may span lines; \1 is from the opening
    accepts: Callable[[str], bool] = bool


_CODE_SYMBOL = re.compile(r"""[\\^_={}$;|]|["']\s*:""")
_WORDS = re.compile(r"[^\W\d_]{2,}")


def _is_formula(text: str) -> bool:
    """Whether what lies between dollar signs is maths, and not the words between two prices."""
    inner = text.strip("$").removeprefix(r"\(").removeprefix(r"\[").rstrip("\\)]")
    if _CODE_SYMBOL.search(re.sub("[;|]", "", inner) if inner[:1].isdigit() else inner):
        return True
    has_words = " " in inner and any(len(word) > 2 for word in _WORDS.findall(inner))
    is_price = re.fullmatch(r"\d[\d.,]*+[^+*/<>-]*\s[^+*/<>-]*", inner)
    return bool(inner) and not (has_words or is_price or HAN_OR_KANA.search(inner))


def _is_code(text: str) -> bool:
    """Whether what lies between backticks is code, and not the words from one `quotation' on."""
    inner = text.strip("`")
    return not ("'" in inner and inner[-1].isspace() and not inner[0].isspace())


def _is_variable(text: str) -> bool:
    """Whether what lies between braces is a name or code, and not a remark."""
    is_prose = len(_WORDS.findall(text)) > 4 or re.search("[。！？，]", text)
    return bool(_CODE_SYMBOL.search(text[1:-1])) or not is_prose


def _is_tag(text: str) -> bool:
    """Whether it is a tag, and neither "a<b and c>d" nor "<Press any key>"."""
    prose = r"(?s)<[A-Z][a-z]+\s+\S+\s+\w|.*\s(and|or|but|then|&&|\|\|)\s"
    return "=" in text or not (re.match(prose, text) or HAN_OR_KANA.search(text))


def _is_text(entity: str) -> bool:
    """Whether an entity is a letter or punctuation, which cannot be taken for markup."""
    character = html.unescape(entity)
    if len(character) > 1 or character in r"#%*/@[\]_{}":
        return False
    return unicodedata.category(character)[0] in "LP" or character in INVISIBLE


INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # the soft hyphen, and spaces of no width

_FENCE_INDENT = r"(?<=^[ \t>]{0,40}(?:(?:[-*+]|\d{1,3}[.)])[ ]{1,4})?)"
_FENCE_INFO = r"[ \t]*+(?:[\w+\#.{-][^`\n]{0,200}+)?\r?$"
_FORMULA_GOES_ON = r"(?=[ \t]*+\r?$ | (?!.{0,500}?(?:\$\$|\\\])).{0,500}?[\\=^])"  # on a later line
_ATTRIBUTES = r"""(?:\s(?:"[^"]*+"|'[^']*+'|[^<>"'])*+|/)?>"""
_NAME = r"[A-Za-z][\w:.-]{0,60}+"
_BLOCK_ELEMENTS = """(?i:br|hr|p|div|li|ul|ol|d[ldt]|t[dhr]|table|caption|h[1-6]|title|option|button
    |blockquote|section|summary|figcaption)(?![\\w:.-])"""
_MATHS_ENVIRONMENTS = """(?:equation|align(?:at|ed)?|gather(?:ed)?|multline|eqnarray|displaymath
    |math|array|cases|split|[pbBvV]?matrix|verbatim|lstlisting|minted|tikzpicture)\\*?"""

CODE_AND_MATHS = [
    Recogniser(Role.BREAK, _FENCE_INDENT + r"(`{3,80})", _FENCE_INFO, r"^[ \t>]*+\1`*+(?=\s*?$)"),
    # Three tildes before a blank line divide a story's scenes, and more underline a title.
    Recogniser(
        Role.BREAK,
        _FENCE_INDENT + r"(~~~(?!~)|~{4,20}(?=[ ]?[a-z]))",
        r"[ ]?[\w+\#-]{0,30}+[ \t]*+\r?$(?!\n\r?\n)",
        r"^[ \t>]*+\1~*+(?=\s*?$)",
    ),
    Recogniser(Role.BREAK, r"<((?i:pre|script|style))(?=[\s>])", _ATTRIBUTES, r"(?i:</\1\s*+>)"),
    Recogniser(
        Role.WORD,
        r"<((?i:code|kbd|samp|tt|var|math|svg))(?=[\s>])",
        _ATTRIBUTES + "(?<!/>)",
        r"(?i:</\1\s*+>)",
    ),
    Recogniser(Role.MARKUP, "<!--", closing="-->"),
    Recogniser(  # but not the apostrophe of "don`t"
        Role.WORD,
        r"(?<!`)(`{1,2})(?!`)",
        r"(?!(?<=[A-Za-z]`)(?i:[dmst]|ll|re|ve)\b(?!`))(?:(?!(?<!`)\1(?!`)).)++\1",
        accepts=_is_code,
    ),
    Recogniser(Role.WORD, r"(?<!`)(`{3,6})(?!`)", r"(?s:(?!(?<!`)\1(?!`)).)++\1"),
    Recogniser(Role.BREAK, r"(?<=^[ \t]{0,40})\$\$", _FORMULA_GOES_ON, r"\$\$"),
    Recogniser(Role.BREAK, r"(?<=^[ \t]{0,40})\\\[", _FORMULA_GOES_ON, r"\\\]"),
    Recogniser(Role.WORD, rf"\\begin\{{({_MATHS_ENVIRONMENTS})\}}", closing=r"\\end\{\1\}"),
    Recogniser(Role.WORD, r"\$\$", r"(?s:(?!\$\$).)++\$\$", accepts=_is_formula),
    Recogniser(Role.WORD, r"\\\[", r"(?s:\\[^][]|[^\\])++\\\]", accepts=_is_formula),
    Recogniser(Role.WORD, r"\\\(", r"(?s:\\[^()]|[^\\])++\\\)", accepts=_is_formula),
    Recogniser(
        Role.WORD,
        r"(?<![0-9\\$])\$",
        r"(?:(?=\S)(?:\\.|[^\\$\n])++(?<=\S) | [ ](?=[^$\n]*?[\\^_=])[^$\n]++)\$(?![A-Za-z0-9{($])",
        accepts=_is_formula,
    ),
]

_IN_RUBY = r"(?=(?:(?!<ruby).){0,500}?</ruby>)"

# They come before tags and entities, of which they are special cases.
SPELLINGS = [
    Recogniser(Role.TEXT, rf"[{INVISIBLE}] | (?<=[A-Za-z])[\u200c\u200d] | <wbr[ ]?/?>"),
    Recogniser(Role.TEXT, r"<(?:ruby|/?rb)(?=[\s>])", _ATTRIBUTES + _IN_RUBY),
    Recogniser(Role.TEXT, "</ruby>", r"(?<=<ruby.{0,500})"),
    Recogniser(  # a reading
        Role.TEXT,
        r"<(r[tp])(?=[\s>])",
        _ATTRIBUTES + _IN_RUBY + r"(?:(?!</?r(?:[tpb]|uby)\b).)*+(?:</\1>)?",
    ),
    Recogniser(Role.TEXT, r"&(?!amp;\#?\w{1,32};)", r"\#?\w{1,32}+;", accepts=_is_text),
    Recogniser(Role.TEXT, r"(?<=\w)\\'"),
    Recogniser(  # a label's accelerator: "&Open", "E&xit" and "_Open", but not "R&D"
        Role.TEXT,
        r"[&_](?<=^[^&_\n]{0,60}.)",
        r"""(?:(?<![\w)]&)(?<=&)(?=\p{L})
            | (?<=\b\p{Lu}\p{Ll}*&)(?=\p{Ll})(?!(?<=\b.&).\b|.{0,60}\w[.!?]$)
            | (?<=(?<!\S)_)(?=\p{Lu}\p{Ll})) (?!\w++[;=]) (?=[^&_\n]{1,60}$)""",
    ),
]

_TARGET = r"""(?:
    \([ ]?(?:<[^<>\n]*+>|(?:[^\s()]|\([^\s()]*+\))*+)(?:[ ]++(?:"[^"\n]*+"|'[^'\n]*+'))?[ ]?\)
  | (?<![0-9]\])\[[a-z0-9 ._-]{0,100}+\])"""

MARKUP = [
    Recogniser(Role.WORD, r"<\d{1,6}/>"),  # stands for a word, such as code
    Recogniser(Role.OPENING, r"<\d{1,6}>"),
    Recogniser(Role.CLOSING, r"</\d{1,6}>"),
    Recogniser(Role.WORD, r"<(?=[\w.'+-]{1,64}+(?:@|://))", r"[^\s<>]++>"),
    Recogniser(Role.OPENING, r"<(?:v|lang)[ .]", r"[^<>]{1,100}+>"),  # WebVTT
    Recogniser(Role.MARKUP, r"<\d[\d:.]{1,12}>"),
    Recogniser(Role.BREAK, f"</?{_BLOCK_ELEMENTS}", _ATTRIBUTES, accepts=_is_tag),
    Recogniser(Role.CLOSING, "</", _NAME + r"\s?>"),
    Recogniser(Role.MARKUP, "<(?=[A-Za-z])", _NAME + _ATTRIBUTES + "(?<=/>)", accepts=_is_tag),
    Recogniser(Role.OPENING, "<(?=[A-Za-z])", _NAME + _ATTRIBUTES, accepts=_is_tag),
    Recogniser(Role.MARKUP, "<!", "[^<>]++>"),
    Recogniser(Role.WORD, "&", r"(?:amp;)?(?:[A-Za-z]\w{1,31}+|\#[xX]?[0-9A-Fa-f]{1,7}+);"),
    Recogniser(Role.MARKUP, r"\{\\", r"[^{}]++\}"),  # the styles of subtitles
    Recogniser(Role.EMPHASIS, r"\*{2,3} | (?<!~)~~(?!~)"),
    Recogniser(
        Role.EMPHASIS,
        r"([*_])",
        r"""(?<![A-Za-z0-9*_].)(?=[^\s*_][^*_\n]{0,200}+(?<=\S)\1(?![A-Za-z0-9*_]))
          | (?![A-Za-z0-9*_])(?<=(?<![A-Za-z0-9*_])\1(?=\S)[^*_\n]{1,201}(?<=\S).)""",
    ),
    Recogniser(Role.OPENING, r"\[([a-z]{1,12})(?=[]=])", r"[^][\n]*+\](?=.{0,500}?\[/\1\])"),
    Recogniser(Role.CLOSING, r"\[/[a-z]{1,12}\]"),  # BBCode, as is the one above
    Recogniser(Role.MARKUP, r"\[\^[\w-]{1,40}\]:?"),  # a footnote
    Recogniser(Role.OPENING, r"!?\[", rf"(?=(?:[^][\n]|\[[^][\n]*+\])*+\]{_TARGET})"),
    Recogniser(Role.CLOSING, r"\](?=[(\[])", _TARGET),
    Recogniser(Role.WORD, r"^[ ]{0,3}\[", r"[^][\n]++\]:[ ]*+[!-~]*?[/.\#][!-~]++(?=[ ]\"|\s*?$)"),
    Recogniser(Role.BREAK, r"\|"),  # between the cells of a table
    Recogniser(Role.MARKUP, r"[(（][&_][A-Za-z0-9][)）]"),  # an accelerator
]


def _balanced(depth: int) -> str:
    """A pattern for text whose braces are paired to some depth, or quoted as ICU does it."""
    inner = rf"|\{{{_balanced(depth - 1)}\}}" if depth else ""
    return rf"(?:'[{{}}][^'\n]{{0,100}}+'|[^{{}}]{inner})*+"


BALANCED = _balanced(11)  # six messages, one within another
ICU_OPENING = r"\{\s{0,40}\w{1,100}\s{0,40},\s{0,40}(?:plural|selectordinal|select)\s{0,40},"

TEMPLATES = [
    Recogniser(Role.WORD, ICU_OPENING, BALANCED + r"\}"),
    Recogniser(Role.WORD, r"\{\{\{?+", r"(?s:(?!\{\{|\}\}).)*+\}\}\}?"),
    Recogniser(Role.MARKUP, r"\{([%\#])", r"(?s:(?!\{[%\#]|\1\}).)*+\1\}"),
    Recogniser(Role.WORD, r"<([%?])", r"(?s:(?!<[%?]|\1>).)*+\1>"),
    Recogniser(Role.WORD, r"[$%\#]?\{", r"(?:[^{}\n]|\{[^{}\n]*+\})*+\}", accepts=_is_variable),
    Recogniser(Role.OPENING, r"\{"),
    Recogniser(Role.CLOSING, r"\}"),
    Recogniser(Role.WORD, r"(?<![A-Za-z0-9])\$", r"t?\([^()\n]++\) | [A-Za-z_][A-Za-z0-9_]*+\$?"),
    Recogniser(
        Role.WORD, "%", r"% | \#@\w{1,60}@ | [A-Z][A-Z0-9_]{2,60}+% | [a-z_]{3,60}+%(?![a-z])"
    ),
    Recogniser(  # printf and strftime, and then Qt
        Role.WORD,
        r"(?<![0-9])%",
        r"""(?:\d{1,2}\$|\([^()\s]{1,60}\)|\[\d{1,2}\])? (?:[-+\#0']|[ ](?=[\d.])(?<!\s%[ ])){0,5}
            (?:\d{1,4}|\*(?:\d{1,2}\$)?)? (?:\.(?:\d{1,4}|\*(?:\d{1,2}\$)?|(?=[efg]\b)))?
            (?:(?:hh?|ll?|[Lqjzt]|I32|I64)[diouxXeEfFgGaAcsn] | (?!L\d)[A-Za-z@])
          | (?<!\d\s%)[ ][dif](?![\w'’]) | L?\d{1,2}(?!\d)""",
    ),
]

_CONTROL_SEQUENCE = r"\[[0-?]*+[ -/]*+[@-~]"

ESCAPES = [
    Recogniser(
        Role.MARKUP,
        r"\x1b",
        rf"{_CONTROL_SEQUENCE} | [\]PX^_][^\x07\x1b]*+(?:\x07|\x1b\\) | [ -/]*+[0-~]",
    ),
    Recogniser(Role.MARKUP, r"\x9b[0-?]*+[@-~]"),
    Recogniser(Role.MARKUP, r"\\(?:e|0?33|(?:x|u00)1[bB])(?=\[)", _CONTROL_SEQUENCE),
    Recogniser(  # a command of TeX; only these few are not \n, \r or \t before a word
        Role.WORD,
        r"\\(?=[A-Za-z])",
        r"""(?:[A-Za-z]++(?=\{)(?<!\\[nNrth]) | (?![nNrt]|h[A-Z\W]|[xuU]\p{AHex}{2})[A-Za-z]++
            | (?:times|theta|tau|neq|nabla|newline|noindent|rho|rightarrow)\b)""",
    ),
    Recogniser(Role.BREAK, r"\\t"),
    Recogniser(Role.MARKUP, r'\\[nNrh"]'),
    Recogniser(Role.WORD, r"\\", r"x\p{AHex}{2} | u\p{AHex}{4} | U\p{AHex}{8} | [!-/:-@\[-`{-~]"),
]

_FILE_PART = rf"[^\W{UNSPACED_LETTERS}]"
_EXTENSIONS = """txt|md|rst|pdf|docx?|xlsx?|pptx?|[ct]sv|jsonl?|ya?ml|toml|ini|cfg|conf|xml|html?
    |css|py|[jt]sx?|java|cpp|rs|rb|php|sh|bat|exe|dll|log|zip|tar|gz|png|jpe?g|gif|svg|mp[34]|sql"""
# Chinese may name a folder or a file, but after a Latin name it is the sentence going on.
_FOLDER = rf"(?:(?:{_FILE_PART}|[.@+$%~*-])++|[{UNSPACED_LETTERS}][\w.-]{{0,40}}+)"
_FILE = rf"(?:\w{{1,40}}+\.(?:{_EXTENSIONS})(?![A-Za-z0-9])|(?:{_FILE_PART}|[.@+~*-])*(?<!\w\.))"
_PATH_START = r"(?<![A-Za-z0-9_./\\~@+*$%-])"

ADDRESSES = [
    Recogniser(
        Role.WORD,
        r"(?i:https?|s?ftp|file|ssh|git|s3|wss?):// | (?<![A-Za-z0-9])www\.",
        rf"""(?:&(?!(?:quot|[lr]dquo|[lg]t|nbsp|\#34);) | [!\#-%*-;=?-Z\\^-_a-z~]
          | [\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}] | ['|](?=[A-Za-z0-9])
          | (?<=[/=\#])(?<!(?://|www\.)[^/]{{1,255}}/)[{UNSPACED_LETTERS}]++
          | (?<=[/=\#_+-])(?:{_FILE_PART}(?<![0-9A-Za-z_]))++
          | \([^\s()]*+\) | \[[^][\s]*+\] | \{{[^\s{{}}]*+\}})+(?<![.,;:!?*])""",
    ),
    Recogniser(Role.WORD, r"data:(?=[a-z]{1,20}/)", r"[\w/+.=;-]{1,100}+,[A-Za-z0-9+/=%]++"),
    Recogniser(
        Role.WORD,
        r"(?<![A-Za-z0-9._%+-])(?:mailto:)?[A-Za-z0-9_](?=[A-Za-z0-9._%+'-]{0,63}+@)",
        r"[^@]*+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++",
    ),
    Recogniser(  # on Windows, where a folder's name may have spaces
        Role.WORD,
        _PATH_START + r"(?:[A-Za-z]:|\\\\[\w.-]{1,60}+|%\w{1,60}+%|\.\.?(?=\\[^nNrt\"]))\\",
        rf"(?:\\?{_FOLDER}(?:[ ][A-Z0-9(][\w()-]*+){{0,3}}\\)*+\\?{_FILE}",
    ),
    Recogniser(
        Role.WORD,
        _PATH_START + r"(?:~|\.\.?|[A-Za-z]:|\$[A-Z_]{1,60}+|(?<![\w)\]<])|(?=/[a-z]{1,30}+/))/",
        rf"(?=[A-Za-z_.]|(?<=[~.]/)\w)(?:{_FOLDER}/)*+{_FILE}(?:\#[\w-]++)?",
    ),
    Recogniser(  # a relative path is told from "and/or" by its extension
        Role.WORD,
        _PATH_START + r"(?=[A-Za-z0-9_./\\-]{1,200}?\.[a-z]{2})[A-Za-z0-9_.]",
        rf"[A-Za-z0-9_./\\-]{{0,200}}\.(?:{_EXTENSIONS})(?![A-Za-z0-9])",
    ),
]

_PICTURES = r"\p{Regional_Indicator}\p{Emoji_Modifier}\p{Extended_Pictographic}♪♫♬★☆\p{Cs}"

EMOJI = Recogniser(
    Role.MARKUP,
    rf"[\#*0-9]\uFE0F?\u20E3 | \p{{Regional_Indicator}}{{2}} | [{_PICTURES}]",
    r"[\uFE0E\uFE0F\u200D\U000E0020-\U000E007F]*+",
)

# Of those that match at one place, the first wins.
RECOGNISERS = [*CODE_AND_MATHS, *SPELLINGS, *ADDRESSES, EMOJI, *MARKUP, *TEMPLATES, *ESCAPES]

# Every span has one of these. Most lines have none, and need no closer look.
SIGNS = rf"""[\x1b\x9b$%&*/<@[\\\]_`{{|}}~\u200c\u200d\u20E3{INVISIBLE}{_PICTURES}]
    | \.[a-z]{{2}} | www\."""
