"""Read the numbers of a text as values, from figures, words, Chinese numerals and months.

A numeral is often ambiguous: 7.30 is a time or a price, and 十分 is ten minutes or "very". So each
`Number` lists every value that it may have, and says how surely it is a number at all.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from enum import IntEnum
from functools import cache, lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

import regex
from kanjize import kanji2number
from text_to_num import alpha2digit

from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.scripts import UNSPACED_LETTERS

Value = Decimal | int | str  # a string is figures that match only their own copy


class Certainty(IntEnum):
    """How surely a translation must have a number."""

    IMPLIED = 0  # "a dozen", "one": explains a number on the other side, and asks for none
    POSSIBLE = 1  # "second", 十分: may be an ordinary word
    SPELT = 2
    FIGURES = 3


class Number(NamedTuple):
    """One number of a text."""

    values: frozenset[Value]
    certainty: Certainty
    metric: tuple[float, ...] = ()  # its values in metric units, if it is in imperial ones

    @property
    def amounts(self) -> list[Decimal]:
        """Its values that are numeric."""
        return _amounts(self.values)


_TEXT2NUM_LANGUAGES = ("da", "de", "en", "es", "fr", "it", "nl", "pt")
_LONGEST = 32  # characters of a numeral that has a value; 9999兆 and all its digits takes 31

_SUPERSCRIPT = re.compile("[²³]")  # of m² and m³
_FIGURES = r"\d{1,3}(?:[ '’]\d{3}(?!\d))++(?:[.,]\d++)?|\d++(?:[.,]\d++)*+"
_GROUPED = re.compile(r"([1-9]\d{0,2}(?:\d\d|([,. '’]))(?:\d{2,3}\2)*\d{3})(?:(?!\2)[.,](\d+))?")
_CLOCK = re.compile(r"([01]?\d|2[0-4])\.([0-5]\d)")
_AFTER_HOUR = re.compile(r"[:.]\d\d| ?(?:[点點時时시]|h\b|h\d|Uhr|heures|horas|uur)")
_AFTER_DECADE = re.compile(r"['’]?s\b|er| ?年代")

_HAN_DIGITS, _HAN_UNITS = "〇零一二两兩三四五六七八九", "十百千万萬亿億兆"
_HAN_TO_KANJIZE = str.maketrans("零两兩萬亿", "〇二二万億", " ,多余餘")
_HAN_PART = rf"\d[\d,.]{{0,15}}+ ?[多余餘]?(?=[{_HAN_UNITS}])|[{_HAN_DIGITS}]"
_HAN_NUMERAL = (
    rf"(?:{_HAN_PART}|[{_HAN_UNITS}]|(?<=[十百千])[多余餘](?=[万萬亿億]))++"
    rf"(?:(?<=[{_HAN_UNITS}])\d{{1,4}}(?![\d.])"
    rf"|[点點・][{_HAN_DIGITS}]++(?![十刻分])[万萬亿億]*)?"
)
_COUNTER = re.compile(
    "[多余餘]?(?:[个個人名位岁歲歳才年月日号號天点點時时秒次回度倍本张張只隻条條件台辆輛家栋棟层層階楼樓"
    "页頁杯瓶种種枚冊匹元块塊円米岁票]|小[时時]|分[钟鐘間之の]|公[里斤尺]|英[里尺寸镑]|[美欧歐日]元"
    "|[周週]|[ヶかカ]月|ドル|キロ)"
)
_PREFIXED_UNITS = tuple("米克瓦卡")  # as in 千米
_NOT_A_COUNT = re.compile(r"(?:星期|[周週]|[礼禮]拜|[数數几幾何上成])$")
_ERAS = {"昭和": 1925, "平成": 1988, "令和": 2018, "民国": 1911, "民國": 1911}

_IMPERIAL = {  # each unit in the metric one that takes its place: cm, m, km, kg, g, l, ha, °C
    r"inch|Zoll|pouce|英寸|インチ": 2.54,
    r"f(?:oo|ee)?t\b|Fuß|pied|英尺|フィート": 0.3048,
    r"yard|Yard|[码碼]|ヤード": 0.9144,
    r"mile|mph|Meile|英里|マイル": 1.609,
    r"pound|lb|Pfund|livre|磅|ポンド": 0.4536,
    r"ounce|oz\b|Unze|盎司|オンス": 28.35,
    r"gallon|Gallone|加[仑侖]|ガロン": 3.785,
    r"acre|Acre|英[亩畝]|エーカー": 0.4047,
    r"degree|[°o]F\b|Grad Fahrenheit|[华華]氏": 5 / 9,
}
_IMPERIAL_UNIT = re.compile(
    r"(?:(?: to | or |[-–])[\d.]+)?[ -]?(?:{})".format("|".join(map("({})".format, _IMPERIAL)))
)

_MINUS = re.compile(
    rf"(?:(?<![^\W{UNSPACED_LETTERS}]|-)[-−][$€£¥]?|−"  # not the hyphen of COVID-19
    r"|(?i:\bminus|\bминус) |(?:零下|[负負]|マイナス|氷点下|영하) ?"
    r"|(?P<doubtful>(?<!\w)–|\b(?:negative|moins|menos|meno|min) ))$"
)
_BELOW_ZERO = re.compile(r"\D{0,20}? (?:(below (?:zero|freezing)|unter [Nn]ull)|below\b|sous z)")
_RANGE_START = re.compile(r"\d ?((?:[%°]|[^\W\d]){0,2}?) ?$")
_RANGE = re.compile(r" ?(?:[-–~〜至到或]|から|[^\W\d]{1,4} )[ $€£¥]*")

# What CLDR lacks: the press's abbreviations, and words that stand for a number.
_SCALES = {"hundred": 2, "k": 3, "m": 6, "mn": 6, "mln": 6, "bn": 9, "tn": 12}
_IMPLIED = {
    r"\b(?:an?|once|another|single|per|each|every)\b": "1",
    r"half|halb|hälfte|demi|半": "0.5 30 50 6",
    r"quarter|viertel|quart|刻": "4 15 25 45 3",
    r"both|couple|pair|twice|doubl|twin|beide|paar|doppel|zweimal|[俩倆双雙]": "2",
    r"tripl|thrice|trio|dreimal|dreifach": "3",
    r"decade|jahrzehnt|décennie|teen": "10",
    r"dozen|dutzend|douzaine|noon|midnight|mittag|mitternacht|midi|minuit|正午|ダース": "12",
    r"fortnight": "2 14",
    r"century|jahrhundert|siècle|世[纪紀]": "100",
}
_IMPLYING = re.compile("|".join(f"({words})" for words in _IMPLIED))
_SPELT = regex.compile(r"(half an? )?(\d+(?:[.,]\d+)?)(?:( and a half)(?: (10{3,})\b)?)?(\.? ?\w?)")
_SUFFIX = re.compile(  # of a word that begins with a number, such as zehnjährig
    r"jährig|tägig|wöchig|monatig|stündig|minütig|prozentig|köpfig|stöckig|stellig|teilig|jarig"
    r"|fach|mal\b|fold"
)
_BLOCK = re.compile(r"(?s).{1,2000}+\S{0,100}")  # text2num takes quadratic time
_ALSO_WORDS = ("May", "March")  # months


class NumberReader:
    """A reader of the numbers in one language. It `reads_words` if it can parse them."""

    def __init__(self, code: str) -> None:
        self.language, self._han = plain_code(code), is_unspaced(code)
        self.reads_words = self._han or self.language in _TEXT2NUM_LANGUAGES
        self._point, self._scales, self._months = (
            (".", {}, {}) if self._han else _locale_data(self.language)
        )
        self._numeral = regex.compile(
            rf"(?=[\d{_HAN_DIGITS}{_HAN_UNITS}])(?:(?P<han>{_HAN_NUMERAL})|(?P<figures>{_FIGURES})"
            rf"(?:[ -]?(?P<scale>(?i:{_any_of(self._scales)}))(?:(?<=[가-힣])|(?![^\W\d])))?)"
        )
        # Each name looks back for its start. With \b in front, re would try at every character.
        months = _any_of(self._months, r"{0}(?<=\b{0})")
        self._month = re.compile(rf"({months})(?:\b|(?<=\w{{5}})(\w+))")

    def read(self, text: str) -> list[Number]:
        """The numbers that are written in a text."""
        text = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub("", text))
        matches = list(self._numeral.finditer(text))
        numbers = list(self._numerals(text, matches)) if matches else []
        if self._months:
            numbers += map(self._named_month, self._month.finditer(text))
        if self.language in _TEXT2NUM_LANGUAGES:
            numbers += self._spelt(self._numeral.sub(";", text) if matches else text)
        return numbers

    def _numerals(self, text: str, matches: list[regex.Match[str]]) -> Iterator[Number]:
        """The numbers in figures or Chinese numerals. One may take its scale from the next."""
        carried: Decimal | int = 0
        exponents = pairwise([*map(self._exponent, matches), 0])
        for match, following, (own, onward) in zip_longest(matches, matches[1:], exponents):
            before, after = _context(text, *match.span())
            gap = text[match.end() : following.start()] if following else ""
            for values, certainty in self._readings(match, before, after):
                if carried:
                    values, carried = {carried + value for value in _amounts(values)}, 0
                if gap == " " and own > onward > 0:  # 1억 2000만 is one number
                    carried = max(_amounts(values), default=0)
                    continue
                if onward and not own and _RANGE.fullmatch(gap):
                    values |= _times(values, onward)  # 3 to 5 million
                yield _in_context(values, certainty, before, after)

    def _readings(
        self, match: regex.Match[str], before: str, after: str
    ) -> Iterator[tuple[set[Value], Certainty]]:
        """The values and the certainty of each number that a numeral holds."""
        if len(match["han"] or match["figures"]) > _LONGEST:
            yield {match[0]}, Certainty.FIGURES if match[0][0].isdecimal() else Certainty.IMPLIED
        elif match["han"]:
            if values := set(_han_values(match[0], after.startswith(_PREFIXED_UNITS))):
                yield values, _han_certainty(match[0], values, before, after)
            if len(parts := re.split("[点點・]", match[0])) > 1:  # 三点五 may be five past three
                yield {value for part in parts for value in _han_values(part)}, Certainty.IMPLIED
        elif scale := match["scale"]:
            plain = self._figure_values(match["figures"])
            is_unit = len(scale) == 1 and scale.isascii() and not before.endswith(tuple("$€£¥"))
            scaled = _times(plain, self._exponent(match))
            yield scaled | plain if is_unit else scaled, Certainty.FIGURES  # 5m may be metres
        else:
            yield from self._plain_figures(match[0], after)

    def _plain_figures(self, figures: str, after: str) -> Iterator[tuple[set[Value], Certainty]]:
        """Figures that may be a list, as a date or a time is, give a number for each part."""
        whole = self._figure_values(figures)
        if not self.reads_words:  # a scale may be in words that we do not know
            whole |= {big for power in range(3, 13) for big in _times(whole, power)}
        is_list = not whole or " " in figures or _CLOCK.fullmatch(figures)
        for part in re.findall(r"\d+", figures) if is_list else ():
            yield {*whole, int(part)}, Certainty.FIGURES if int(part) else Certainty.IMPLIED
        if not is_list:
            is_month = after.lstrip().startswith(("月", "월"))  # which others write as a word
            certainty = Certainty.SPELT if is_month else Certainty.FIGURES
            yield whole, Certainty.IMPLIED if figures == "00" else certainty  # 9:00 may be 9

    def _figure_values(self, figures: str) -> set[Value]:
        """The values of figures, or none if they are a list such as 1.2.3."""
        values: set[Value] = set()
        with suppress(ArithmeticError):
            values.add(Decimal(figures.replace(",", ".")))
        if not figures.isdecimal() and (grouped := _GROUPED.fullmatch(figures)):
            value = Decimal(re.sub(r"\D", "", grouped[1]) + "." + (grouped[3] or ""))
            if not values or not self.reads_words:
                return values | {value}
            # 1,500 is read by the language's rule, but a model that copies it has lost nothing.
            return {figures, *(values if self._point in figures else [value])}
        return values

    def _exponent(self, match: regex.Match[str]) -> int:
        """The power of ten that a numeral's scale word stands for."""
        if match["han"]:
            return sum({"万": 4, "萬": 4, "亿": 8, "億": 8}.get(unit, 0) for unit in match[0][-2:])
        return self._scales.get((match["scale"] or "").lower(), 0)

    def _named_month(self, match: re.Match[str]) -> Number:
        before, after = _context(match.string, *match.span())
        month, is_full = self._months[match[1]]
        dated = before.rstrip(" .")[-1:].isdecimal() or after.lstrip(" .")[:1].isdecimal()
        unambiguous = self.reads_words and match[1] not in _ALSO_WORDS
        sure = is_full and not match[2] and (dated or unambiguous)
        return Number(frozenset([month]), Certainty.SPELT if sure else Certainty.IMPLIED)

    def _spelt(self, text: str) -> Iterator[Number]:
        """The numbers of a text that has no figures."""
        words = _SUFFIX.sub(" {0[0]}".format, text)
        words = words.encode(errors="replace").decode()  # Rust takes no lone surrogate
        text = "".join([alpha2digit(block, self.language, 0) for block in _BLOCK.findall(words)])
        if text == words:
            return
        for match in _SPELT.finditer(text):
            half_of, figures, and_half, scale, suffix = match.groups()
            value = Decimal(figures.replace(",", "."))
            if and_half:
                value += Decimal("0.5")
            if scale:
                value *= int(scale)
            if half_of:
                value /= 2
            is_ordinal = suffix[:1] not in ("", " ")
            before, after = _context(text, match.start(), match.start(5))
            if value <= 1 or after.startswith(" of 100"):  # "one", and "tens of thousands"
                certainty = Certainty.IMPLIED
            elif value == 2 or is_ordinal or re.fullmatch("100+", figures):  # also "hundreds"
                certainty = Certainty.POSSIBLE
            else:
                certainty = Certainty.SPELT
            yield _in_context({value}, certainty, before, after)


