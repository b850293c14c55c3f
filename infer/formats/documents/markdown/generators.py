"""Site generators: which one reads a page, and the ids that it makes of the page's headings."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import regex

from sampan.infer.formats.documents.markdown.sites import included_names

_EMOJI = re.compile(r"(?<!\w):[a-z+][a-z0-9_+-]*:(?!\w)")
_NOT_IN_SLUG = regex.compile(r"[^\p{L}\p{M}\p{N}_ -]")
_VITEPRESS_SEPARATORS = re.compile(r"""[\s~`!@#$%^&*()\-_+=[\]{}|\\;:"'“”‘’<>,.?/]+""")
_HUGO_PAGE = re.compile(
    r"""\A\s*\+\+\+ | (?:^|\()\{\{[<%]                             # TOML, or a shortcode
      | \A---\s (?:(?!\n---).){0,5000}? ^(?i:weight|linktitle):  # keys that are its own
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


class Slugs(NamedTuple):
    """A way to make a heading's id from its text."""

    slug: Callable[[str], str]
    separator: str  # before the number of a slug that is taken


def _cased(title: str) -> str:
    return _NOT_IN_SLUG.sub("", title).replace(" ", "-")


def _github(title: str) -> str:
    return _cased(title.lower())


def _python_markdown(title: str) -> str:
    letters = (
        unicodedata.normalize("NFKD", _EMOJI.sub("", title)).encode("ascii", "ignore").decode()
    )
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", letters).strip().lower())


def _vitepress(title: str) -> str:
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", _EMOJI.sub("", title)))
    slug = _VITEPRESS_SEPARATORS.sub("-", letters).strip("-").lower()
    return f"_{slug}" if slug[:1].isdigit() else slug


GITHUB = Slugs(_github, "-")  # and Hugo's, Jekyll's and Docusaurus's
_PYTHON_MARKDOWN = Slugs(_python_markdown, "_")
_PYMDOWN = Slugs(lambda title: _github(_EMOJI.sub("", title).strip()), "_")
_CASED_PYMDOWN = Slugs(lambda title: _cased(_EMOJI.sub("", title).strip()), "_")
_VITEPRESS = Slugs(_vitepress, "-")


class Generator(NamedTuple):
    """How a page's readers differ."""

    slugs: Sequence[Slugs] = (GITHUB,)  # its own way first
    needs_attribute: bool = False  # it does not follow a link to an anchor in HTML
    is_mdx: bool = False
    has_old_ids: bool = False  # some of its versions make an id from a heading's source
    is_in_doubt: bool = False  # the page has front matter, so it may be Hugo's after all
    root: Path | None = None  # the folder of the site's settings
    appended: frozenset[str] = frozenset()  # the names of files that it adds to every page


# Without a site's settings, a page may be read on GitHub or by MkDocs. Their ids seldom differ.
_UNKNOWN = Generator((GITHUB, Slugs(lambda title: _python_markdown(title) or _github(title), "_")))
_HUGO = Generator(needs_attribute=True, has_old_ids=True)  # it leaves out raw HTML


def generator_of(path: Path, source: str) -> Generator:
    """The generator of a page, by the settings in the folders above it, or else by its source."""
    folder = path.absolute().parent
    generator = _generator_in(folder)
    if generator and generator.root == folder and path.stem.isupper():  # a README is no page of it
        generator = None
    if path.suffix == ".mdx":
        return (generator or Generator())._replace(is_mdx=True)
    if generator or _HUGO_PAGE.search(source):
        return generator or _HUGO
    return _UNKNOWN._replace(is_in_doubt=source.startswith("---"))


@lru_cache(maxsize=256)
def _generator_in(folder: Path) -> Generator | None:
    """The generator of the nearest settings."""
    if generator := _set_up_in(folder):
        return generator._replace(root=folder)
    is_top = folder == folder.parent or _has(folder, ".git")
    above = None if is_top else _generator_in(folder.parent)
    return above or (_HUGO._replace(root=folder) if _has(folder, "_index.md") else None)


def _set_up_in(folder: Path) -> Generator | None:
    if settings := _read(folder, "mkdocs.yml", "mkdocs.yaml", "properdocs.yml", "zensical.toml"):
        return _mkdocs(settings)
    if settings := _read(folder, *(f"docusaurus.config.{kind}" for kind in ("js", "mjs", "ts"))):
        # {#id} is no MDX. Docusaurus reads it, unless its settings turn that off.
        return Generator(needs_attribute=not re.search(r"\bv4\b|headingIds", settings), is_mdx=True)
    if _has(folder, ".vitepress"):
        return Generator((_VITEPRESS, GITHUB))
    kinds = ("toml", "yaml", "yml", "json")
    if _has(folder, "config/_default", *(f"hugo.{kind}" for kind in kinds)) or (
        _has(folder, "content") and _has(folder, *(f"config.{kind}" for kind in kinds))
    ):
        return _HUGO
    return _UNKNOWN if _has(folder, "_config.yml", "book.toml") else None  # Jekyll, or mdBook


def _mkdocs(settings: str) -> Generator:
    slugs = _PYTHON_MARKDOWN
    if slugify := re.search(r"\btoc\b(?:.*\n){1,9}?.*slugify(.*\n?){1,3}", settings):
        slugs = _PYMDOWN if re.search("lower|uslugify|gfm|unicode", slugify[0]) else _CASED_PYMDOWN
    # Such a reference, as in [text][id], finds only the ids that Markdown itself makes.
    has_references = re.search("mkdocstrings|autorefs", settings)
    reads_attributes = re.search(r"attr_list|[-.] ?extra\b", settings)
    return Generator(
        (slugs, GITHUB),
        needs_attribute=bool(has_references and reads_attributes),
        appended=frozenset(included_names(settings)),
    )


def _has(folder: Path, *names: str) -> bool:
    with suppress(OSError):  # a folder that may not be searched
        return any((folder / name).exists() for name in names)
    return False


def _read(folder: Path, *names: str) -> str:
    """The first of these files that can be read, or nothing."""
    for name in names:
        with suppress(OSError):
            return (folder / name).read_text(encoding="utf-8", errors="replace")
    return ""
