"""gettext's PO and POT files. Empty translations are filled and marked fuzzy, and all else stays.

Entries are matched here: Babel and polib keep no layout, and both read an unclosed string as
valid, without its last character.
"""

import codecs
import gettext
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from io import BufferedIOBase
from typing import NamedTuple

import regex

from sampan.infer.errors import SampanError
from sampan.infer.formats.documents.document import Segment, is_utf8, read_document
from sampan.infer.formats.record import FormatOptions, Record
from sampan.infer.text.placeholders import NUMERIC
from sampan.infer.text.protected import find_spans
from sampan.infer.writing.languages import ANY, language_tag, plain_code

_STRING = r'"(?:[^"\\\n]++|\\[^\n])*+"'
_STRINGS = rf"(?:\s*+{_STRING})++"
_ENTRY = regex.compile(
    rf"""(?P<comments>(?:[ \t]*+\#(?!~).*+\n\s*+)*+)
    [ \t]*+(?P<context>msgctxt{_STRINGS}\s*+)?
    msgid(?P<singular>{_STRINGS})\s*+
    (?: msgid_plural(?P<plural>{_STRINGS})\s*+
        (?P<forms>(?:\s*+msgstr\s*+\[\s*+\d++\s*+\]{_STRINGS})++)
      | (?P<form>msgstr{_STRINGS}))
    [ \t]*+(?:\#.*+)?\r?(?:\n|\Z)(?!\s*+(?:"|msgstr|msgid_plural))""",
    re.VERBOSE,
)
# The strings of a header's field: the empty one at the start, or those up to a line end.
_FIELD_STRINGS = regex.compile(rf'\s*""|(?:\s*+{_STRING}(?<!\\n"))*+(?:\s*+{_STRING}|(?<="))')
_FORM = regex.compile(rf"msgstr[^\"]*+({_STRINGS})")
# Blank lines; an obsolete entry, with its comments; or comments at the end.
_COPIED = regex.compile(r"\s*\n|\s+\Z|(?:[ \t]*+#(?!~).*+\s*+)*+(?:[ \t]*#~.*+\n?|\Z)")
# Comments, any context, and the lines up to a blank one or the next entry.
_BROKEN = regex.compile(
    r"(?:#.*+\s*+)*+(?:msgctxt.*+\n(?:\".*+\n)*+(?=msgid))?"
    r".*+\n?(?:(?![ \t]*+(?:\r?\n|#|msgctxt\b|msgid\b)).++\n?)*+"
)
_FLAGS = re.compile(r"^[ \t]*#[,=](.*)", re.MULTILINE)
_FLAGS_PLACE = re.compile(r"^[ \t]*#\||\Z", re.MULTILINE)
_ESCAPES = regex.compile(r"(?:\\(?:[0-3]?[0-7]{1,2}|x[0-9A-Fa-f]{2}|[abfnrtv\"\\']))++")
_CONTROLS = {chr(code): f"\\{code:03o}" for code in range(32)}
_QUOTING = str.maketrans(
    _CONTROLS
    | {raw: f"\\{name}" for raw, name in zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True)}
)
_ONE = re.compile(r"(?<![\w.,%{])1(?![\w$}]|[.,]\d)", re.ASCII)
_CHARSET = re.compile(r"(?i)Content-Type:[^\"\n]*?charset=([\w:.-]+)")
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
# By the language of an entry's format flag, the characters that text must double.
_PRINTF = "awk c gcc-internal java-printf javascript lua objc perl php python ruby tcl"
_BRACES = "c++ csharp python-brace rust"
_RESERVED = dict.fromkeys(_PRINTF.split(), "%") | dict.fromkeys(_BRACES.split(), "{}")


class _Plurals(NamedTuple):
    """A language's plural forms."""

    forms: int
    of_one: int  # the form for n = 1
    is_shared: bool  # whether that form also serves numbers above 1, such as 21 in Russian


