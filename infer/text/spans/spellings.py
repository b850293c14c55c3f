"""Ways to write text that a model cannot read: entities, soft hyphens, ruby and access keys."""

import html
import unicodedata
from collections.abc import Iterator, Mapping

from sampan.infer.text.marked import Kind, Marked
from sampan.infer.text.spans.masks import Found, compiled
from sampan.infer.writing.scripts import has_chinese_or_japanese
from sampan.infer.writing.verbatim import ATTRIBUTES

ACCESS_MARKS = ("&", "_")
ESCAPED_AGAIN = ("&", '"', "'", "<", ">")  # since the file may forbid them bare

RUBY = rf"""
    (?: <(?:ruby|/?rb){ATTRIBUTES}
      | <(r[tp]){ATTRIBUTES} (?:(?!</?r(?:[tpb]|uby)\b).)*+ (?:</\1>)?     # with its reading
    ) (?=(?:(?!<ruby).){{0,500}}?</ruby>)
  | </ruby> (?<=<ruby.{{0,500}})
  | <wbr[ ]?/?>
"""

_INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # the soft hyphen, and spaces of no width
_SPELT = rf"""
    &(?:amp;)?\#?\w{{2,32}}+;
  | [{_INVISIBLE}]
  | (?<=[A-Za-z])[\u200c\u200d]     # other scripts need these joiners
  | (?<=\w)\\'
"""
_LONGEST_LABEL = 120  # characters of a menu's item or a button's text
_ACCESS_KEY = r"""
    (?<![\w)]) &(?=\p{L})                           # &Open
  | (?<!\S) _(?=\p{Lu}\p{Ll})                       # _Open
  | (?<=\b\p{Lu}\p{Ll}*) [&_] (?=\p{Ll}{2})         # E&xit, but not R&D
"""


def find_spelt(masked: str) -> Iterator[Found]:
    """The entities, escaped apostrophes and invisible characters.

    Those that stand for text are spellings. Any other might be taken for markup once it was read.
    """
    for match in compiled(_SPELT).finditer(masked):
        reading = "'" if match[0] == r"\'" else html.unescape(match[0])
        category = unicodedata.category(reading) if len(reading) == 1 else "unknown"
        if category == "Cf":
            yield Found(*match.span(), Kind.SPELLING)
        elif reading in ESCAPED_AGAIN or (category[0] in "LP" and not reading.isascii()):
            yield Found(*match.span(), Kind.SPELLING, reading=reading)
        else:
            yield Found(*match.span(), Kind.ASIDE if reading.isspace() else Kind.LITERAL)


def find_access_key(masked: str) -> Iterator[Found]:
    """The mark before the letter that chooses a menu's item. Only a short label has one."""
    is_label = len(masked) <= _LONGEST_LABEL and sum(map(masked.count, ACCESS_MARKS)) == 1
    match = compiled(_ACCESS_KEY).search(masked) if is_label else None
    if match and not compiled(r"\w++[;=]").match(masked, match.end()):  # an entity or a query
        yield Found(*match.span(), Kind.SPELLING)


def escaped(translation: Marked, escapes: Mapping[str, str]) -> Marked:
    """A translation with some characters written as its source wrote them."""
    return translation.with_text(translation.text.translate(str.maketrans(dict(escapes))))


def with_access_key(text: str, mark: str, letter: str) -> str:
    """Chinese and Japanese add the letter in brackets. Elsewhere it is the same, or the first."""
    letters = [place for place, character in enumerate(text) if character.isalpha()]
    if has_chinese_or_japanese(text) or not letters:
        end = len(text.rstrip(".…:："))
        return f"{text[:end]}({mark}{letter.upper()}){text[end:]}"
    place = next((at for at in letters if text[at].lower() == letter.lower()), letters[0])
    return text[:place] + mark + text[place:]
