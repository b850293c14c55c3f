"""Anchors: a translated heading keeps the id that its source had, so that links still arrive."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import count, takewhile

import pyromark
import regex

from sampan.infer.formats.documents.document import Segment, join
from sampan.infer.formats.documents.html.attributes import added
from sampan.infer.formats.documents.markdown.generators import GITHUB, Generator, Slugs
from sampan.infer.formats.documents.markdown.sites import Site, linked_ids
from sampan.infer.formats.documents.pieces import Piece, Role
from sampan.infer.formats.record import Untranslated, Written
from sampan.infer.results import Translation

log = logging.getLogger(__name__)

_ATTRIBUTE_LIST = r"\{:?[ ]*+(?:[.\#][^\s{}]|[\w-]++=)[^{}\n]*+\}"
# What follows a heading's text: anchors, attributes, a comment that gives its id, and hashes.
_TAIL = regex.compile(
    rf"""(?: [ \t]{{0,9}}+ (?: <(?:a|span)[ ](?:id|name)="[^"<>]*+"></(?:a|span)>
                            | (?<![])`*:]){_ATTRIBUTE_LIST}
                            | \{{/\*[ ]?\#[^\s*]++[ ]?\*/\}} )
           | [ \t]{{1,9}}+\#++ ){{0,9}}+ [ \t]{{0,9}}+ \Z""",
    regex.VERBOSE,
)
_OWN_ID = re.compile(r"\{(?:[^{}]*[ :*])?(?:#|id=)[^\s{}][^{}]*\}[\s#]*\Z")
_ID = re.compile(r"""\s(?:id|name)=["']([^"'<>]++)|\{:?[ ]*#([^\s{}]++)""")
_HTML_HEADING = re.compile(r"(?i)<h[1-6](?![^>]*\sid=)[^>]*>")
_MOST_PIECES = 50  # of such a heading
_NOT_SHOWN = re.compile(rf"{_ATTRIBUTE_LIST}|!\[[^][]*+\](?:\([^()]*+\)|\[[^][]*+\])", re.VERBOSE)
_MARKUP = re.compile(r"[^\w ,.?'()-]|_")


class Anchors:
    """Makes the ids of a page's headings, in order, as the page's readers do."""

    def __init__(self, generator: Generator, source: str, site: Site | None) -> None:
        self._generator, self._site = generator, site
        self._stated = {html or listed for html, listed in _ID.findall(source)}
        self._linked = linked_ids(source)
        self._taken = {slugs: Counter[str]() for slugs in generator.slugs}

    def heading(self, segments: Sequence[Segment], tail: str) -> Segment:
        """One segment for those of a heading's text, and for the `tail` after that."""
        raw = "".join([segment.raw for segment in segments])
        ids, title = {}, self._title(raw)
        if not _OWN_ID.search(raw + tail):
            ids = {slugs: self._next_id(slugs, title) for slugs in self._taken}

        def anchored(text: str, tail: str) -> str:
            shown = title if text == raw else _shown(text)
            lost = [id_ for slugs, id_ in ids.items() if slugs.slug(shown) != slugs.slug(title)]
            return text + self._with_ids(tail, lost)

        def write(translations: Sequence[Translation]) -> Written:
            written = join(segments, translations)
            return written._replace(text=anchored(written.text, tail))

        def merged(earlier: str) -> str:
            """An earlier translation's anchors are made again, as their numbers may be others."""
            end = tail_start(earlier)
            return anchored(earlier[:end], tail or self._without_ids(earlier[end:], title))

        counts = sum(
            (Counter(segment.untranslated) for segment in segments), Counter[Untranslated]()
        )
        return Segment(
            raw + tail,
            [text for segment in segments for text in segment.texts],
            write,
            untranslated=counts,
            markup=[markup for segment in segments for markup in segment.markup],
            merged=merged,
        )

    def name_html_headings(self, pieces: list[Piece]) -> None:
        """Give each heading in raw HTML that the page links to the id that GitHub makes for it."""
        for index, piece in enumerate(pieces):
            if _HTML_HEADING.fullmatch(piece.raw):
                inner = takewhile(
                    lambda inner: inner.role is not Role.BLOCK,
                    pieces[index + 1 : index + _MOST_PIECES],
                )
                slug = GITHUB.slug(" ".join("".join([part.text for part in inner]).split()))
                if slug in self._linked and slug not in self._stated:
                    pieces[index] = piece._replace(edits=[added(piece.name, "id", slug)])

    def _title(self, heading: str) -> str:
        """What a heading's id is made from. Where versions differ, the site's links tell."""
        shown = _shown(heading)
        if not self._generator.has_old_ids or shown == heading:
            return shown
        old_id = GITHUB.slug(heading)
        is_old = old_id != GITHUB.slug(shown) and (
            old_id in self._linked or (self._site and self._site.links_to(old_id))
        )
        return heading if is_old else shown

    def _next_id(self, slugs: Slugs, title: str) -> str:
        slug, taken = slugs.slug(title), self._taken[slugs]
        numbered = (f"{slug}{slugs.separator}{number}" for number in count(taken[slug] or 1))
        is_free = not taken[slug] and (slug or slugs.separator == "-")
        found = slug if is_free else next(id_ for id_ in numbered if not taken[id_])
        taken.update({slug, found})
        return found

    def _without_ids(self, tail: str, title: str) -> str:
        slugs = "|".join(re.escape(slugs.slug(title)) for slugs in self._taken)
        id_ = rf"(?:{slugs})(?:[-_]\d+)?"
        return re.sub(rf'<(a|span) id="{id_}"></\1>| ?\{{#{id_}\}}', "", tail)

    def _with_ids(self, tail: str, ids: Sequence[str]) -> str:
        ids = [id_ for id_ in dict.fromkeys(ids) if id_ and id_ not in self._stated]
        if ids and self._generator.needs_attribute and not _OWN_ID.search(tail):
            before, brace, attributes = tail.rstrip(" \t#").partition("{")
            return (
                f"{before}{{#{ids[0]} {attributes.lstrip(': ')}"
                if brace
                else f"{before} {{#{ids[0]}}}"
            )
        if ids and self._generator.is_in_doubt:
            _warn_of_unknown_site()
        # Docusaurus copies a heading's tags into the links of the contents, where <a> cannot be.
        name = "span" if self._generator.is_mdx else "a"
        return "".join(f'<{name} id="{id_}"></{name}>' for id_ in ids) + tail


def tail_start(heading: str) -> int:
    """Where the text of a heading ends, in its source after the opening marks."""
    tail = _TAIL.search(heading)
    assert tail
    return tail.start()


@cache  # so that it is said once
def _warn_of_unknown_site() -> None:
    log.warning(
        "A page has front matter, but no site's settings lie above it. Its headings gain anchors "
        "in HTML, which Hugo leaves out. For a Hugo site, translate the pages where they are."
    )


def _shown(heading: str) -> str:
    """A heading's text, without its markup."""
    if not _MARKUP.search(heading):
        return heading
    source = "# " + " ".join(_NOT_SHOWN.sub("", heading).splitlines())
    events = pyromark.events(source, broken_link_callback=lambda _: ("", ""))
    named = (event for event in events if isinstance(event, dict))
    return "".join([str(event.get("Text") or event.get("Code") or "") for event in named])
