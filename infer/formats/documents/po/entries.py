"""A catalogue's entries: finding them in its source, and writing them with new values.

They are matched here, since Babel and polib keep no layout, and both read an unclosed string as
valid, without its last character.
"""

import codecs
import re
from collections.abc import Iterator, Mapping

import regex

from sampan.infer.formats.documents.document import Segment

_STRING = r'"[^"\\\n]*+(?:\\[^\n][^"\\\n]*+)*"'
_ONE_STRING = re.compile(_STRING)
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
_FLAGS_LINE = re.compile(r"^[ \t]*#,.*\n", re.MULTILINE)
_FLAGS_PLACE = re.compile(r"^[ \t]*#\||\Z", re.MULTILINE)
_TRANSLATORS_COMMENT = re.compile(r"^[ \t]*#(?![.:,=|]).*\n", re.MULTILINE)
_PREVIOUS = re.compile(r"^[ \t]*#\|.*\n", re.MULTILINE)  # the ids that a fuzzy entry was made for
_FUZZY = re.compile(
    r"^[ \t]*#,[ \t]*fuzzy[ \t]*\r?\n|(?<=#,)[ \t]*fuzzy[ \t]*,|,[ \t]*fuzzy(?![\w-])", re.MULTILINE
)
_ESCAPES = regex.compile(r"(?:\\(?:[0-3]?[0-7]{1,2}|x[0-9A-Fa-f]{2}|[abfnrtv\"\\']))++")
_CONTROLS = {chr(code): f"\\{code:03o}" for code in range(32)}
_QUOTING = str.maketrans(
    _CONTROLS
    | {raw: f"\\{name}" for raw, name in zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True)}
)


class Entry:
    """An entry, as it was matched."""

    def __init__(self, found: regex.Match[str]) -> None:
        self.raw, self._comments = found[0], found["comments"]
        self.ids = [_value(strings) for strings in found.group("singular", "plural") if strings]
        self.is_plural = len(self.ids) > 1
        self.key = f"{_value(found['context'] or '')}\x04{self.ids[0]}"  # as in a compiled file
        self.is_header = self.ids == [""] and not found["context"]
        start, end = found.span("forms" if self.is_plural else "form")
        self._start, self._end = start - found.start(), end - found.start()  # of the forms
        self._forms = list(_FORM.finditer(self.raw, self._start, self._end))
        self.values = [_value(form[1]) for form in self._forms]
        self.is_empty = not self.is_header and not all(self.values) and bool(self.ids[0].strip())
        self.line_end = "\r\n" if "\r\n" in self.raw else "\n"

    @classmethod
    def read(cls, source: str) -> "Entry":
        """The entry that some source begins with."""
        return cls(next(_ENTRY.finditer(source)))

    @classmethod
    def blank(cls, line_end: str) -> "Entry":
        """A header with no fields."""
        return cls.read(f'msgid ""{line_end}msgstr ""{line_end}')

    @property
    def flags(self) -> list[str]:
        """Its flags, such as fuzzy and c-format."""
        return [flag.strip() for line in _FLAGS.findall(self._comments) for flag in line.split(",")]

    @property
    def translators_part(self) -> list[str]:
        """All of it that a translator writes: the values, the comments, and whether it is fuzzy."""
        comments = map(str.strip, _TRANSLATORS_COMMENT.findall(self._comments))
        return [*self.values, *comments, str("fuzzy" in self.flags)]

    def merged(self, other: "Entry") -> str:
        """Its source with the translator's part of another version of it, as msgmerge gives it."""
        own = _PREVIOUS.sub("", _TRANSLATORS_COMMENT.sub("", self._comments))
        own = _FLAGS_LINE.sub(lambda line: _FUZZY.sub("", line[0]), own)
        comments = "".join([*_TRANSLATORS_COMMENT.findall(other._comments), own])
        comments += "".join(_PREVIOUS.findall(other._comments))
        if "fuzzy" in other.flags:
            comments = self._with_fuzzy(comments)
        ids = self.raw[len(self._comments) : self._start]
        return comments + ids + other.raw[other._start : other._end] + self.raw[self._end :]

    def has_form(self, number: int) -> bool:
        """Whether that form is translated already."""
        return number < len(self.values) and bool(self.values[number])

    def filled(self, values: Mapping[int, str]) -> str:
        """Its source, marked fuzzy, with values for some forms. Other empty forms are dropped."""
        forms = {n: form[0] for n, form in enumerate(self._forms) if self.has_form(n)}
        for number, value in values.items():
            keyword = f"msgstr[{number}]" if self.is_plural else "msgstr"
            lines = _lines(value)
            strings = lines if len(lines) == 1 else ["", *lines]  # as gettext writes them
            forms[number] = f"{keyword} {self.line_end.join(map(_quoted, strings))}"
        ids = self.raw[len(self._comments) : self._start]
        written = self.line_end.join(forms[number] for number in sorted(forms))
        comments = self._comments if "fuzzy" in self.flags else self._with_fuzzy(self._comments)
        return comments + ids + written + self.raw[self._end :]

    def with_fields(self, changes: Mapping[str, str]) -> str:
        """A header's source with new values. The strings of its other fields stay as they are."""
        if not changes:
            return self.raw
        start, end = self._forms[0].span(1)
        new_lines = {name.lower(): f"{name}: {value}\n" for name, value in changes.items()}
        parts = []
        for strings in _FIELD_STRINGS.findall(self.raw, start, end):
            old, new = _lines(_value(strings)), []
            for line in old:
                name = line.partition(":")[0].strip().lower()
                new.append(new_lines.pop(name, line.removesuffix("\n") + "\n"))
            parts += [strings] if new == old else [self.line_end + _quoted(line) for line in new]
        parts += [self.line_end + _quoted(line) for line in new_lines.values()]
        first_string = ' ""' if parts[0].startswith(("\r", "\n")) else ""
        return self.raw[:start] + first_string + "".join(parts) + self.raw[end:]

    def _with_fuzzy(self, comments: str) -> str:
        if lines := list(_FLAGS.finditer(comments)):  # of several, gettext reads the last
            place, new = lines[-1].start(1), " fuzzy," if lines[-1][1].strip() else " fuzzy"
        else:
            place, new = next(_FLAGS_PLACE.finditer(comments)).start(), f"#, fuzzy{self.line_end}"
        return comments[:place] + new + comments[place:]


def split_entries(source: str) -> Iterator[Entry | Segment]:
    """The entries of a catalogue, and segments for what is copied or broken."""
    position = 0
    while position < len(source):
        if found := _COPIED.match(source, position):
            yield Segment(found[0])
        elif found := _ENTRY.match(source, position):
            yield Entry(found)
        else:
            found = next(_BROKEN.finditer(source, position))
            problem = "an entry is not valid. Is a quotation mark, a msgid or a msgstr missing?"
            yield Segment(found[0], problem=problem)
        position = found.end()


def _value(strings: str) -> str:
    """The text of a run of strings. Escapes in a row may be the bytes of one character."""
    text = "".join([string[1:-1] for string in _ONE_STRING.findall(strings)])
    if "\\" not in text:
        return text
    return _ESCAPES.sub(
        lambda run: (
            codecs.decode(run[0], "unicode_escape").encode("latin-1").decode(errors="replace")
        ),
        text,
    )


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _quoted(line: str) -> str:
    return f'"{line.translate(_QUOTING)}"'
