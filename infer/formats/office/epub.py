"""EPUB 2 and 3. Chapters and EPUB 3's contents are HTML; the package and the NCX are trees."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from io import BytesIO
from urllib.parse import unquote

from sampan.infer.errors import SampanError
from sampan.infer.formats.documents.document import read_document
from sampan.infer.formats.documents.html import parse_html
from sampan.infer.formats.documents.html.attributes import declared_encoding, direction
from sampan.infer.formats.lines import KEEP_BYTES
from sampan.infer.formats.office.blocks import NOT_IN_XML, Block, Member
from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.record import (
    BESIDE,
    FormatOptions,
    Record,
    Untranslated,
    Written,
    marked_of,
    writing,
)
from sampan.infer.results import Translation
from sampan.infer.text.marked import Kind, Marked, Text
from sampan.infer.writing.languages import language_tag, plain_code

_PACKAGE, _NCX = "application/oebps-package+xml", "application/x-dtbncx+xml"
_CHAPTERS = ("application/xhtml+xml", "text/html", "text/x-oeb1-document")
_ENCRYPTION = "META-INF/encryption.xml"
# These only bind a font to the book's identifier, which therefore stays.
_FONT_OBFUSCATIONS = ("http://www.idpf.org/2008/embedding", "http://ns.adobe.com/pdf/enc#RC")
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_PROGRESSION = "page-progression-direction"

_MAY_BE_VERTICAL = ("ja", "ko", "zh", "yue")
_VERTICAL = re.compile(r"(?i)(writing-mode\s*:\s*)(?:vertical-rl|tb-rl)")
_SVG_TEXT = re.compile(rb"<(?:\w+:)?text[\s>]")


def contents(container: Container, options: FormatOptions) -> Iterator[Block | Member]:
    """A book's title and description, and then its members in the order in which they are read."""
    _refuse_drm(container)
    seen: set[str] = set()  # renditions of a book may share members
    for path in _packages(container):
        package = container.xml(path)
        yield from _package_blocks(package, options)
        for name, media_type in _manifest(container, path):
            if name not in seen:
                seen.add(name)
                yield from _member_contents(container, name, media_type, package, options)


def _refuse_drm(container: Container) -> None:
    if _ENCRYPTION in container:
        methods = container.xml(_ENCRYPTION).iter("{*}EncryptionMethod")
        if any(method.get("Algorithm") not in _FONT_OBFUSCATIONS for method in methods):
            raise SampanError(f"{container.name} is encrypted by DRM. Use a copy that has none.")


def _packages(container: Container) -> list[str]:
    """The members that describe the book: one, or one for each of its renditions."""
    listed = container.xml("META-INF/container.xml").iter("{*}rootfile")
    paths = [one.get("full-path", "") for one in listed if one.get("media-type") == _PACKAGE]
    if not paths:
        raise container.damaged("it names no package")
    return [_find(container, "", path) or path for path in dict.fromkeys(paths)]


def _manifest(container: Container, path: str) -> Iterator[tuple[str, str]]:
    """A package's members with their media types: the spine's, and then the others."""
    package = container.xml(path)
    spine = {entry.get("idref"): at for at, entry in enumerate(package.iter("{*}itemref"))}
    items = sorted(package.iter("{*}item"), key=lambda item: spine.get(item.get("id"), len(spine)))
    for item in items:
        href = item.get("href", "")
        if name := _find(container, posixpath.dirname(path), href):
            yield name, item.get("media-type", "").partition(";")[0].strip().lower()
        elif item.get("id") in spine:
            raise container.damaged(f"its chapter {unquote(href)} is missing")


def _find(container: Container, folder: str, href: str) -> str | None:
    """The member that a link names. Makers differ in how they encode names, and compose accents."""
    for spelling in (unquote(href), unquote(href.partition("#")[0]), href):
        path = posixpath.normpath(posixpath.join("/", folder, spelling)).lstrip("/")
        for name in (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)):
            if name in container:
                return name
    return None


def _member_contents(
    container: Container, name: str, media_type: str, package: Element, options: FormatOptions
) -> Iterator[Block | Member]:
    if media_type in _CHAPTERS:
        yield Member(name, name, partial(_read_chapter, container, name, options))
    elif media_type == _NCX:
        ncx = container.xml(name)
        for label in ncx.iter("{*}text"):
            if not list(label.iterancestors("{*}docAuthor", "{*}pageTarget")):
                yield from _label_blocks(name, label, options)
        yield Block(name, put=lambda _: _update_xml_lang(ncx, options))
    elif media_type == "text/css" and _turns_horizontal(package, options):
        yield Member(name, name, partial(_read_style_sheet, container, name))
    elif media_type == "image/svg+xml" and (count := len(_SVG_TEXT.findall(container.read(name)))):
        yield Block(name, untranslated={Untranslated.DRAWN: count})


