"""Routes: a direction goes to the first model that has it, or else through English."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.loadable import Loadable, ModelGroup
from sampan.infer.options import AUTO
from sampan.infer.writing.languages import (
    ANY,
    ENGLISH,
    Directions,
    Language,
    language_error,
    language_name,
    merged_codes,
    plain_code,
)

log = logging.getLogger(__name__)

_MOST_REMEMBERED = 256  # routes, since a server's clients may spell a language in many ways


class Leg(NamedTuple):
    """One model's part of a route."""

    model: Loadable
    source: Language
    target: Language


@dataclass(frozen=True)
class Route:
    """The way from one language to another: one leg, or two that meet in English."""

    legs: tuple[Leg, ...]

    @property
    def source(self) -> Language:
        """The language that its first model reads."""
        return self.legs[0].source

    @property
    def target(self) -> Language:
        """The language that its last model writes."""
        return self.legs[-1].target

    def __str__(self) -> str:
        way = "through English, with" if len(self.legs) > 1 else "with"
        models = " and then ".join(leg.model.name for leg in self.legs)
        source, target = language_name(self.source.code), language_name(self.target.code)
        return f"{source} to {target} {way} {models}"


class Router:
    """The routes among some models. `source` and `target` stand in for a side that is left out."""

    def __init__(
        self, models: Sequence[Loadable | ModelGroup], source: str | None, target: str | None
    ) -> None:
        if not models:
            raise SampanError("The list of models is empty. Give at least one.")
        source = None if source == AUTO else source
        self.models, self._source, self._target = tuple(models), source, target
        self.has_several_models = len(models) > 1 or isinstance(models[0], ModelGroup)
        self._announced: set[Route] = set()
        self._settled = lru_cache(_MOST_REMEMBERED)(self._settle)

        if source is not None and target is not None:  # a wrong code is refused now
            self.route()
        elif source is not None or target is not None:
            self._require_some_route(source, target)

    def route(self, source: str | None = None, target: str | None = None) -> Route:
        """The route of a direction. A side may be left out where there is no choice."""
        source = self._source if source is None else source
        return self._settled(source, self._target if target is None else target)

    def find(self, source: str, target: str) -> Route | None:
        """The route of a direction, if there is one."""
        if direct := self._leg(source, target):
            return Route((direct,))
        if not _may_pivot(source, target):
            return None
        first, second = self._leg(source, ENGLISH), self._leg(ENGLISH, target)
        return Route((first, second)) if first and second else None

    def find_detected(self, source: str, target: str) -> Route | None:
        """The route from a detected language. Some models call Bokmål just Norwegian."""
        return self.find(source, target) or (self.find("no", target) if source == "nb" else None)

    def sources(self) -> list[str]:
        """The codes of the languages that it reads, within its own source and target."""
        if self._source is None:
            return self._sources_of(self._target)
        return [self.route(target=self._target or self.targets()[0]).source.code]

    def targets(self, source: str | None = None) -> list[str]:
        """The codes of the languages that it writes, within its own source and target."""
        source = self._source if source is None else source
        if self._target is None:
            return self._targets_of(source)
        return [self.route(self.sources()[0] if source is None else source).target.code]

    def only_target(self, named: str | None = None) -> str:
        """The target that is named, or else its own, or else the only one that there is."""
        if named is not None:
            self._require_some_route(None, named)
            return named
        return self._only(self.targets(), "target") if self._target is None else self._target

    def announce(self, route: Route) -> None:
        """Say once which way a direction goes, unless there is only one model to ask."""
        if route not in self._announced and (self.has_several_models or len(route.legs) > 1):
            self._announced.add(route)
            log.info(f"Translating {route}.")

    def _settle(self, source: str | None, target: str | None) -> Route:
        if source is None:
            self._require_some_route(None, target)
            source = self._only(self._sources_of(target), "source")
        if target is None:
            self._require_some_route(source, None)
            target = self._only(self._targets_of(source), "target")
        if route := self.find(source, target):
            return route
        self._require_some_route(source, None)
        raise self._error(self._targets_of(source), target, "target")

    def _leg(self, source: str, target: str) -> Leg | None:
        for model in self.models:
            if direction := self._directions(model).find(source, target):
                chosen = model.member(*direction) if isinstance(model, ModelGroup) else model
                return Leg(chosen, *direction)
        return None

    def _sources_of(self, target: str | None) -> list[str]:
        """The sources from which there is a route to a target, or to any."""
        return merged_codes(
            [
                language
                for language in self._directions(model).sources
                if target is None or self.find(language.code, target)
            ]
            for model in self.models
        )

    def _targets_of(self, source: str | None) -> list[str]:
        """The targets to which there is a route from a source, or from any."""
        if source is None:
            every = (self._directions(model) for model in self.models)
            return merged_codes(known.targets_of(known.sources) for known in every)
        reached = [self._directions(model).reached_from(source) for model in self.models]
        if self._leg(source, ENGLISH):
            for model in self.models:
                onward = self._directions(model).reached_from(ENGLISH)
                reached.append([target for target in onward if _may_pivot(source, target.code)])
        return merged_codes(reached)

    def _require_some_route(self, source: str | None, target: str | None) -> None:
        if source is not None and not self._targets_of(source):
            raise self._error(self._sources_of(None), source, "source")
        if target is not None and not self._sources_of(target):
            raise self._error(self._targets_of(None), target, "target")

    def _directions(self, model: Loadable | ModelGroup) -> Directions:
        """A model's languages. One that states none would take every route from the others."""
        directions = model.directions
        if len(self.models) > 1 and all(side[0].code == ANY for side in directions):
            raise SampanError.format(
                "{} does not state its languages, so it cannot be one of several. "
                "Export it first, with {source} and {target}.",
                model.name,
            )
        return directions

    def _only(self, codes: Sequence[str], side: str) -> str:
        if len(codes) > 1:
            raise self._error(codes, None, side)
        return codes[0]

    def _error(self, codes: Sequence[str], code: str | None, side: str) -> SampanError:
        return language_error(codes, code, side, self.has_several_models)


def _may_pivot(source: str, target: str) -> bool:
    """Whether English lies between them. A text is never sent there and back to its language."""
    return len({plain_code(source), ENGLISH, plain_code(target)}) == 3
