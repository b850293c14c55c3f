"""The rule for literals: whatever is not a word or a number comes out as it went in.

A token is a run of characters between spaces. Without the punctuation around it, it is prose if it
is words and numbers, joined as prose joins them. Any other token is a literal.
"""

from collections.abc import Iterator
from functools import lru_cache

from sampan.infer.text.marked import Kind
from sampan.infer.text.spans import masks
from sampan.infer.text.spans.labels import AFTER_NAME, is_answer, names_something
from sampan.infer.text.spans.masks import LITERAL, Found, Recogniser, compiled
from sampan.infer.writing.languages import is_unspaced
from sampan.infer.writing.punctuation import WIDE_MARKS
from sampan.infer.writing.scripts import LETTERS_WITHOUT_SPACES

_ENDS = masks.OPENING + masks.CLOSING
_UNREAD = _ENDS + masks.UNSEEN  # a reader sees nothing there
_WITHOUT_UNREAD = str.maketrans("", "", _UNREAD)

# Beside spaces, these part tokens: other scripts' words, dashes, and punctuation beyond ASCII.
_BETWEEN_TOKENS = rf"""[\s\p{{Cc}}{masks.ASIDE}{masks.BREAK}{masks.LABEL}{LETTERS_WITHOUT_SPACES}
    [{WIDE_MARKS}--\w][\p{{P}}--\p{{ASCII}}--’‐‑·‰§]]""".replace("\n    ", "")
_TYPED_DASH = rf"(?<=[\p{{L}}--[{LETTERS_WITHOUT_SPACES}]]) (?:---?|\.\.\.) (?=\p{{L}})"
# Markup alone parts the links of a menu, or a card's title from its text: <b>Step</b>Open it.
_NEW_WORD_AFTER_TAG = rf"""
    (?<=\p{{Ll}}{{2}}[.:]?) [{_ENDS}]++ (?:[/>][{_ENDS}]++)? (?=\p{{Lu}}\p{{Ll}})
    (?<!\w[ ]{masks.OPENING}\p{{L}}+{masks.CLOSING})        # but: Use <mark>get</mark>Name
"""
_BETWEEN_WORDS = rf"(?:{_TYPED_DASH} | {_NEW_WORD_AFTER_TAG})"
# Most tokens of a language with spaces. They are prose, which takes no closer look to tell:
# well-known, l'Europe, à, 1,500. So are a, I and BBC before a word, where they label no choice.
ORDINARY_TOKENS = rf"""(?:
    ["“„]?+
    (?: [\p{{Lu}}\p{{Ll}}] (?: \p{{Ll}}++ | (?=['’]) | (?<=\P{{ASCII}})(?=[ ]) )   # a word,
        (?:['’\-]\p{{Lu}}?+\p{{Ll}}++)*+
      | [0-9]++ (?:[.,][0-9]++)*+                                       # a number,
      | (?:[aI] | \AA | [A-Z]{{2,}}+)                                   # or letters that are
        (?=[ ](?!{"|".join(AFTER_NAME)})[A-Za-z])                       # no label here
    )
    [,.:?!]?+ ["”“]?+ (?:[ ]|(?!\S))
)++"""
_TOKEN = rf"""
    {_BETWEEN_WORDS} (*SKIP)(*FAIL)
  | (?: (?!{_BETWEEN_WORDS}) [^{_BETWEEN_TOKENS}] )++
"""
_UNUSUAL_TOKEN = rf"(?<!\S) {ORDINARY_TOKENS} (*SKIP)(*FAIL) | {_TOKEN}"
_BEFORE = rf"""(?:
    [("'’\[,;!?·{_UNREAD}{masks.ATTACHED}] | \.{{2,}}+(?![/\\]) | `
  | [:\-*>]++(?=\p{{Lu}}\p{{Ll}}|I\b) (?<![^\-*>:]--)      # as a bullet or a speaker's dash
  | (?<=[{LETTERS_WITHOUT_SPACES}]) [.:](?![a-z])
)*+"""
_AFTER = rf"""(?r)(?:
    ["'’)\],;:!·{_UNREAD}{masks.ATTACHED}] | (?<=\w)--
  | (?<!/\.?)\. | (?<!\B-)\?                                # but not those of ../.. and -?
)*"""

