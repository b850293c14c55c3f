"""Several targets in one table, whose records have each text once for each target, in turn."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import tee

from sampan.infer.bundle import Version
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.auto_source import AutoRoute
from sampan.infer.jobs.packing import WindowTranslator
from sampan.infer.results import Pair, Translation
from sampan.infer.routes import Route, Router
from sampan.infer.text.marked import Text
from sampan.infer.writing.languages import plain_code

_Items = Sequence[Text | Pair] | None


class SeveralTargets:
    """A translator that deals a window's texts to its targets. It passes for that of the first."""

    def __init__(self, first: WindowTranslator, others: Mapping[str, Glossary | None]) -> None:
        self._first, self.options, self.router = first, first.options, first.router
        self._others = [first.for_target(target, glossary) for target, glossary in others.items()]

    def for_target(self, target: str, glossary: Glossary | None) -> WindowTranslator:
        """A translator into one language, which shares this one's models."""
        return self._first.for_target(target, glossary)

    def prepare(self, route: Route) -> list[Version]:
        """Make ready the models of a route, and of those from its source to the other targets."""
        versions = []
        for translator, its_route in self._with_routes(route):
            glossary = Glossary.of(translator.options.glossary)
            glossary.require_direction(its_route.source.code, plain_code(its_route.target.code))
            versions += translator.prepare(its_route)
        return versions

    def by_window(
        self, windows: Iterable[_Items], route: Route
    ) -> Generator[list[Translation], None, None]:
        """Yield each window's results. At None, a pause in the input, yield all that is owed."""
        routed = self._with_routes(route)
        copies = tee(windows, len(routed))

        def share(place: int) -> Iterator[_Items]:
            for window in copies[place]:
                yield None if window is None else window[place :: len(routed)]

        with ExitStack() as stack:
            streams = [
                stack.enter_context(closing(translator.by_window(share(place), its_route)))
                for place, (translator, its_route) in enumerate(routed)
            ]
            for by_target in zip(*streams, strict=True):
                yield [result for of_text in zip(*by_target, strict=True) for result in of_text]

    def _with_routes(self, route: Route) -> list[tuple[WindowTranslator, Route]]:
        others = [(other, _like(route, other.router)) for other in self._others]
        return [(self._first, route), *others]


def _like(route: Route, router: Router) -> Route:
    """The route from the same source, or sources, to another router's target."""
    if isinstance(route, AutoRoute):
        return AutoRoute.to_target_of(router, route.shares)
    return router.route(route.source.code)
