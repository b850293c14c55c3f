"""Labels: the letters and markers of choices, answers and list items, and the gaps of columns."""

from collections.abc import Iterator

from sampan.infer.text.marked import Kind, Span
from sampan.infer.text.spans import masks
from sampan.infer.text.spans.masks import LITERAL, Found, Recogniser, compiled
from sampan.infer.writing.languages import ENGLISH, is_unspaced
from sampan.infer.writing.punctuation import CLOSERS, STOPS
from sampan.infer.writing.scripts import UNSPACED_LETTERS
from sampan.infer.writing.sentences import BULLET

ONE_LETTER_WORDS = frozenset("aeikosuvwyz")  # in some language that has the Latin script
_CHOICES = frozenset("ABCDEFGH")  # a later letter before a full stop is an initial, or Monsieur
_INTRODUCERS = ("(", "（", ":", "：")
AFTER_NAME = ("is", "and", "or")  # which follow no article
_PART_OF_WORD = r"""
    (?<=\b\p{L}\.\p{Zs}) \p{L}\. | \p{L}\.\p{Zs}\p{L}\.     # z. B.
  | \p{Ll}\.\p{Zs}\d                                        # c. 1900
  | (?<!['‘])\p{Ll}['’][«“"]                                # l'«ami»
  | X[光射線] | T恤 | Tシャツ | U[盘盤] | B超 | K歌
"""

_MARKUP = masks.OPENING + masks.CLOSING + masks.ASIDE
_BREAKS = rf"\t\n\r{masks.BREAK}"
_FIELD_START = rf"(?<=(?:\A|[{_BREAKS}])[ \u3000{_MARKUP}{masks.LABEL}]{{0,40}})"
_FIELD_END = rf"[ \u3000{_MARKUP}]*+(?:\Z|[{_BREAKS}])"
_SPACED_WORD = rf"[[\w{LITERAL}]--[{UNSPACED_LETTERS}]]+"
_WORD_BEFORE = rf"(?r) ({_SPACED_WORD}) ,? [\p{{Zs}}{_MARKUP}]+"
_WORD_AFTER = rf"""[\p{{Zs}}{_MARKUP}]+ ["'`“‘„«(\p{{Sc}}]? ({_SPACED_WORD})"""

HAN_DIGITS = "一二三四五六七八九"
_ROMAN_DIGITS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_HAN_NUMBER = f"(?:[二三]?十[{HAN_DIGITS}]?|[{HAN_DIGITS}])"  # up to 39, as far as lists go
_MARKER = rf"""
    (?<![A-Za-z0-9.(、]) (?![\dA-J]{{1,3}}、[\dA-J]{{1,3}}[、，和与两])     # 1、3、5 is no list
    (?:
        [(（\[【] (?P<name>[A-Za-zＡ-Ｚ]|\d{{1,3}}|[ivx]{{2,4}}) [)）\]】] (?!\()       # (a), （1）
      | (?P<name>[A-Ja-jＡ-Ｊ]|[ivx]{{1,4}})                                       # B.
        (?:[ ]?[)）] | [．、：] | [.:](?![!-~]|[ ]\p{{Ll}}\.) | \.(?=\d|[A-Z][a-z]))
      | (?P<name>\d{{1,3}}) (?:[)）、] | [.．](?=[ ]?[{UNSPACED_LETTERS}]))            # 1), 1、
      | [(（] (?P<name>{_HAN_NUMBER}) [)）] 、?                                       # （一）
      | (?P<name>{_HAN_NUMBER}) 、 (?![{HAN_DIGITS}十两])            # 一、 but not 三、四个人
      | (?P<name>[①-⒛❶-➓㈠-㈩])
    )
"""
# Any marker has one of these marks. A stop or a colon after two letters ends a word and not a
# marker, unless the last is the i, v or x of a Roman numeral.
_MARKER_SIGN = r"[.:)）\]】．、：①-⒛❶-➓㈠-㈩](?<![A-Za-z][a-hj-uwyz][.:])"

_SEVERAL_CHOICES = rf"""
    (?: {_FIELD_START} | (?<=[:：是为选][ ]?) ) A?B?C?D?E?F? (?=[.。]?{_FIELD_END})
"""