def _read_chapter(container: Container, name: str, options: FormatOptions) -> Iterator[Record]:
    source, target = options.source_language, options.language
    parse = partial(parse_html, source=source, target=target, bilingual=options.bilingual)
    named = options._replace(name=f"{name} in {options.name}")
    file = BytesIO(container.read(name))
    for record in read_document(file, named, parse, declared_encoding, signs="<"):
        yield record._replace(render=partial(_render_as_xml, record)) if record.texts else record


def _render_as_xml(record: Record, translations: Sequence[Translation]) -> Written:
    written = record.written(list(map(_enclosed, record.texts, translations)))
    return written._replace(text=NOT_IN_XML.sub("", written.text))


def _enclosed(text: Text, translation: Translation) -> Translation:
    """A translation that is all within a pair, if its source is. The contents require that."""
    source = Marked.of(text)
    if len(source.spans) < 2 or source.gaps[0] or source.gaps[-1]:
        return translation
    opening, closing = ends = source.spans[0], source.spans[-1]
    if closing.kind is not Kind.CLOSING or opening.number != closing.number:
        return translation
    inner = marked_of(translation).replaced(lambda span: "" if span in ends else span)
    return translation._replace(marked=Marked.of(opening, inner, closing))


def _read_style_sheet(container: Container, name: str) -> Iterator[Record]:
    source = container.read(name).decode(errors=KEEP_BYTES)
    yield Record(1, "", render=writing(_VERTICAL.sub(r"\1horizontal-tb", source)))


def _package_blocks(package: Element, options: FormatOptions) -> Iterator[Block]:
    for name in ("title", "description"):
        for element in package.iter(f"{{*}}{name}"):
            yield from _label_blocks(f"the {name}", element, options)
    for reference in package.iterfind("{*}guide/{*}reference[@title]"):
        yield from _label_blocks("the guide", reference, options, attribute="title")
    yield Block("", put=lambda _: _update_package(package, options))


def _label_blocks(
    part: str, element: Element, options: FormatOptions, attribute: str = ""
) -> Iterator[Block]:
    """The block of an element's plain text, or of an attribute's, if that has any."""
    written = element.get(attribute, "") if attribute else "".join(map(str, element.itertext()))
    source = re.sub(r"[ \t\r\n]+", " ", written).strip(" ")

    def put(translations: Sequence[Marked]) -> None:
        if (text := str(translations[0])) == source:
            return
        if options.bilingual:
            text = source + BESIDE.format(text)
        if attribute:
            element.set(attribute, text)
        else:
            del element[:]
            element.text = text

    if source:
        yield Block(part, [source], put)


def _update_package(package: Element, options: FormatOptions) -> None:
    """State the book's new language, and turn its pages as that is read."""
    if not options.language:
        return
    tag, stated = language_tag(options.language), list(package.iter("{*}language"))
    if stated and not options.bilingual:
        stated[0].text = tag
    elif stated and tag not in [element.text for element in stated]:
        stated[-1].addnext(second := deepcopy(stated[-1]))
        second.attrib.clear()
        second.text = tag
    _update_xml_lang(package, options)
    if not options.bilingual:
        _update_direction(package, options)


def _update_xml_lang(root: Element, options: FormatOptions) -> None:
    """Set xml:lang on a root that has it, and wherever else it names the source language."""
    if options.bilingual or not options.language:
        return
    source = plain_code(options.source_language)
    for element in root.iter("{*}*"):
        stated = element.get(_XML_LANG)
        if stated and (element is root or plain_code(stated) == source):
            element.set(_XML_LANG, language_tag(options.language))


def _update_direction(package: Element, options: FormatOptions) -> None:
    """Turn the pages as the target language does. EPUB 2 has no way to say so."""
    target = direction(options.language)
    if _turns_horizontal(package, options):
        for hint in package.iterfind(".//{*}meta[@name='primary-writing-mode']"):  # Kindle's
            hint.set("content", "horizontal-rl" if target == "rtl" else "horizontal-lr")
    elif target == direction(options.source_language):
        return
    for spine in package.iterfind("{*}spine"):
        if spine.get(_PROGRESSION) or (target == "rtl" and package.get("version", "") >= "3"):
            spine.set(_PROGRESSION, target)
    for element in package.iter("{*}package", "{*}title", "{*}description"):
        if element.get("dir") in ("ltr", "rtl"):
            element.set("dir", target)


def _turns_horizontal(package: Element, options: FormatOptions) -> bool:
    """Whether a book may be set in vertical lines, which its target language never is."""
    if options.bilingual or plain_code(options.language) in ("", *_MAY_BE_VERTICAL):
        return False
    return package.find(f"{{*}}spine[@{_PROGRESSION}='rtl']") is not None