reader = cache(NumberReader)


def implied_values(text: str) -> set[Value]:
    """The values that words such as "dozen" and "half" may stand for."""
    meanings = list(_IMPLIED.values())
    found = {match.lastindex or 0 for match in _IMPLYING.finditer(text.lower())}
    return {Decimal(value) for group in found for value in meanings[group - 1].split()}


def _any_of(words: Iterable[str], form: str = "{}") -> str:
    longest_first = map(re.escape, sorted(words, key=len, reverse=True))
    return "|".join(map(form.format, longest_first)) or "(?!)"


def _context(text: str, start: int, end: int) -> tuple[str, str]:
    return text[max(start - 12, 0) : start], text[end : end + 32]


def _in_context(values: set[Value], certainty: Certainty, before: str, after: str) -> Number:
    """The number with its sign, and the other values that an hour, a year or a share may have."""
    for value in _amounts(values):
        if 12 < value <= 24 and _AFTER_HOUR.match(after):
            values.add(value - 12)
        elif 1900 <= value < 2100 and value % 10 == 0 and _AFTER_DECADE.match(after):
            values |= {value % 100, value // 100 + 1}  # the 1980s are 20世纪80年代
        elif after.startswith(("成", "割", "折")):  # tenths, and 八折 is 20% off
            share = value * 10 if value < 10 else value
            values |= {share, 100 - share}
        elif era := _ERAS.get(before[-2:]):
            values.add(era + value)
    negatives: set[Value] = {f"-{value}" if isinstance(value, str) else -value for value in values}
    if minus := _MINUS.search(before):
        start = _RANGE_START.search(before, 0, minus.start())  # as in 3岁-5岁, or 5 minus 3
        in_range = start and (start[1] in "%日" or after.lstrip().startswith(start[1]))
        values = values | negatives if in_range or minus["doubtful"] else negatives
    elif below := _BELOW_ZERO.match(after):
        values = negatives if below[1] else values | negatives
    return Number(frozenset(values), certainty, _in_metric(values, after))


def _in_metric(values: set[Value], after: str) -> tuple[float, ...]:
    if not (unit := _IMPERIAL_UNIT.match(after)) or not unit.lastindex:
        return ()
    sizes = list(map(float, _amounts(values)))
    if unit.lastindex == len(_IMPERIAL):  # Fahrenheit: a temperature, or a difference of two
        sizes += [size - 32 for size in sizes]
    return tuple(size * list(_IMPERIAL.values())[unit.lastindex - 1] for size in sizes)


def _times(values: set[Value], exponent: int) -> set[Value]:
    return {value * 10**exponent for value in _amounts(values)}


def _amounts(values: Iterable[Value]) -> list[Decimal]:
    return [Decimal(value) for value in values if not isinstance(value, str)]


@lru_cache(maxsize=4096)
def _han_values(numeral: str, is_before_unit: bool = False) -> frozenset[Value]:
    """The values of a numeral with Chinese characters, or none if it is ill-formed, as 万一 is."""
    numeral = numeral.translate(_HAN_TO_KANJIZE).replace("万億", "兆")
    if decimal := re.fullmatch("(.+)[.点點・]([^十百千万億兆]+)(.*)", numeral):  # kanjize rounds
        with suppress(ValueError):
            whole, fraction, unit = decimal.groups()
            digits = "".join(str(kanji2number(digit)) for digit in fraction)
            value = Decimal(f"{kanji2number(whole)}.{digits}") * kanji2number(f"1{unit}")
            return frozenset([value])
    forms = {numeral}
    if short := re.search(
        r"([百千万])[一二三四五六七八九\d]$", numeral
    ):  # 一百五 is 150 in Chinese
        forms.add(numeral + {"百": "十", "千": "百", "万": "千"}[short[1]])
    if pair := re.fullmatch("(.*?)([一二三四五六七八九])([一二三四五六七八九])(.*)", numeral):
        forms |= {pair[1] + digit + pair[4] for digit in pair.group(2, 3)}  # 七八十: 70 or 80
    if numeral[-1] == "兆" or (numeral[-1] == "千" and is_before_unit):
        forms.add(numeral[:-1])  # the prefix of a unit
    values: set[Value] = set()
    for form in filter(None, forms):
        with suppress(ValueError):
            values.add(Decimal(str(kanji2number(form))))
    return frozenset(values)


def _han_certainty(numeral: str, values: set[Value], before: str, after: str) -> Certainty:
    """Chinese numerals are parts of many words, so only a compound or a count is sure."""
    if numeral[0].isdecimal():
        return Certainty.FIGURES
    if _NOT_A_COUNT.search(before) or after.startswith(tuple("几幾数數")):
        return Certainty.IMPLIED
    if after.startswith("月"):
        return Certainty.SPELT
    if values <= {0, 1} or numeral[0] in _HAN_UNITS[1:]:
        return Certainty.IMPLIED
    is_compound = len(numeral) > 2 or (len(numeral) == 2 and numeral.strip(_HAN_DIGITS))
    is_count = values != {2} and (_COUNTER.match(after) or before.endswith(("第", "分之", "零下")))
    return Certainty.SPELT if is_compound or is_count else Certainty.POSSIBLE


def _locale_data(language: str) -> tuple[str, dict[str, int], dict[str, tuple[int, bool]]]:
    """From CLDR: the decimal point, each scale word's exponent, and each month's names."""
    from babel import Locale, UnknownLocaleError

    try:
        locale = Locale.parse(language)
    except (UnknownLocaleError, ValueError):
        return ".", _SCALES, {}
    scales = dict(_SCALES)
    for forms in locale.compact_decimal_formats.values():
        for patterns in forms.values():
            for size, pattern in patterns.items():
                if form := re.fullmatch(r"(0+)\s?([^0;]+)", pattern.pattern.replace("'", "")):
                    scales[form[2].lower().rstrip(".")] = len(size) - len(form[1])
    months = {
        spelling: (month, width == "wide")
        for width in ("abbreviated", "wide")
        for context in ("format", "stand-alone")
        for month, name in locale.months[context][width].items()
        for spelling in (name.rstrip("."), name.rstrip(".").title(), name.upper())
        if not re.search(r"\d", name)
    }
    return locale.number_symbols["latn"]["decimal"], scales, months
