"""What a page takes from the rest of its site: links' definitions, and the ids that they name."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import regex

_PAGE_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")
_MOST_FILES = 50_000  # that are looked at, in one site
_MOST_CHARACTERS = 1_000_000  # that are read of each

_LINKED_ID = re.compile(r"""#(?<!\s#)(?<!##)([\w%-]++)""")
_DEFINITION = re.compile(r"^[ \t]*+\[([^][]++)\]:", re.MULTILINE)
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]{1,200}\.(?:md|markdown|txt)\b")
_INCLUSION = regex.compile(
    r"""8<-++ (?:[ ].* | \s*?\n (?:.*+\n){0,100}? [ \t]*+-++8<)  # pymdown-extensions' snippets
      | (?: \{! | (?:\{[{%][<%\#-]?[ ]*+ | [@!])include ) .*    # others' inclusions
      | auto_append: .* (?:\n[ \t]*+-[ ].*)*+                   # in settings, for every page
    """,
    regex.VERBOSE,
)


def linked_ids(source: str) -> set[str]:
    """The ids that a page's links name."""
    return set(map(unquote, _LINKED_ID.findall(source)))


def included_names(source: str) -> set[str]:
    """The names of the Markdown files that a page includes, or that settings add to each page."""
    return set(_FILE_NAME.findall(" ".join(_INCLUSION.findall(source))))


def _label(text: str) -> str:
    return " ".join(text.casefold().split())


class _Page(NamedTuple):
    name: str
    labels: set[str]  # that it defines
    included: set[str]
    linked: set[str]


class Site:
    """The pages under a folder. They are read only once a question needs them."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def links_to(self, id_: str) -> bool:
        """Whether any page has a link to this id."""
        return any(id_ in page.linked for page in self._pages)

    def defines(self, label: str, name: str, included: set[str]) -> bool | None:
        """Whether a link is defined in a file that includes the named one, or that either includes.

        None if it is not, but one of those files was not found.
        """
        names = set(included)
        for page in self._pages:
            if name in page.included:
                names |= {page.name, *page.included}
        pages = [page for page in self._pages if page.name in names]
        if any(_label(label) in page.labels for page in pages):
            return True
        return False if included <= {page.name for page in pages} else None

    @cached_property
    def _pages(self) -> list[_Page]:
        pages = []
        for path in islice(self._files(), _MOST_FILES):
            if path.suffix in _PAGE_SUFFIXES and path.is_file():
                with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
                    source = file.read(_MOST_CHARACTERS)
                    labels = set(map(_label, _DEFINITION.findall(source)))
                    pages.append(
                        _Page(path.name, labels, included_names(source), linked_ids(source))
                    )
        return pages

    def _files(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self._root):
            if "pyvenv.cfg" in names:
                folders.clear()
            folders[:] = sorted(set(folders) - {".git", "node_modules"})
            yield from (Path(folder, name) for name in names)


@lru_cache(maxsize=4)
def site_at(root: Path) -> Site:
    """The site under a folder, which all its pages share."""
    return Site(root)
