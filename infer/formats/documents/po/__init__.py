"""gettext's PO and POT files. Empty translations are filled and marked fuzzy; all else stays."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from io import BufferedIOBase

from sampan.infer.formats.documents.document import Segment, read_document
from sampan.infer.formats.documents.po.entries import Entry, split_entries
from sampan.infer.formats.documents.po.format_strings import (
    count_directive,
    format_language,
    has_same_directives,
)
from sampan.infer.formats.documents.po.header import (
    Plurals,
    declared_encoding,
    header_changes,
    merged_header,
)
from sampan.infer.formats.record import (
    FormatFlag,
    FormatOptions,
    Record,
    Written,
    marked_of,
    text_of,
    writing,
)
from sampan.infer.results import Translation
from sampan.infer.text.marked import Marked

_SINGULAR, _PLURAL, _WITH_ONE = range(3)  # the indices of an entry's texts
_ONE = re.compile(r"(?<![\w.,])1(?!\w|[.,]\d)", re.ASCII)


def read_po(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """A record for each entry."""
    return read_document(file, options, partial(_parse, options), declared_encoding)


def _parse(options: FormatOptions, source: str) -> Iterator[Segment]:
    parts = list(split_entries(source))
    entries = [part for part in parts if isinstance(part, Entry)]
    given = next((entry for entry in entries if entry.is_header), None)
    changes, plurals = header_changes(given, entries, options)
    header = _Header(
        given or Entry.blank(entries[0].line_end if entries else "\n"), changes, plurals
    )
    if changes and not given:
        yield header.segment("")
        yield Segment("", write=writing(entries[0].line_end))
    for part in parts:
        if isinstance(part, Segment):
            yield part
        elif part is given:
            yield header.segment(part.raw)
        else:
            yield _entry_segment(part, header)


class _Header:
    """The header as it is written, and the plural forms that it declares."""

    def __init__(self, entry: Entry, changes: Mapping[str, str], plurals: Plurals | None) -> None:
        self._entry, self.plurals = Entry.read(entry.with_fields(changes)), plurals

    def segment(self, raw: str) -> Segment:
        """Its segment, given what the source has in its place."""
        entry = self._entry
        return Segment(
            raw,
            write=writing(entry.raw),
            starts_record=True,
            markup=entry.translators_part,
            key=entry.key,
            merged=self._merged,
        )

    def _merged(self, other: str) -> str:
        source, plurals = merged_header(self._entry, Entry.read(other))
        self.plurals = plurals or self.plurals
        return source


def _entry_segment(entry: Entry, header: _Header) -> Segment:
    segment = Segment(
        entry.raw,
        starts_record=True,
        markup=entry.translators_part,
        key=entry.key,
        merged=lambda other: entry.merged(Entry.read(other)),
    )
    if not entry.is_empty:
        return segment._replace(held=[entry.values[0], entry.values[-1], entry.values[0]])
    filler = _Filler(entry, header)
    return segment._replace(texts=list(map(text_of, filler.sources)), write=filler.write)


class _Filler:
    """Fills the empty forms of one entry.

    Its sources are the entry's ids, and a singular again with 1 for its count, since a model takes
    a placeholder for many.
    """

    def __init__(self, entry: Entry, header: _Header) -> None:
        self._entry, self._header = entry, header
        self._language = format_language(entry.flags, entry.is_plural)
        self.sources = [self._language.read(text) for text in entry.ids]
        singular = self.sources[_SINGULAR]
        self._count = count_directive(singular) if entry.is_plural else None
        if self._count and not _ONE.search(singular.text):
            self.sources.append(
                singular.replaced(lambda span: "1" if span == self._count else span)
            )

    def write(self, translations: Sequence[Translation]) -> Written:
        """The entry with its translations; or as it was, if one is not a valid format string."""
        translated = list(map(marked_of, translations))
        chosen = self._choose(translated)
        empty = {form: index for form, index in enumerate(chosen) if not self._entry.has_form(form)}
        unused = [index for index in range(len(translated)) if index not in empty.values()]
        if translated == self.sources:  # for an empty entry, gettext shows the same
            return Written(self._entry.raw, unused=unused)
        values = {}
        for form, index in empty.items():
            value = self._value(index, translated[index])
            if value is None:
                return Written(self._entry.raw, {index: FormatFlag.FORMAT}, unused)
            values[form] = value
        return Written(self._entry.filled(values), unused=unused)

    def _choose(self, translated: Sequence[Marked]) -> list[int]:
        """For each form, the index of the translation that it is made from."""
        if not self._entry.is_plural:
            return [_SINGULAR]
        plurals = self._header.plurals
        assert plurals
        chosen = [_PLURAL] * plurals.forms
        singular, plural = self.sources[:2]
        if plurals.forms == 1:
            return chosen
        if has_same_directives(singular, plural) or (
            not plurals.is_shared and self._language.fits_arguments(singular, plural)
        ):
            kept_one = translated[_WITH_ONE:] and len(_ONE.findall(translated[_WITH_ONE].text)) == 1
            chosen[plurals.of_one] = _WITH_ONE if kept_one else _SINGULAR
        return chosen

    def _value(self, index: int, translated: Marked) -> str | None:
        if index == _WITH_ONE and self._count and (one := _ONE.search(translated.text)):
            translated = Marked.of(translated[: one.start()], self._count, translated[one.end() :])
            index = _SINGULAR
        string = self._language.write(translated, self.sources[index])
        return None if string is None else _with_line_ends_of(self._entry.ids[index], string)


def _with_line_ends_of(source: str, translation: str) -> str:
    """msgfmt wants a translation to begin and end with a line end just where its source does."""
    words = source.strip("\n")
    before, _, after = source.partition(words) if words else (source, "", "")
    return before + (translation.strip("\n") or words) + after