_LETTER = rf"[\p{{L}}\p{{M}}\u200c\u200d{LITERAL}]"
_WORD = rf"{_LETTER}++ (?:['’`´·]{_LETTER}++)*+ (?:\((?:e?s|e?n?)(?<!\()\)?)?"  # don't, file(s)
_ABBREVIATION = r"(?:\p{L}{1,2}\.)+ (?:\p{L}\.?)? (?![\p{L}\d]) (?:['’]s)?"  # U.S., Ph.D.
_NUMBER = r"""
    [\-+−±]? (?:[A-Z]{0,3}\p{Sc} | [A-Z]?[a-z]{1,3}\.)? [\-−]?      # -5, US$5, No.5
    \.? [\d¼-¾⅐-⅞]++ (?:[.,:'’h][\d¼-¾⅐-⅞]++)*+
    (?: %\p{Ll}{3,}+ | [%‰+\p{Sc}] | :[ae]$                         # 5%off, 5%, Swedish 5:e
      | ['’°]?\p{L}*+ )                                             # 5th, 5°C, 1990's
"""
# Hasty English begins sentences with these. None is an extension, a domain or a usual attribute.
_CONNECTIVE = "(?:and|but|the|they|there|that|i|we|you|he|she|its|very|also|would)"
_JOINT = rf"""
    -/ | [\-‐‑/&,;]                                                 # e-mail, and/or, R&D
  | \*(?=in(?:nen)?$)                                               # Lehrer*innen
  | ["')]?[.!?:]++["'(]? (?=\p{{Lu}}\p{{Ll}}|[AI]\b|{LITERAL})      # a missing space
  | [!?]++ | (?<=\p{{Lu}}{{2}})\.(?=\p{{Lu}}{{4}})                  # also in other cases
  | (?<=^\p{{Lu}}\p{{L}}*):                                         # Note:this, but not key:value
  | \((?=\p{{L}}+$|\d{{4}}\)?$) | (?<=\p{{L}}{{2}})\)(?=\p{{L}}{{3}})     # a bracket with no space
  | (?<=\p{{L}}{{3}}) (?:[,:]" | "[,/\-]"?+ | "(?=\p{{L}}{{3}}))    # said:"no, "yes"/"no"
  | (?<=\p{{L}})['’](?=\d)                                          # l'11 settembre
  | \.\.?+ (?={_CONNECTIVE}(?:['’]|$))                              # good.but, unlike os.path
"""
_PART = f"(?:{_ABBREVIATION} | {_NUMBER} | {_WORD})"
_PROSE = rf"""
    (?: \((?=\p{{L}}{{2,}}+\)\p{{L}}{{3}}) )?                       # (re)build
    {_PART} (?:(?:{_JOINT}) {_PART})*+ [\-*°]?
  | -{{1,3}} | [/&%°℃℉№§] | [A-Z]{{0,3}}\p{{Sc}}
"""
# Code is written in ASCII. So with other letters, any of prose's marks may stand within a word,
# as in né(e)s or Hebrew's abbreviations. Only an extension shows it to be a name.
_PROSE_BEYOND_ASCII = r"""
    (?=.*?[\p{L}--\p{ASCII}--\p{Greek}]) (?!.*\.[a-z0-9]++$)
    \(? [\p{L}\d] [\p{L}\p{M}\d"'’().,;:!?·\-]*+
"""

