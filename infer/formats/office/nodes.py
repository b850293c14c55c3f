"""A paragraph's content as a tree of words, marks and groups, whichever XML it was read from."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from sampan.infer.formats.office.container import Element
from sampan.infer.formats.record import Untranslated
from sampan.infer.text.marked import Kind


class Role(Enum):
    """What a run's formatting says about its text."""

    PROSE = auto()
    RAISED = auto()  # a superscript or a subscript
    MONOSPACED = auto()  # code, unless it is a phrase
    SYMBOL = auto()  # in a font whose letters are pictures
    CODE = auto()
    HIDDEN = auto()


class Style(NamedTuple):
    """A run's formatting."""

    key: Hashable = ()  # equal for runs that look alike. With None, words take any style
    properties: Element | None = None
    role: Role = Role.PROSE
    is_emphatic: bool = False  # such as bold


class Words(NamedTuple):
    """Text in one style."""

    text: str
    style: Style
    is_translated: bool = False


class Mark(NamedTuple):
    """An element that is not text, such as a tab, a picture or the start of a bookmark."""

    element: Element
    kind: Kind | None  # None if its place among the words does not matter
    style: Style | None = None  # of the run that holds it, if one does
    shown: str = ""
    closes: bool = False  # it ends a range, so it must not come before the range's words
    untranslated: Untranslated | None = None


@dataclass
class Group:
    """Nodes that belong together, such as a link, a field or a stretch of bold.

    It is a pair if its kind is `OPENING`. With any other, it is kept whole, as a `Mark` is.
    """

    nodes: list["Node"]
    kind: Kind | None = Kind.OPENING
    before: list["Node"] = field(default_factory=list)  # these stay at its ends
    after: list["Node"] = field(default_factory=list)
    element: Element | None = None  # that encloses it all
    style: Style = Style()  # noqa: RUF009  # of the words that a translation puts in it
    untranslated: Untranslated | None = None
    is_link: bool = False  # so it is lost if it is left without words


Node = Words | Mark | Group


def shown(nodes: Sequence[Node]) -> str:
    """What a reader sees of some nodes."""
    return "".join([leaf.text if isinstance(leaf, Words) else leaf.shown for leaf in leaves(nodes)])


def leaves(nodes: Sequence[Node]) -> Iterator[Words | Mark]:
    """The words and the marks among some nodes, at any depth, but for those at a group's ends."""
    for node in nodes:
        if isinstance(node, Group):
            yield from leaves(node.nodes)
        else:
            yield node
