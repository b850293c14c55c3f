"""PowerPoint's presentations: slides, their notes and comments, and the layouts behind them."""

from collections.abc import Iterator, Sequence
from functools import partial

from sampan.infer.formats.office import drawing
from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.package import (
    addresses,
    main_part,
    related,
    relationship_id,
    relationships,
)
from sampan.infer.formats.office.runs import property_blocks, value_blocks
from sampan.infer.formats.record import FormatOptions, Untranslated
from sampan.infer.text.marked import Marked
from sampan.infer.writing.scripts import has_letters

_MASTER, _LAYOUT = "a master", "a layout"
_LIST_LEVELS = [f"{{*}}lvl{level}pPr" for level in range(1, 10)]


def contents(container: Container, options: FormatOptions) -> Iterator[Block]:
    """The blocks of a presentation, slide by slide."""
    main, dialect = main_part(container, "presentation"), drawing.Drawing(options)
    parts = dict(_parts(container, main))
    seen: set[str] = set()
    for name, part in parts.items():
        root, links = container.xml(name), addresses(container, name)
        prompts = set(_stock_prompts(root)) if part in (_MASTER, _LAYOUT) else set()
        if prompts:
            yield Block(part, untranslated={Untranslated.PROMPT: len(prompts)})
        for element in root.iter(drawing.TAGS):
            if element not in prompts:
                yield from dialect.blocks(element, part, links)
        for comment in root.iterfind("{*}cm/{*}text"):  # of the older kind, which has no runs
            yield from value_blocks(comment, None, part)
        yield from dialect.graphics(container, name, part, seen)
    for section in container.xml(main).iterfind(".//{*}sectionLst/{*}section"):
        yield from value_blocks(section, "name", "the sections")
    yield from property_blocks(container)
    yield Block("", put=partial(_set_directions, container, [main, *parts], dialect))


def _parts(container: Container, main: str) -> Iterator[tuple[str, str]]:
    """Each member that may have text, and what the report calls it."""
    targets = relationships(container, main)
    for number, listed in enumerate(container.xml(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        if not (slide := targets.get(relationship_id(listed))):
            raise container.damaged(f"slide {number} is missing")
        yield slide.target, f"slide {number}"
        for notes in related(container, slide.target, "notesSlide"):
            yield notes, f"the notes of slide {number}"
        for comments in related(container, slide.target, "comments"):
            yield comments, f"a comment on slide {number}"
    for master in related(container, main, "slideMaster", "notesMaster", "handoutMaster"):
        yield master, _MASTER
        for layout in related(container, master, "slideLayout"):
            yield layout, _LAYOUT


def _stock_prompts(layout: Element) -> Iterator[Element]:
    """Paragraphs such as "Click to edit Master title style". A slide shows PowerPoint's own."""
    for placeholder in layout.iter("{*}ph"):
        is_custom = placeholder.get("hasCustomPrompt") in ("1", "true")
        if not is_custom and placeholder.get("type") not in ("ftr", "hdr"):
            paragraphs = placeholder.iterfind("../../../{*}txBody/{*}p")
            yield from (one for one in paragraphs if has_letters(one.xpath("string()")))


def _set_directions(
    container: Container, names: Sequence[str], dialect: drawing.Drawing, _: Sequence[Marked]
) -> None:
    """Turn the lists' levels, from which a paragraph has its side unless it names its own."""
    if container.has_changed():
        for name in names:
            for level in container.xml(name).iter(_LIST_LEVELS):
                dialect.set_direction(level)
