"""A job's translator for the source `auto`, here or on a cluster."""

from collections.abc import Generator
from dataclasses import dataclass

from sampan.infer.auto_source import (
    RouteChooser,
    Windows,
    by_own_route,
    require_glossary_for_any_source,
)
from sampan.infer.bundle import Version
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.packing import WindowTranslator
from sampan.infer.results import Translation
from sampan.infer.routes import Route, Router
from sampan.infer.writing.languages import ANY, Language, language_name


@dataclass(frozen=True)
class AutoRoute(Route):
    """What stands for the routes of a file's texts. It has no legs of its own."""

    shares: tuple[tuple[str, float], ...]  # of the languages at its start, the commonest first
    target_code: str

    @classmethod
    def to_target_of(cls, router: Router, shares: tuple[tuple[str, float], ...]) -> "AutoRoute":
        """The route of a file with these languages."""
        router.only_target()
        return cls((), shares, router.targets()[0])

    @property
    def source(self) -> Language:
        """The file's commonest language."""
        return Language(self.shares[0][0] if self.shares else ANY)

    @property
    def target(self) -> Language:
        return Language(self.target_code)

    def __str__(self) -> str:
        return f"{language_name(self.source.code)} to {language_name(self.target_code)}"


class AutoSource:
    """A translator that takes `AutoRoute`s, and makes each route ready when a text needs it."""

    def __init__(self, translator: WindowTranslator) -> None:
        require_glossary_for_any_source(translator.options)
        self._translator = translator
        self.options, self.router = translator.options, translator.router
        self._versions: dict[Route, list[Version]] = {}

    def for_target(self, target: str, glossary: Glossary | None) -> "AutoSource":
        """A translator into another language, which shares this one's models."""
        return AutoSource(self._translator.for_target(target, glossary))

    def prepare(self, route: Route) -> list[Version]:
        """The versions of the models for the commonest language that needs any."""
        chooser = self._chooser(route)
        routes = (chooser.route_from(code) for code in chooser.shares)
        return self._prepare(first) if (first := next(filter(None, routes), None)) else []

    def by_window(self, windows: Windows, route: Route) -> Generator[list[Translation], None, None]:
        """Yield each window's results. At None, a pause in the input, yield all that is owed."""

        def translate(texts: Windows, own: Route) -> Generator[list[Translation], None, None]:
            self._prepare(own)
            return self._translator.by_window(texts, own)

        return by_own_route(windows, self._chooser(route), translate, self.options)

    def _chooser(self, route: Route) -> RouteChooser:
        assert isinstance(route, AutoRoute)
        return RouteChooser(self.router, self.router.only_target(), dict(route.shares))

    def _prepare(self, route: Route) -> list[Version]:
        if route not in self._versions:
            self._versions[route] = self._translator.prepare(route)
        return self._versions[route]
