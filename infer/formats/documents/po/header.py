"""A catalogue's header: the language, the charset and the plural forms that it declares."""

import gettext
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.documents.document import is_utf8
from sampan.infer.formats.documents.po.entries import Entry
from sampan.infer.formats.record import FormatOptions
from sampan.infer.writing.languages import ANY, language_tag, plain_code

_CHARSET = re.compile(r"(?i)Content-Type:[^\"\n]*?charset=([\w:.-]+)")
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_IN_UTF8 = "text/plain; charset=UTF-8"
_OF_TEMPLATE = ("POT-Creation-Date", "Report-Msgid-Bugs-To")
_NEEDED = ("Language", "Plural-Forms")
_LOCALE_DETAILS = re.compile(r"[.@].*")  # a charset or a variant, as in sr_RS.UTF-8@latin


class Plurals(NamedTuple):
    """A language's plural forms."""

    forms: int
    of_one: int  # the form for n = 1
    is_shared: bool  # whether that form also serves numbers above 1, such as 21 in Russian


def declared_encoding(source: str) -> str:
    """The charset that a catalogue names, if any."""
    found = _CHARSET.search(source)
    return found[1] if found else ""


def header_changes(
    header: Entry | None, entries: Sequence[Entry], options: FormatOptions
) -> tuple[dict[str, str], Plurals | None]:
    """The header's fields that must change, and the plural forms of what is filled."""
    fields, changes = _fields(header.values[0] if header else ""), {}
    has_empty = any(entry.is_empty for entry in entries)
    charset = declared_encoding(f"Content-Type: {fields.get('content-type', '')}")
    if not is_utf8(charset) and (has_empty or not all(entry.raw.isascii() for entry in entries)):
        changes["Content-Type"] = _IN_UTF8
    if not (has_empty and options.language):
        return changes, None

    target, plurals = language_tag(options.language), _plurals(fields.get("plural-forms", ""))
    is_begun = any(any(entry.values) for entry in entries if not entry.is_header)
    if _needs_language(fields.get("language", ""), is_begun, options):
        changes["Language"] = target.replace("-", "_")
        plurals = plurals if is_begun else None
    if not plurals and ("plural-forms" in fields or any(entry.is_plural for entry in entries)):
        changes["Plural-Forms"] = _usual_plural_forms(target, options.name)
        plurals = _plurals(changes["Plural-Forms"])
    return changes, plurals


def merged_header(header: Entry, earlier: Entry) -> tuple[str, Plurals | None]:
    """A translator's header, with the fields that msgmerge takes from a template and any it lacks.

    Also its plural forms, which the entries that are filled must then have.
    """
    fields, changes = _fields(earlier.values[0]), {}
    for line in header.values[0].splitlines():
        name, _, value = map(str.strip, line.partition(":"))
        is_lacking = name in _NEEDED and not fields.get(name.lower())
        is_invalid = name == "Plural-Forms" and not _plurals(fields.get("plural-forms", ""))
        if name in _OF_TEMPLATE or is_lacking or is_invalid:
            changes[name] = value
    if not is_utf8(declared_encoding(earlier.values[0])):
        changes["Content-Type"] = _IN_UTF8
    plurals = changes.get("Plural-Forms") or fields.get("plural-forms", "")
    return earlier.with_fields(changes), _plurals(plurals)


def _needs_language(field: str, is_begun: bool, options: FormatOptions) -> bool:
    """Whether the Language field must be set to the target. One for another language is refused."""
    declared = plain_code(_LOCALE_DETAILS.sub("", field))
    if declared == plain_code(options.language):
        return False
    is_template = not is_begun and declared in (ANY, plain_code(options.source_language))
    if field and not is_template:
        raise SampanError.format(
            "{} is a catalogue for {}, and would be filled with {}. Change {target}, or "
            "mend its Language header.",
            options.name,
            field,
            language_tag(options.language),
        )
    return True


def _fields(header: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in header.split("\n"))
    return {name.strip().lower(): value.strip() for name, _, value in pairs}


def _plurals(field: str) -> Plurals | None:
    """What a Plural-Forms field says, unless it is a template's, or not valid."""
    with suppress(ValueError, ZeroDivisionError):
        if found := _PLURAL_FORMS.search(field):
            one, *more = map(gettext.c2py(found[2].strip()), range(1, 200))
            return Plurals(int(found[1]), one, one in more) if one < int(found[1]) else None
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
