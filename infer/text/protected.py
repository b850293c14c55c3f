"""Text that must come out exactly once and unchanged: links, placeholders, tags and emoji."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import regex

# Every repeat is bounded or possessive, so that time stays linear in a line's length.
_PROTECTED = regex.compile(
    r"""
    (?P<markup>
        </?(?:[A-Za-z][\w:.-]{0,60}|\d{1,3})
            (?:(?=[^<>=]{0,200}=|\s(?:open|hidden|selected|checked|disabled|required|readonly
                |multiple|controls|autoplay|autofocus|async|defer|reversed)\b)
              \s(?:"[^"]{0,4000}+"|[^<>"]){1,500}+|\s?/?)>
      | <(?:v|lang)[ .][^<>]{1,100}+> | <\d[\d:.]{1,12}>    # WebVTT's voices and times
      | <![^<>]{1,1000}+> | \{\\[^{}]{1,200}+\}              # comments, and subtitle styles
      | \x1b\[[0-9;]{0,20}m | \*{2,3}                       # terminal colours, Markdown's bold
      | (?:[\#*0-9]\uFE0F?\u20E3 | \p{Regional_Indicator}{1,2} | \p{Emoji_Modifier}
          | [\p{Extended_Pictographic}♪♫♬★☆\p{Cs}])[\uFE0E\uFE0F\u200D\U000E0020-\U000E007F]*+
    )
  | (?:(?i:https?|ftp)://|(?<![A-Za-z0-9])www\.)
        (?:[!#-&*-;=?-Z\\^-z|~\p{Latin}\p{Cyrillic}\p{Greek}] | '(?=[A-Za-z])
          | (?<=[/=\#])(?<!(?://|www\.)[^/]{1,255}/)[\p{Han}\p{Hiragana}\p{Katakana}ー]++
          | \([^\s()]{0,200}+\) | \[[^\s\[\]]{0,200}+\] | \{[^\s{}]{0,200}+\})+(?<![.,;:!?*])
  | (?<![A-Za-z0-9._%+-])(?:mailto:)?[A-Za-z0-9._%+-]{1,64}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++
  | \{\{\{?[^{}]{0,200}+\}\}\}? | [$%\#]\{[^{}]{0,200}+\} | \{[ ]?[^\s{}]{0,200}+[ ]?\}
  | (?<![0-9])%(?:\d{1,2}\$|\(\w{1,60}\))?[-+\#0]?\d{0,3}(?:\.\d{1,2})?(?:ll?|[hz])?[sdifuxXegcr@%]
  | &(?:[A-Za-z]{2,10}|\#x?[0-9A-Fa-f]{1,7}); | `[^`\n]{1,200}+`
    """,
    regex.VERBOSE,
)
_BLOCK_TAG = re.compile(r"(?i)</?(br|hr|p|div|li|ul|ol|t[dhr]|h[1-6]|title|option|button)\b")
_UNSPACED_LINK = regex.compile(r"(?i)(https?:|ftp:|www\.).*[\p{Han}\p{Hiragana}\p{Katakana}ー]$")
_LETTER = re.compile(r"[^\W\d_]")


class Span(NamedTuple):
    """A run of protected text."""

    start: int
    end: int
    markup: bool  # a tag or an emoji, which is no part of the sentence's grammar


def find_spans(text: str) -> list[Span]:
    """The protected spans of a text, in order."""
    return [Span(*match.span(), bool(match["markup"])) for match in _PROTECTED.finditer(text)]


def around(text: str, spans: Sequence[Span]) -> list[str]:
    """The text before, between and after the spans."""
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def mask(text: str, spans: Sequence[Span]) -> str:
    """The text at its own length, with no letter and no sentence end inside a span.

    Markup becomes blank, so it stays outside the sentences that it surrounds.
    """
    first, *rest = around(text, spans)
    parts = [first]
    for (start, end, markup), following in zip(spans, rest, strict=True):
        filler = "_" if not markup else "\t" if _BLOCK_TAG.match(text, start) else " "
        parts += [filler * (end - start), following]
    return "".join(parts)


def may_hold_prose(text: str) -> bool:
    """Whether a link ends in Chinese or Japanese, which may be the sentence going on."""
    return bool(_UNSPACED_LINK.match(text))


def has_block_tag(text: str) -> bool:
    """Whether the text has an HTML tag that ends a sentence."""
    return bool(_BLOCK_TAG.search(text))


def merge(sentence: str, spans: Sequence[Span]) -> list[Span]:
    """Join spans that have no word between them: a model keeps one more surely than three."""
    merged = [spans[0]]
    for span in spans[1:]:
        last = merged[-1]
        if _LETTER.search(sentence, last.end, span.start):
            merged.append(span)
        else:
            merged[-1] = Span(last.start, span.end, False)
    return merged


def runs_on(original: str, following: str) -> bool:
    """Whether a reader would take what follows, such as a German -Seite, for more of a link."""
    return any(
        span.start < len(original) < span.end for span in find_spans(original + following[:80])
    )
