"""Office's packages: the parts of a container, as their relationships lead to them."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from sampan.infer.formats.office.container import Container, Element


class Relationship(NamedTuple):
    """A part's link to another part."""

    kind: str  # the last step of its type, which strict and transitional files share
    target: str  # the member's name


def relationships(container: Container, part: str = "") -> dict[str, Relationship]:
    """A part's relationships by their ids, or else the package's. Each target is a member."""
    return {
        link.get("Id", ""): Relationship(_kind(link), target)
        for link in _listed(container, part)
        if (target := _target(container, part, link))
    }


def addresses(container: Container, part: str) -> dict[str, str]:
    """Where a part's relationships lead, as it spells that, by their ids. Links are among them."""
    return {link.get("Id", ""): link.get("Target", "") for link in _listed(container, part)}


def related(container: Container, part: str, *kinds: str) -> Iterator[str]:
    """The parts of some kinds that a part has relationships to."""
    for link in _listed(container, part):
        if _kind(link) in kinds and (target := _target(container, part, link)):
            yield target


def main_part(container: Container, root_name: str) -> str:
    """The part that a package opens with, whose root must have this name, such as "workbook"."""
    for part in related(container, "", "officeDocument"):
        if local_name(container.xml(part)) == root_name:
            return part
    raise container.damaged(f"it holds no {root_name}")


def local_name(element: Element) -> str:
    """An element's name without its namespace. A comment or an instruction has none."""
    tag = element.tag
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def child(element: Element | None, *tags: str) -> Element | None:
    """The first element at a path of tags. This is several times as fast as `find`."""
    for tag in tags:
        element = None if element is None else next(element.iterchildren(tag), None)
    return element


def namespace_of(element: Element) -> str:
    """An element's namespace, in braces."""
    tag = element.tag
    return tag[: tag.find("}") + 1] if isinstance(tag, str) else ""


def relationship_id(element: Element) -> str:
    """An element's r:id, in either of that attribute's namespaces."""
    return next((value for name, value in element.items() if name.endswith("relationships}id")), "")


def _listed(container: Container, part: str) -> list[Element]:
    folder, slash, name = part.rpartition("/")
    listing = f"{folder}{slash}_rels/{name}.rels"
    return [*container.xml(listing).iter("{*}Relationship")] if listing in container else []


def _kind(link: Element) -> str:
    return link.get("Type", "").rpartition("/")[2]


def _target(container: Container, part: str, link: Element) -> str | None:
    path = posixpath.join("/", posixpath.dirname(part), link.get("Target", ""))
    name = posixpath.normpath(path).lstrip("/")
    name = name if name in container else unquote(name)
    return name if name in container and link.get("TargetMode") != "External" else None