class _Entry:
    """An entry, as it was matched."""

    def __init__(self, found: regex.Match[str]) -> None:
        self.raw, self._found = found[0], found
        self.ids = [_value(strings) for strings in found.group("singular", "plural") if strings]
        self.is_header = self.ids == [""] and not found["context"]
        span = found.span("form" if found["form"] else "forms")
        self._start, self._end = (place - found.start() for place in span)
        self.forms = list(_FORM.finditer(self.raw, self._start, self._end))
        self.values = [_value(form[1]) for form in self.forms]
        self.is_empty = not self.is_header and not all(self.values) and bool(self.ids[0].strip())
        self.line_end = "\r\n" if "\r\n" in self.raw else "\n"

    @cached_property
    def texts(self) -> list[str]:
        """Its ids; and a singular again with 1 for its count, which a model takes for many."""
        counts = list(filter(NUMERIC.fullmatch, _placeholders(self.ids[0]))) if self.ids[1:] else []
        if len(counts) != 1 or _ONE.search(self.ids[0]):
            return self.ids
        return [*self.ids, self.ids[0].replace(counts[0], "1")]

    def used(self, plurals: _Plurals | None, translations: Sequence[str]) -> set[int]:
        """The places of the translations that fill a form."""
        places = enumerate(self._places(plurals, translations))
        return {place for index, place in places if not any(self.values[index : index + 1])}

    def _places(self, plurals: _Plurals | None, translations: Sequence[str]) -> list[int]:
        """For each form, the place of the translation that it is made from."""
        if not self._found["plural"]:
            return [0]
        assert plurals
        places = [1] * plurals.forms
        one, many = (_placeholders(text) for text in self.ids)
        if plurals.forms > 1 and (one == many or not plurals.is_shared):
            has_one = translations[2:] and len(_ONE.findall(translations[2])) == 1
            places[plurals.of_one] = 2 if has_one else 0
        return places

    def filled(self, plurals: _Plurals | None, translations: Sequence[str]) -> str:
        """The entry with the translations of its texts."""
        if list(translations) == self.texts:
            return self.raw  # for an empty entry, gettext shows the same
        places = self._places(plurals, translations)
        if 2 in places:
            count = next(filter(NUMERIC.fullmatch, _placeholders(self.ids[0])))
            translations = [*translations[:2], count.join(_ONE.split(translations[2]))]
        comments = self._found["comments"]
        flags = [flag.strip() for line in _FLAGS.findall(comments) for flag in line.split(",")]
        reserved = "".join(_RESERVED.get(flag.removesuffix("-format"), "") for flag in flags)
        texts = list(map(partial(_fitted, reserved), [*self.ids, self.ids[0]], translations))
        keyword = "msgstr[{}]" if self._found["plural"] else "msgstr"
        forms = [f"{keyword.format(n)} {self.quoted(texts[own])}" for n, own in enumerate(places)]
        for index, (form, value) in enumerate(zip(self.forms, self.values, strict=True)):
            if value:
                forms[index : index + 1] = [form[0]]
        if "fuzzy" not in flags:
            comments = self._fuzzy(comments)
        ids = self.raw[len(self._found["comments"]) : self._start]
        return comments + ids + self.line_end.join(forms) + self.raw[self._end :]

    def quoted(self, text: str) -> str:
        """A value's strings. As gettext does, it has one for each line."""
        lines = _lines(text)
        return self.line_end.join(map(_quoted, lines if len(lines) == 1 else ["", *lines]))

    def _fuzzy(self, comments: str) -> str:
        if flags := list(_FLAGS.finditer(comments)):  # of several lines, gettext reads the last
            place, new = flags[-1].start(1), " fuzzy," if flags[-1][1].strip() else " fuzzy"
        else:
            place, new = next(_FLAGS_PLACE.finditer(comments)).start(), f"#, fuzzy{self.line_end}"
        return comments[:place] + new + comments[place:]


