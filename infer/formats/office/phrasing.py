"""A paragraph's nodes as marked text, and its translation as nodes again.

Office cuts text into runs wherever it was edited, even within a word. The model is to read whole
sentences, with as few spans as may be. So the main style is no span, each stretch
of another style is a pair, and what lies before the first word or after the last is not sent.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from itertools import groupby

import regex

from sampan.infer.formats.office.nodes import Group, Mark, Node, Role, Style, Words, shown
from sampan.infer.formats.record import Untranslated
from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.writing.scripts import UNSPACED_LETTERS, has_letters, is_wordlike, letters

_ALPHANUMERIC = re.compile(r"[^\W_]")
# Patterns that are slow to compile, and that many files never need, are left as strings.
_WORD = rf"[^\W\d_]{{2}}|[{UNSPACED_LETTERS}]"
_PHRASE = rf"\b(?:[^\W\d_]++,? ){{3}}[^\W\d_]|[{UNSPACED_LETTERS}]{{3}}"
_LONG_WORD = re.compile(r"[^\W\d_]{4}")
_ORDINAL_ENDING = re.compile(r"st|nd|rd|th|e|er|re|ème")  # which Office raises as one types
_PUNCTUATION = r"""[\s.,;:!?…'"“”„‘’«»()/%\-–—，。、；：！？（）《》「」]"""
_ONLY_PUNCTUATION = re.compile(f"{_PUNCTUATION}*")
_BLANK_TO_FILL = re.compile(r"\s{3,}")  # in a style of its own, such as underlined

# In a mask, these stand for the two ends of a pair and for a span that shows nothing.
_OPENING, _CLOSING, _UNSEEN = "\x01", "\x02", "\x03"
_ANY_SIGN = re.compile(f"[{_OPENING}{_CLOSING}{_UNSEEN}]")
_LETTER = r"[\p{Lu}\p{Ll}\p{M}]"
# The two groups of each match change places, so that no pair cuts a word, or has a space at an end.
_SWAPS = [
    rf"(?<!\s)(\s++)([{_CLOSING}{_UNSEEN}]+)",
    rf"({_OPENING}++)(\s+)",
    rf"(?<!{_LETTER})({_LETTER}++)({_UNSEEN}*{_OPENING}+)(?=\p{{Ll}})",
    rf"(?<={_LETTER})([{_OPENING}{_CLOSING}{_UNSEEN}]++)(\p{{Ll}}{_LETTER}*)",
    rf"(?<={_OPENING})({_PUNCTUATION}++)({_CLOSING})",
]
_MOST_SWAP_ROUNDS = 30  # each mends one more cut of every word


class Phrasing:
    """The text of a paragraph's nodes, which is None if they have nothing to translate."""

    def __init__(self, nodes: Sequence[Node], describe: Callable[[Group], str]) -> None:
        """`describe` gives the same for two links to one place."""
        self._describe = describe
        self.root = Group(_settled(nodes))
        self.untranslated = _untranslated(self.root)
        self.marked: Marked | None = None
        self._spanned: list[Mark | Group] = []  # by the number of their span, less one
        self._core = _core(self.root)
        if not has_letters(_translated_text(self._core.nodes)):
            return
        first, *others = self._core.nodes
        if isinstance(first, Words) and not others:  # most paragraphs, at a fraction of the cost
            self._core.style, self.marked = first.style, Marked.of(first.text)
        else:
            marked = Marked.of(*self._parts(self._core, Style()))
            self.marked = self._without_empty_pairs(self._with_whole_words(marked))

    def node(self, span: Span) -> Mark | Group:
        """What one of the text's spans stands for."""
        return self._spanned[span.number - 1]

    def put(self, translated: Marked) -> None:
        """Put a translation, which has each span of the text, in the place of the words."""
        self._core.nodes, unclosed = [], [self._core]
        for part in translated.parts():
            group = unclosed[-1]
            if isinstance(part, str):
                group.nodes.append(Words(part, group.style, is_translated=True))
            elif part.kind is Kind.CLOSING:
                unclosed.pop()
            else:
                group.nodes.append(node := self.node(part))
                if part.kind is Kind.OPENING and isinstance(node, Group):
                    unclosed.append(_innermost(node))
                    unclosed[-1].nodes = []

    def _parts(self, group: Group, outer_style: Style) -> Iterator[str | Span]:
        """The text within a pair. This gives the pair its style."""
        group.style = _main_style(group.nodes) or outer_style
        nodes = _with_stretches(group.nodes, group.style)
        for at, node in enumerate(nodes):
            if isinstance(node, Words):
                yield node.text
                continue
            assert node.kind
            self._spanned.append(node)
            number = len(self._spanned)
            if isinstance(node, Group) and node.kind is Kind.OPENING:
                yield Span(Kind.OPENING, number)
                yield from self._parts(_innermost(node), group.style)
                yield Span(Kind.CLOSING, number)
            elif node.kind is not Kind.BREAK:
                yield Span(node.kind, number, shown([node]))
            elif shown([node]) == "\n" and shown(nodes[at + 1 : at + 2])[:1].islower():
                yield "" if shown(nodes[at - 1 : at]).endswith(" ") else " "
                yield Span(Kind.ASIDE, number)  # as the sentence goes on
            else:
                yield Span(Kind.BREAK, number, " ")

    def _with_whole_words(self, marked: Marked) -> Marked:
        """The text with its pairs around whole words. A link that would be lost begins a word."""
        whole = _around_whole_words(marked)
        if whole == marked:
            return whole
        links = self._links(marked)
        kept = {self._describe(link) for link in self._links(whole).values()}
        lost = {span for span, link in links.items() if self._describe(link) not in kept}
        parted = marked.replaced(lambda span: Marked.of(" ", span) if span in lost else span)
        return _around_whole_words(parted) if lost else whole

    def _links(self, marked: Marked) -> dict[Span, Group]:
        """The links that have letters in a text, by the spans that open them."""
        links, unclosed = {}, list[Span]()
        for part in marked.parts():
            if isinstance(part, str):
                for span in unclosed if has_letters(part) else ():
                    if link := _link_of(self.node(span)):
                        links[span] = link
            elif part.kind is Kind.OPENING:
                unclosed.append(part)
            elif part.kind is Kind.CLOSING:
                unclosed.pop()
        return links

    def _without_empty_pairs(self, marked: Marked) -> Marked:
        """The text without the pairs that have lost their words. Their markup stays, unseen."""
        parts: list[str | Span] = []
        for part in marked.parts():
            if isinstance(part, str) or parts[-1:] != [Span(Kind.OPENING, part.number)]:
                parts.append(part)
                continue
            emptied = self.node(part)
            assert isinstance(emptied, Group)
            _innermost(emptied).nodes = []
            has_markup = emptied.element is not None or emptied.before or emptied.after
            parts[-1] = Span(Kind.ATTACHED, part.number) if has_markup else ""
        return Marked.of(*parts)


def _settled(nodes: Sequence[Node]) -> list[Node]:
    """The nodes with runs of one style joined, and with what has no prose in it kept whole."""
    settled: list[Node] = []
    for key, alike in groupby(nodes, lambda node: isinstance(node, Words) and (node.style.key,)):
        if key:
            runs = [node for node in alike if isinstance(node, Words)]
            words = Words("".join([run.text for run in runs]), runs[0].style)
            is_prose = words.style.role is Role.PROSE
            settled.append(words if is_prose else _by_role(words, shown(settled[-1:])[-1:]))
            continue
        for node in alike:
            if isinstance(node, Group) and node.kind is Kind.OPENING:
                node.nodes = _settled(node.nodes)
                node.kind = _kind_of(node.nodes)
            settled.append(node)
    return settled


def _by_role(words: Words, previous: str) -> Node:
    """Words in a style that is not for prose, given the character before them."""
    text, role = words.text, words.style.role
    if role is Role.HIDDEN:
        return Group([], Kind.ATTACHED, before=[words], untranslated=Untranslated.HIDDEN)
    if role is Role.SYMBOL:
        return Group([words], Kind.LITERAL)
    if text.isspace():
        return words
    is_phrase = role is not Role.CODE and bool(re.search(_PHRASE, text))
    if role is not Role.RAISED:
        return words if is_phrase else Group([words], Kind.LITERAL, untranslated=Untranslated.CODE)
    has_word = bool(_LONG_WORD.search(text))
    if is_phrase or (has_word and not previous.strip()):  # small print, and not a note's mark
        is_glued = is_wordlike(previous) and is_wordlike(text[0])
        return Words(f" {text}", words.style) if is_glued else words
    if previous.isdigit() and _ORDINAL_ENDING.fullmatch(text.strip()):
        return Words(text, Style(key=None))
    kind = Kind.ATTACHED if previous.strip() else Kind.LITERAL
    return Group([words], kind, untranslated=Untranslated.RAISED if has_word else None)


def _kind_of(nodes: Sequence[Node]) -> Kind | None:
    """What a group of these nodes is to its sentence."""
    kinds = {node.kind for node in nodes if not isinstance(node, Words)}
    text = "".join([node.text for node in nodes if isinstance(node, Words)])
    if Kind.OPENING in kinds or _ALPHANUMERIC.search(text):
        return Kind.OPENING
    if text and not kinds and _ONLY_PUNCTUATION.fullmatch(text):
        return Kind.OPENING  # which will give its text to the sentence
    if text:
        kinds.add(Kind.LITERAL)
    return next((kind for kind in (Kind.BREAK, Kind.LITERAL, Kind.ATTACHED) if kind in kinds), None)


def _untranslated(root: Group) -> dict[Untranslated, int]:
    """How many nodes have words that stay, by the reason. Code in a sentence is a part of that."""
    counts: dict[Untranslated, int] = {}
    unvisited = list(root.nodes)
    while unvisited:
        node = unvisited.pop()
        if isinstance(node, Words):
            continue
        if isinstance(node, Group) and not node.untranslated:
            unvisited += node.nodes
        elif node.untranslated and (
            isinstance(node, Mark) or re.search(_WORD, shown(node.nodes or node.before))
        ):
            counts[node.untranslated] = counts.get(node.untranslated, 0) + 1
    if Untranslated.CODE in counts and re.search(_WORD, _translated_text(root.nodes)):
        del counts[Untranslated.CODE]
    return counts


def _translated_text(nodes: Sequence[Node]) -> str:
    """The words of some nodes, and of the pairs among them."""
    return "".join(
        [
            node.text if isinstance(node, Words) else _translated_text(node.nodes)
            for node in nodes
            if isinstance(node, Words) or (isinstance(node, Group) and node.kind is Kind.OPENING)
        ]
    )


def _core(group: Group) -> Group:
    """The innermost group that holds all the words, with what is around them set aside."""

    def is_outside(node: Node, is_at_end: bool) -> bool:
        if isinstance(node, Words):
            return node.text.isspace()
        if node.kind is Kind.LITERAL or (node.kind is Kind.ATTACHED and is_at_end):
            return not shown([node])
        return node.kind is not Kind.OPENING

    nodes, start, end = group.nodes, 0, len(group.nodes)
    while start < end and is_outside(nodes[start], is_at_end=False):
        start += 1
    while start < end and is_outside(nodes[end - 1], is_at_end=True):
        end -= 1
    group.before, group.after = group.before + nodes[:start], nodes[end:] + group.after
    group.nodes = nodes[start:end]
    return _core(inner) if (inner := _only_pair(group)) else _innermost(group)


def _innermost(group: Group) -> Group:
    """The pair that has a pair's words. Pairs around the very same words are one to the model."""
    _set_placeless_aside(group)
    return _innermost(inner) if (inner := _only_pair(group)) else group


def _link_of(node: Node | None) -> Group | None:
    """The link among the pairs around the very same words, if there is one."""
    if not isinstance(node, Group):
        return None
    return node if node.is_link else _link_of(_only_pair(node))


def _only_pair(group: Group) -> Group | None:
    only = group.nodes[0] if len(group.nodes) == 1 else None
    return only if isinstance(only, Group) and only.kind is Kind.OPENING else None


def _set_placeless_aside(group: Group) -> None:
    """Move the nodes whose place does not matter to their group's ends."""
    placed, closing = list[Node](), list[Node]()
    for node in group.nodes:
        if isinstance(node, Words) or node.kind:
            placed.append(node)
        elif placed and isinstance(node, Mark) and node.closes:
            closing.append(node)
        else:
            group.before.append(node)
    group.nodes, group.after = placed, closing + group.after


def _main_style(nodes: Sequence[Node]) -> Style | None:
    """The style of most of the words outside groups, and one without emphasis if any has none.

    Lengths change in translation, and emphasis is to be a pair in the output as in the source.
    """
    styles, lengths = dict[Hashable, Style](), Counter[Hashable]()
    for node in nodes:
        if isinstance(node, Words) and node.style.key is not None:
            styles.setdefault(node.style.key, node.style)
            lengths[node.style.key] += letters(node.text) if _ALPHANUMERIC.search(node.text) else 0

    def rank(style: Style) -> tuple[bool, int]:
        is_plain = style.role is Role.PROSE and not style.is_emphatic
        return is_plain and lengths[style.key] > 0, lengths[style.key]

    return max(styles.values(), key=rank, default=None)


def _with_stretches(nodes: Sequence[Node], main: Style) -> list[Node]:
    """The nodes with a pair for each stretch of another style. Punctuation has no style."""
    result: list[Node] = []
    stretch, end = None, 0  # the latest, while it may go on, and where it ends in the result
    for node in nodes:
        if not isinstance(node, Words):
            if node.kind in (Kind.BREAK, Kind.OPENING):
                stretch = None
            result.append(node)
        elif stretch and node.style.key == stretch.style.key:
            stretch.nodes += [*result[end:], node]
            del result[end:]
        elif node.style.key in (main.key, None):
            if not _ONLY_PUNCTUATION.fullmatch(node.text):
                stretch = None
            result.append(node)
        elif _ALPHANUMERIC.search(node.text):
            result.append(stretch := Group([node], style=node.style))
            end = len(result)
        elif _ONLY_PUNCTUATION.fullmatch(node.text) and not _BLANK_TO_FILL.fullmatch(node.text):
            result.append(Words(node.text, Style(key=None)))
        else:  # a symbol, which may be one only in its own font
            is_attached = shown(result[-1:])[-1:].isalnum() and not node.text[0].isspace()
            result.append(Group([node], Kind.ATTACHED if is_attached else Kind.LITERAL))
    return result


def _around_whole_words(marked: Marked) -> Marked:
    """The text with its pairs' ends, and its unseen spans, moved to the edges of words."""
    first, *gaps = marked.gaps
    mask = first + "".join(map(str.__add__, map(_sign, marked.spans), gaps))
    for _ in range(_MOST_SWAP_ROUNDS if marked.spans else 0):
        before = mask
        for swap in _swaps():
            mask = swap.sub(r"\2\1", mask)
        if mask == before:
            break
    return marked.with_text(_ANY_SIGN.sub(SLOT, mask))


@cache
def _swaps() -> list[regex.Pattern[str]]:
    return list(map(regex.compile, _SWAPS))


def _sign(span: Span) -> str:
    if span.kind is Kind.ATTACHED and not span.text:
        return _UNSEEN
    return {Kind.OPENING: _OPENING, Kind.CLOSING: _CLOSING}.get(span.kind, SLOT)