# A name that is spelt as code is: TransportError, iPhone, userID or XMLParser, but not McDonald
# or PhDs.
_CAMEL_CASE = r"""
    [a-z] (?<!\b(?:Ma?c|D[aeiu]|L[aeo]|Van|Fitz)) [A-Z] (?!s\b) [a-z]
  | [a-z]{3}[A-Z]{2} | [A-Z]{3}[a-z]{3}
"""
_CAPITALS_WITHIN_WORDS = frozenset(["ga", "gd", "nd", "nr", "ss", "xh", "zu"])  # isiZulu, hÉireann

_OPERAND = rf"""
    \(*+ -? \p{{Sc}}? (?:\.?\d++(?:[.,:]\d++)*+[a-z]? | [A-Za-z] | {LITERAL}\d*+(?:[.,]\d++)*+)
    %? \)*+ (?![A-Za-z0-9'’])
"""
_SURE_OPERATOR = "[=+*×÷^<>≤≥≠≈]"

# 16 - 3 = 13 is one literal, or a model would rewrite its numbers, or lose its minus.
find_calculations = Recogniser(
    Kind.LITERAL,
    rf"""(?<![\w.,$'’&&\p{{ASCII}}])
    {_OPERAND} (?:[ ]? (?:(?P<sure>{_SURE_OPERATOR}=?) | [\-−–/x]) [ ]? {_OPERAND})++
    (*SKIP) (?(sure) | (*FAIL))
    """,
    sign=_SURE_OPERATOR,
)


def find_literals(masked: str, language: str) -> Iterator[Found]:
    """The tokens of a mask that are neither words nor numbers."""
    for token in compiled(_TOKEN if is_unspaced(language) else _UNUSUAL_TOKEN).finditer(masked):
        start, end = _without_punctuation(masked, *token.span())
        core = masked[start:end].translate(_WITHOUT_UNREAD)
        if len(core) == 1 and core.isascii() and core.isalpha():
            if names_something(masked, start, language):
                yield Found(start, end, Kind.LITERAL)
        elif core.isupper() and is_answer(masked, start, end):
            yield Found(start, end, Kind.LITERAL)
        elif core and not _is_prose(core, language):
            yield from _literal_parts(masked, start, end, language)


def _without_punctuation(masked: str, start: int, end: int) -> tuple[int, int]:
    """A token's bounds without the marks around it. A bracket stays if its partner is inside."""
    first = next(compiled(_BEFORE).finditer(masked, start, end)).end()
    last = next(compiled(_AFTER).finditer(masked, first, end)).start()
    if first == last:
        return first, last
    for opener, closer in ("()", "[]", '""', "''"):
        if opener == closer:
            surplus = masked.count(opener, first, last) % 2 if "=" in masked[first:last] else 0
        else:
            surplus = masked.count(opener, first, last) - masked.count(closer, first, last)
        while surplus > 0 and (place := masked.find(closer, last, end)) >= 0:
            last, surplus = place + 1, surplus - 1
        while surplus < 0 and (place := masked.rfind(opener, start, first)) >= 0:
            first, surplus = place, surplus + 1
    return first, last


@lru_cache(maxsize=4096)
def _is_prose(core: str, language: str) -> bool:
    if language not in _CAPITALS_WITHIN_WORDS and compiled(_CAMEL_CASE).search(core):
        return False
    return any(compiled(pattern).fullmatch(core) for pattern in (_PROSE, _PROSE_BEYOND_ASCII))


def _literal_parts(masked: str, start: int, end: int, language: str) -> Iterator[Found]:
    """A token that is not prose. Of CO2-free or l'iPhone, only the name is a literal."""
    if compiled(r"[^\W_]++(?:[\-'’][^\W_]++)++").fullmatch(masked, start, end):
        parts = compiled(r"[^\W_]++").finditer(masked, start, end)
        names = [part for part in parts if not _is_prose(part[0], language)]
        if names and not any(name[0].islower() for name in names):
            yield from (Found(*name.span(), Kind.LITERAL) for name in names)
            return
    if masked[start - 1 : start] + masked[end : end + 1] == "[]":  # an optional argument: [-h]
        start, end = start - 1, end + 1
    yield Found(start, end, Kind.LITERAL)
