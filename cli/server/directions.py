"""The directions that a server offers, and their codes as clients know them."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import langcodes

from sampan.infer import SampanError
from sampan.infer.auto_source import Choice, choose_routes
from sampan.infer.loadable import ModelGroup
from sampan.infer.routes import Route, Router
from sampan.infer.text.marked import Text
from sampan.infer.writing.languages import (
    ANY,
    ENGLISH,
    Language,
    choose_source,
    choose_target,
    language_name,
    language_tag,
    plain_code,
)

_ALIASES = {"zt": "zh-Hant", "pb": "pt-BR"}  # LibreTranslate's older codes
_SPELLINGS = {"fil": "tl"}  # where its clients differ from the standard
_CLOSE_DISTANCE = 10  # langcodes' bound for varieties that are understood alike


class ServedDirections:
    """A router's directions, within the lists of --from and --to. An empty list limits nothing."""

    def __init__(self, router: Router, sources: Sequence[str], targets: Sequence[str]) -> None:
        self._router = router
        self._sources = [Router(router.models, code, None).sources()[0] for code in sources]
        self._targets = [Router(router.models, None, code).targets()[0] for code in targets]
        reached = {source: self._reached(source) for source in self._sources or router.sources()}
        self._offered = {source: its for source, its in reached.items() if its}
        if not self._offered:
            self.route(sources[0], targets[0])  # which says why there is none
        self._all_targets = list(dict.fromkeys(code for its in reached.values() for code in its))
        self._shown = _client_codes({*self._offered, *self._all_targets}, router)

    def route(self, source: str | None, target: str | None) -> Route:
        """The route for a request's codes. One may be left out where there is no choice."""
        source, target = (code and _ALIASES.get(code, code) for code in (source, target))
        if self._sources:
            source = self._one_of(self._sources, source, "source")
        if self._targets:
            target = self._one_of(self._targets, target, "target")
        return self._router.route(source, target)

    def find(self, source: str, target: str) -> Route | None:
        """The route of a direction, if it is offered."""
        with suppress(SampanError):
            return self.route(source, target)
        return None

    def choose(self, texts: Sequence[Text], target: str) -> list[Choice]:
        """The route of each text, by its own language."""
        choices = choose_routes(texts, self._router, target, self._sources or None)
        for place, (_, detected, is_foreign, _) in enumerate(choices):
            # A source that is served may read a variety too, as zh reads zh-Hant.
            if is_foreign and detected and (route := self.find(detected.language, target)):
                choices[place] = Choice(route, detected)
        return choices

    def target(self, code: str | None) -> str:
        """The target that a request's code means, whatever its source."""
        return self._one_of(self._all_targets, code and _ALIASES.get(code, code), "target")

    def is_same_language(self, source: str | None, target: str | None) -> bool:
        """Whether both are one listed language. LibreTranslate then gives the text back."""
        return source == target and source in self._shown.values()

    def shown(self, code: str) -> str:
        """A language's code as `/languages` has it, if it has it."""
        with suppress(SampanError):
            return self._shown[choose_source(_languages(self._shown), code).code]
        return _SPELLINGS.get(tag := language_tag(code), tag)

    def listing(self) -> list[dict[str, Any]]:
        """Each language of either side, with the targets that it has as a source."""
        targets: dict[str, set[str]] = {code: set() for code in sorted(self._shown.values())}
        for source, reached in self._offered.items():
            targets[self._shown[source]] |= {self._shown[target] for target in reached}
        return [
            {"code": code, "name": language_name(code), "targets": sorted(codes)}
            for code, codes in targets.items()
        ]

    def first_routes(self) -> list[Route]:
        """Those whose models load at the start: of the lists, or else the first of named models."""
        pairs = product(self._sources or [ENGLISH], self._targets or [ENGLISH])
        routes = [self.find(*pair) for pair in pairs] if self._sources or self._targets else []
        if not any(routes) and not any(isinstance(one, ModelGroup) for one in self._router.models):
            return [self.any_route()]
        return list(filter(None, routes))

    def any_route(self) -> Route:
        """The first that is offered."""
        source, (target, *_) = next(iter(self._offered.items()))
        return self.route(source, target)

    def _one_of(self, codes: Sequence[str], code: str | None, side: str) -> str:
        choose = choose_source if side == "source" else choose_target
        with suppress(SampanError):  # which would blame a model for the server's limit
            return choose(_languages(codes), code).code
        problem = f"no {side} language {code}" if code else f"several {side} languages: name one"
        raise SampanError.format("This server has {}. {list_of_languages} lists them.", problem)

    def _reached(self, source: str) -> list[str]:
        if not self._targets:
            return self._router.targets(source)
        return [target for target in self._targets if self._router.find(source, target)]


def _languages(codes: Collection[str]) -> list[Language]:
    return list(map(Language, codes))


def _client_codes(codes: Collection[str], router: Router) -> dict[str, str]:
    """What to list for each of the models' codes. Clients compare these letter for letter."""
    tags = {code: language_tag(code) for code in sorted(codes)}
    distinct = set(tags.values())
    shown = {code: _plain_if_clear(tag, distinct) for code, tag in tags.items()}
    for model in router.models:  # two codes of one model that come to one tag keep its spelling
        own = {language.code for side in model.directions for language in side} & tags.keys()
        uses = Counter(tags[code] for code in own)
        shown |= {code: code for code in own if uses[tags[code]] > 1}
    return shown


def _plain_if_clear(tag: str, tags: Collection[str]) -> str:
    """The language alone, such as zh for zh-Hans, if a request for that would get this form."""
    plain = plain_code(tag)
    if plain not in (ANY, tag) and langcodes.tag_distance(plain, tag) < _CLOSE_DISTANCE:
        with suppress(SampanError):
            if choose_target(_languages(tags), plain).code == tag:
                return plain
    return _SPELLINGS.get(tag, tag)
