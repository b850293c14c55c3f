"""The source `auto`: each text takes the route of its own language.

A text says what it can, and its file says the rest: its language is the likeliest, given the
shares that languages have there, unless it is clearly in another.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import copy
from functools import cache
from itertools import tee
from typing import NamedTuple, TypeVar

from sampan.infer.errors import SampanError
from sampan.infer.forks import delaying_forks
from sampan.infer.glossary import Glossary
from sampan.infer.options import SearchOptions
from sampan.infer.results import Detection, Flag, Pair, Translation
from sampan.infer.routes import Route, Router
from sampan.infer.text import identifier
from sampan.infer.text.detection import (
    language_shares,
    may_be_japanese,
    opening_prose,
    sample_of,
    with_script,
)
from sampan.infer.text.language_check import LanguageCheck, copy_of
from sampan.infer.text.marked import Text
from sampan.infer.writing.languages import ENGLISH, language_tag, plain_code
from sampan.infer.writing.scripts import has_letters

T = TypeVar("T")

Item = Text | Pair
Windows = Iterable[Sequence[Item] | None]  # None is a pause in the input

_ENGLISH_WEIGHT = 4  # for a word or two that have no file to follow
_UNSEEN_SHARE = 0.05  # of a language that the start of the file lacks
_TRADITIONAL = ("zh-Hant", "zh-TW", "zh-HK", "zh-Hant-TW", "zh-Hant-HK")
_KANJI_WEIGHT = 0.5  # of Japanese beside Chinese, for a text that could be either


class Choice(NamedTuple):
    """What becomes of one text. With no route, it is copied."""

    route: Route | None
    detected: Detection | None = None
    is_foreign: bool = False  # it is in a language that has no route, and not in the target
    is_unlike_target: bool = False  # it is in the target language, but not wholly or in its script

    def copy(self, item: Item, options: SearchOptions) -> Translation:
        """The result for a text that has no route. A pair then has no score."""
        if isinstance(item, Pair):
            flags = (Flag.LANGUAGE,) if has_letters(item.source) else ()
            return Translation(item.translation, flags=flags, detected=self.detected)
        return copy_of(item, options, self.detected, self.is_foreign or self.is_unlike_target)


class RouteChooser:
    """Chooses the route of each text to one target. It opens no model.

    `shares` are those of the languages in the texts' file. Without them, it takes those of the
    first texts that show any, and gives each choice its confidence. `sources` are the router's
    codes of the only languages that may be translated.
    """

    def __init__(
        self,
        router: Router,
        target: str,
        shares: Mapping[str, float] | None = None,
        sources: Collection[str] | None = None,
    ) -> None:
        self._router, self._target, self._sources = router, target, sources
        self._target_label = identifier.known_code(plain_code(target))
        self._target_form = (
            "zh-Hant" if language_tag(target) in _TRADITIONAL else self._target_label
        )
        self.shares, self._is_for_a_file = shares or {}, shares is not None
        self.route_from, self._check = cache(self._find_route), cache(LanguageCheck)

    @delaying_forks()
    def choose(self, items: Sequence[Item]) -> list[Choice]:
        """The choice for each of some texts, or for the source of each pair."""
        texts = [item.source if isinstance(item, Pair) else item for item in items]
        if not (self.shares or self._is_for_a_file):
            self.shares = language_shares(sample_of(texts))
        choices = {text: self._choose(text) for text in dict.fromkeys(texts)}
        return [choices[text] for text in texts]

    def _choose(self, text: Text) -> Choice:
        if not has_letters(str(text)):
            return Choice(None)
        code, *others = self.shares or [""]
        is_plain = code and not others and self._check(code).passes_at_a_glance(text)
        if is_plain and self._is_for_a_file:  # at a fifth of the cost
            code, detected = with_script(code, str(text)), None
        else:
            code, _ = detected = self._likeliest(text)
            if other := self._check(code).other_language(text):
                code, _ = detected = other
        if not self._is_target(code):
            route = self.route_from(code)
            return Choice(route, detected, is_foreign=not route)
        form = self._target_form or code
        in_other_script = with_script(form, str(text)) != form
        is_unlike = in_other_script or self._check(code).has_foreign_sentence(text)
        return Choice(None, detected, is_unlike_target=is_unlike)

    def _likeliest(self, text: Text) -> Detection:
        prose = opening_prose(text)
        if not (is_prose := has_letters(prose)):
            prose = str(text)
        found = identifier.probabilities(prose)
        evidence = found.copy()
        if may_be_japanese(prose):
            evidence["ja"] = max(found["ja"], _KANJI_WEIGHT * found["zh"])

        if shares := self.shares:
            code = next(iter(shares))  # code follows the file
            if is_prose:
                own, probability = next(iter(found.items()))
                is_unseen = probability > 0.5 and own not in map(_label, shares)
                if is_unseen and (self._is_target(own) or self.route_from(own)):
                    shares = {**shares, own: _UNSEEN_SHARE}
                code = max(shares, key=lambda code: shares[code] * evidence[_label(code)])
        else:
            if not self._is_target(ENGLISH):
                evidence[ENGLISH] *= _ENGLISH_WEIGHT
            best_first = sorted(evidence, key=evidence.__getitem__, reverse=True)
            ranked = [with_script(code, prose) for code in best_first]
            usable = (code for code in ranked if self._is_target(code) or self.route_from(code))
            code = next(usable, ranked[0])
        return Detection(with_script(code, prose), found[_label(code)])

    def _find_route(self, code: str) -> Route | None:
        if self._is_target(code) or not (route := self._router.find_detected(code, self._target)):
            return None
        return route if self._sources is None or route.source.code in self._sources else None

    def _is_target(self, code: str) -> bool:
        return _label(code) == self._target_label


def choose_routes(
    texts: Sequence[Text], router: Router, target: str, sources: Collection[str] | None = None
) -> list[Choice]:
    """The choice for each text of one call, in which the short ones follow the others."""
    return RouteChooser(router, target, sources=sources).choose(texts)


def require_glossary_for_any_source(options: SearchOptions) -> None:
    """Refuse a glossary whose header ties it to one source."""
    source, *_ = *Glossary.of(options.glossary).languages, None
    if source:
        raise SampanError.format(
            "The glossary's header makes it one for {}, and {source:auto} takes any language. "
            "Head its first column term, or name the source.",
            source,
        )


def by_own_route(
    windows: Windows,
    chooser: RouteChooser,
    translate: Callable[[Windows, Route], Generator[list[Translation] | T, None, None]],
    options: SearchOptions,
) -> Generator[list[Translation] | T, None, None]:
    """Yield each window's results, and pass on whatever else `translate` yields on the way.

    Each route has one stream of windows, from the first in which it has a text. So each reads
    ahead as it would alone, and its batches depend only on its own texts.
    """
    chosen = (
        None if window is None else list(zip(window, chooser.choose(window), strict=True))
        for window in windows
    )
    (ahead,) = tee(chosen, 1)
    streams: dict[Route, Iterator[list[Translation] | T]] = {}
    with ExitStack() as stack:
        from_here = copy(ahead)
        for window in ahead:
            if window is not None:
                for _, choice in window:
                    if (route := choice.route) and route not in streams:
                        stream = translate(_texts_of(route, copy(from_here)), route)
                        streams[route] = stack.enter_context(closing(stream))
                results: dict[Route, Iterator[Translation]] = {}
                for route, steps in streams.items():
                    while not isinstance(step := next(steps), list):
                        yield step
                    results[route] = iter(step)
                yield [
                    next(results[choice.route])._replace(detected=choice.detected)
                    if choice.route
                    else choice.copy(item, options)
                    for item, choice in window
                ]
            from_here = copy(ahead)


def _texts_of(route: Route, windows: Iterable[list[tuple[Item, Choice]] | None]) -> Windows:
    for window in windows:
        yield None if window is None else [item for item, its in window if its.route == route]


def _label(code: str) -> str:
    """The identifier's code for a detected language, which may have a script besides."""
    return code.partition("-")[0]