def read_po(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """A record for each entry."""
    return read_document(file, options, partial(_parse, options), _declared_encoding)


def _parse(options: FormatOptions, source: str) -> Iterator[Segment]:
    parts = list(_split(source))
    entries = [part for part in parts if isinstance(part, _Entry)]
    header = next((entry for entry in entries if entry.is_header), None)
    fields = _fields(header.values[0] if header else "")
    changes, plurals = _header_changes(fields, entries, options)
    if changes and not header:
        line_end = entries[0].line_end
        blank = _Entry(*_ENTRY.finditer(f'msgid ""{line_end}msgstr ""{line_end}'))
        yield Segment("", write=lambda _: _with_fields(blank, changes) + line_end)
    for part in parts:
        if isinstance(part, Segment):
            yield part
        elif part is header:
            yield Segment(part.raw, write=lambda _: _with_fields(header, changes))
        elif options.is_output:
            yield Segment(part.raw, [part.values[0], part.values[-1], part.values[0]])
        elif part.is_empty:
            write, used = partial(part.filled, plurals), partial(part.used, plurals)
            yield Segment(part.raw, part.texts, write, used=used)
        else:
            held = [part.values[0], part.values[-1], part.values[0]]
            yield Segment(part.raw, is_record=True, held=held)


def _split(source: str) -> Iterator[_Entry | Segment]:
    position = 0
    while position < len(source):
        if found := _COPIED.match(source, position):
            yield Segment(found[0])
        elif found := _ENTRY.match(source, position):
            yield _Entry(found)
        else:
            found = next(_BROKEN.finditer(source, position))
            problem = "an entry is not valid. Is a quotation mark, a msgid or a msgstr missing?"
            yield Segment(found[0], problem=problem)
        position = found.end()


def _value(strings: str) -> str:
    """The text of a run of strings. Escapes in a row may be the bytes of one character."""
    text = "".join([string[1:-1] for string in regex.findall(_STRING, strings)])
    return _ESCAPES.sub(
        lambda run: (
            codecs.decode(run[0], "unicode_escape").encode("latin-1").decode(errors="replace")
        ),
        text,
    )


def _placeholders(text: str) -> list[str]:
    return sorted(text[span.start : span.end] for span in find_spans(text))


def _fitted(reserved: str, source: str, translation: str) -> str:
    """A translation as msgfmt wants it: with its source's outer line ends, and no new directive."""
    before, _, after = source.partition(source.strip("\n") or source or "\n")
    text = translation.strip("\n") or source.strip("\n")
    if any(text.count(sign) != source.count(sign) for sign in reserved):
        left = Counter(_placeholders(source))

        def doubled(found: re.Match[str]) -> str:
            left[found[0]] -= 1
            return (
                found[0]
                if left[found[0]] >= 0
                else re.sub(f"[{reserved}]", r"\g<0>\g<0>", found[0])
            )

        known = map(re.escape, sorted(left, key=len, reverse=True))
        text = re.sub("|".join([*known, f"[{reserved}]"]), doubled, text)
    return before + text + after


def _header_changes(
    fields: dict[str, str], entries: Sequence[_Entry], options: FormatOptions
) -> tuple[dict[str, str], _Plurals | None]:
    """The header's fields that must change, and the plural forms of what is filled."""
    changes = {}
    empty = [entry for entry in entries if entry.is_empty]
    charset = _CHARSET.match(f"Content-Type: {fields.get('content-type', '')}")
    if not (charset and is_utf8(charset[1])) and (
        empty or not all(e.raw.isascii() for e in entries)
    ):
        changes["Content-Type"] = "text/plain; charset=UTF-8"
    if options.is_output or not (empty and options.language):
        return changes, None

    target, declared = language_tag(options.language), plain_code(fields.get("language", ""))
    plurals = _plurals(fields.get("plural-forms", ""))
    if declared != plain_code(target):
        is_begun = any(any(entry.values) for entry in entries if not entry.is_header)
        is_template = declared == plain_code(options.source_language) and not is_begun
        if declared != ANY and not is_template:
            raise SampanError(
                f"{options.name} is a catalogue for {fields['language']}, and would be filled "
                f"with {target}. Give another --to, or mend its Language header."
            )
        changes["Language"] = target.replace("-", "_")
        plurals = plurals if is_begun else None
    if not plurals and ("plural-forms" in fields or any(entry.ids[1:] for entry in entries)):
        changes["Plural-Forms"] = _usual_plural_forms(target, options.name)
        plurals = _plurals(changes["Plural-Forms"])
    return changes, plurals


def _plurals(field: str) -> _Plurals | None:
    """What a Plural-Forms field says, unless it is a template's, or not valid."""
    with suppress(ValueError, ZeroDivisionError):
        if found := _PLURAL_FORMS.search(field):
            one, *more = map(gettext.c2py(found[2].strip()), range(1, 200))
            return _Plurals(int(found[1]), one, one in more) if one < int(found[1]) else None
    return None


def _usual_plural_forms(language: str, name: str) -> str:
    from babel.messages.plurals import PLURALS

    for code in (language.replace("-", "_"), language.partition("-")[0], plain_code(language)):
        if code in PLURALS:
            return "nplurals={}; plural={};".format(*PLURALS[code])
    raise SampanError(
        f"The plural forms of {language} are not known. Give {name} a Language header and a "
        "Plural-Forms header."
    )


def _with_fields(header: _Entry, changes: dict[str, str]) -> str:
    """The header with new values. The strings of its other fields stay as they are."""
    if not changes:
        return header.raw
    (start, end), parts = header.forms[0].span(1), []
    names = {name.lower(): name for name in changes}
    for strings in _FIELD_STRINGS.findall(header.raw, start, end):
        old = _lines(_value(strings))
        new = [line if line.endswith("\n") else f"{line}\n" for line in old]
        for place, line in enumerate(old):
            if name := names.pop(line.partition(":")[0].strip().lower(), None):
                new[place] = f"{name}: {changes[name]}\n"
        parts += [strings] if new == old else [header.line_end + _quoted(own) for own in new]
    parts += [header.line_end + _quoted(f"{own}: {changes[own]}\n") for own in names.values()]
    first = ' ""' * (parts[0][0] in "\r\n")
    return header.raw[:start] + first + "".join(parts) + header.raw[end:]


def _fields(header: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in header.split("\n"))
    return {name.strip().lower(): value.strip() for name, _, value in pairs}


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _quoted(line: str) -> str:
    return f'"{line.translate(_QUOTING)}"'


def _declared_encoding(source: str) -> str:
    found = _CHARSET.search(source)
    return found[1] if found else ""