find_bullets = Recogniser(Kind.LABEL, rf"(?:\A|(?<=[{_BREAKS}])) [ ]*+ \K (?:(?:{BULLET})[ ]++)++")
find_blanks = Recogniser(Kind.LITERAL, r"[(（] (?<!\w\() [ \u3000]*+ [)）]")  # to be filled in
# Three spaces make a column, and so do two after the options that begin a line of help.
find_columns = Recogniser(
    Kind.BREAK,
    rf"""(?<=\S) (?: [ ]{{3,}}+
      | [ ]{{2}} (?<={_FIELD_START}(?:{LITERAL}[,\p{{Lu}} ]{{0,20}}?){{1,4}}[ ]{{2}})
    ) (?=\S)""",
)
# A colon or brackets set these literals apart, so the sentence does not need them.
find_outer_literals = Recogniser(
    Kind.LABEL,
    rf"""
        {LITERAL} (?<={_FIELD_START}.) [{LITERAL}, ]{{0,40}}+ : (?=[ ])              # %s: no file
      | (?<=[:：][ ]?) {LITERAL}(?:,?[ ]?{LITERAL}){{0,20}} (?=[.。]?{_FIELD_END})    # Answer: B
      | [(（] {LITERAL}[{LITERAL},; ]{{0,40}}+ [)）] (?={_FIELD_END})                 # Text (*.txt)
    """,
)


def find_markers(masked: str) -> Iterator[Found]:
    """The markers of items: one that begins a field, and each of a run such as A. B. C."""
    if not compiled(_MARKER_SIGN).search(masked):
        return
    markers = list(compiled(_MARKER).finditer(masked))
    is_label = [bool(compiled(_FIELD_START).match(masked, one.start())) for one in markers]
    for index in range(1, len(markers)):
        last, marker = markers[index - 1], markers[index]
        before_last = masked[max(last.start() - 3, 0) : last.start()].rstrip()
        begins_run = is_label[index - 1] or before_last[-1:] in STOPS + CLOSERS
        has_item = masked[last.end() : marker.start()].strip(" ,")  # unlike A. B. Smith
        if begins_run and has_item and _is_next(last["name"], marker["name"]):
            is_label[index - 1] = is_label[index] = True
    for marker, labels_item in zip(markers, is_label, strict=True):
        if labels_item:
            yield Found(*marker.span(), Kind.LABEL)


def in_roman_numerals(span: Span) -> Span | str:
    """A marker such as 一、 or （二） as other languages write it: I. or (II). Others stay."""
    marker = compiled(_MARKER).fullmatch(span.text) if span.kind is Kind.LABEL else None
    if not (marker and compiled(_HAN_NUMBER).fullmatch(marker["name"])):
        return span
    tens, ten, units = marker["name"].rpartition("十")
    roman = "X" * (1 + HAN_DIGITS.index(tens or "一")) if ten else ""
    roman += _ROMAN_DIGITS[HAN_DIGITS.index(units)] if units else ""
    return f"({roman})" if marker.start("name") else f"{roman}."


def is_answer(masked: str, start: int, end: int) -> bool:
    """Whether these capitals are the choices of an answer that has several, as in 答案：ACD."""
    answer = compiled(_SEVERAL_CHOICES).match(masked, start)
    return bool(answer and answer.end() == end)


def names_something(masked: str, place: int, language: str) -> bool:
    """Whether a lone letter names a choice or a variable, and is no word, initial or unit."""
    letter = masked[place]
    previous = compiled(_WORD_BEFORE).match(masked, max(place - 40, 0), place)
    following = compiled(_WORD_AFTER).match(masked, place + 1, place + 40)
    word_before, word_after = previous[1] if previous else "", following[1] if following else ""

    is_unit = word_before[-1:].isdigit()  # 5 m
    may_be_initial = letter.upper() not in _CHOICES or word_before.istitle()  # John F. Kennedy
    is_initial = may_be_initial and compiled(r"\.\p{Zs}\w").match(masked, place + 1)
    if is_unit or is_initial or compiled(_PART_OF_WORD).match(masked, place):
        return False
    if letter.lower() not in ONE_LETTER_WORDS:
        return True
    if letter == "I" or letter.islower():  # "So do I.", "il y a."
        if not word_after and masked[max(place - 2, 0) : place].rstrip().endswith(_INTRODUCERS):
            return True
        is_last = compiled(r"\.(?!\.)").match(masked, place + 1)
        is_no_article = language == ENGLISH and (is_last or word_after in AFTER_NAME)
        return letter != "I" and bool(len(masked) == 1 or is_unspaced(language) or is_no_article)
    is_mid_sentence = bool(word_before) and word_after.islower()
    return not word_after or is_mid_sentence or word_after in AFTER_NAME


def _is_next(name: str, following: str) -> bool:
    if name.isdecimal() and following.isdecimal():
        return int(following) == int(name) + 1
    return len(name) == len(following) == 1 and ord(following) == ord(name) + 1
