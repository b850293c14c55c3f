"""The public translator: texts in, translations out."""

import pickle
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from os import PathLike
from threading import RLock
from typing import Any, Self
from weakref import WeakSet

from sampan.infer import calls
from sampan.infer.auto_source import (
    RouteChooser,
    Windows,
    by_own_route,
    require_glossary_for_any_source,
)
from sampan.infer.bundle import Manifest, Version
from sampan.infer.engine.backend import Backend
from sampan.infer.engine.devices import choose_device, choose_precision, settle
from sampan.infer.engine.requests import Caller, Request
from sampan.infer.engine.scheduler import CLOSED, Scheduler
from sampan.infer.errors import SampanError
from sampan.infer.forks import delaying_forks
from sampan.infer.glossary import Glossary
from sampan.infer.loadable import (
    Bundle,
    Loadable,
    ModelGroup,
    OpenBundle,
    OpenModel,
    exported_precision,
)
from sampan.infer.open_models import OpenModels
from sampan.infer.options import AUTO, Options, SearchOptions, SettledOptions
from sampan.infer.results import Translation
from sampan.infer.routes import Route, Router
from sampan.infer.text.language_check import CheckedPipeline
from sampan.infer.text.marked import Text
from sampan.infer.text.pipeline import Pipeline
from sampan.infer.text.tokens.codec import Codec

_SEARCH_OPTIONS = {field.name for field in fields(SearchOptions)}

_Given = str | PathLike[str] | Loadable | ModelGroup


class BaseTranslator:
    """A translator on any back end. It joins the text pipeline to the models of each route.

    A model is opened when a route first needs it: now, if it is the only one or the options
    name both languages.
    """

    def __init__(self, models: Sequence[Loadable | ModelGroup], options: SettledOptions) -> None:
        self.router, self._is_closed = Router(models, options.source, options.target), False
        glossary = Glossary.of(options.glossary)  # indexed once
        self.options, self._has_terms = replace(options, glossary=glossary), glossary.translates
        self.open_models = OpenModels(self.options, 2 if self.router.has_several_models else 1)
        if options.source not in (None, AUTO) and options.target is not None:
            self.prepare(self.router.route())
        elif not self.router.has_several_models:
            self._first_model()

    @property
    def scheduler(self) -> Scheduler:
        """The scheduler of its only model, or of the first on its own route."""
        return self._first_model().scheduler

    @property
    def backend(self) -> Backend:
        """That model's network, on the first device."""
        if not self.scheduler.backends:
            raise SampanError(CLOSED)
        return self.scheduler.backends[0]

    @property
    def codec(self) -> Codec:
        """That model's codec, for the direction that the translator was opened with."""
        return self._codecs(self.router.route())[0]

    def prepare(self, route: Route) -> list[Version]:
        """Open the models of a route, and return the version of each."""
        return [model.version for model in self._models_of(route)]

    def for_target(self, target: str, glossary: Glossary | None) -> "BaseTranslator":
        """A translator into another language. It shares this one's models, and ends with it."""
        options = replace(self.options, target=target, glossary=glossary)
        other = BaseTranslator.__new__(BaseTranslator)
        vars(other).update(vars(self), options=options, _has_terms=Glossary.of(glossary).translates)
        other.router = Router(self.router.models, self.options.source, target)
        return other

    def require_glossary_for(self, route: Route) -> None:
        """Refuse a route that the translator's own glossary cannot serve.

        Its translations are in the target that the translator was opened with.
        """
        Glossary.of(self.options.glossary).require_direction(route.source.code, route.target.code)
        if not self._has_terms:
            return
        opened, *others = self.router.targets()
        if others:
            raise SampanError.format(
                "The glossary's translations are in one language, and there are several "
                "targets. Name that one with {target}, where you give the glossary."
            )
        if self.router.find(route.source.code, self.options.target or opened) != route:
            raise SampanError(
                f"The translator's glossary is for {opened}, and this call is to "
                f"{route.target.code}. Give the call a glossary= of its own, or glossary=None."
            )

    def translate(self, lines: Iterable[Text | None], **options: Any) -> list[Translation]:
        """Return one result for each line. Keywords are `source`, `target` and `SearchOptions`."""
        return list(self.stream(lines, **options))

    def stream(
        self, lines: Iterable[Text | None], **options: Any
    ) -> Generator[Translation, None, None]:
        """Like `translate`, but yield results as they come, in bounded memory."""
        return calls.results(calls.line_steps(lines, self.options, self._call(lines, **options)))

    async def translate_async(
        self, lines: Iterable[Text | None], **options: Any
    ) -> list[Translation]:
        """Like `translate`, without blocking the event loop. Cancelling it drops its work."""

        def steps() -> calls.CallSteps:  # a call's glossary is indexed off the loop too
            if not self._is_auto(source := options.get("source")):
                with delaying_forks():
                    route = self.router.route(source, options.get("target"))
                yield from self._opening(route)
            yield from calls.line_steps(lines, self.options, self._call(lines, **options))

        return await calls.results_async(steps())

    def score(
        self, sources: Iterable[str | None], translations: Iterable[str | None], **options: Any
    ) -> list[Translation]:
        """Return each translation with the model's score for it, and with its flags."""
        call = self._call(sources, translations, **options)
        return list(calls.results(calls.pair_steps(sources, translations, self.options, call)))

    def by_window(self, windows: Windows, route: Route) -> Generator[list[Translation], None, None]:
        """Yield each window's results, from batches that no timing and no other caller changes.

        At None, a pause in the input, yield all that is owed.
        """
        options = self.options
        if options.source == AUTO:  # the texts were chosen for this route
            options = replace(options, language_check=False)
        with closing(self._steps_on(route, options, Caller(is_repeatable=True))(windows)) as steps:
            yield from (step for step in steps if isinstance(step, list))

    def close(self) -> None:
        """Wait for the batches that are running, then free the threads and the models."""
        self._is_closed = True
        self.open_models.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(
        self,
        *lists: Iterable[object],
        source: str | None = None,
        target: str | None = None,
        caller: Caller | None = None,
        **search: Any,
    ) -> calls.StepsOf:
        """Check a call's arguments, and return what makes the steps of its windows."""
        if any(isinstance(lines, str) for lines in lists):
            raise SampanError("Pass a list of lines, not one string: translate([text]).")
        if unknown := search.keys() - _SEARCH_OPTIONS:
            raise TypeError(f"Not a search option: {', '.join(sorted(unknown))}")
        options = replace(self.options, **search) if search else self.options
        has_own_glossary, caller = "glossary" in search, caller or Caller()
        with delaying_forks():
            if self._is_auto(source):
                return self._steps_on_own_routes(target, options, caller, has_own_glossary)
            route = self.router.route(source, target)
            if not has_own_glossary:
                self.require_glossary_for(route)
            return self._steps_on(route, options, caller)

    def _is_auto(self, source: str | None) -> bool:
        return (self.options.source if source is None else source) == AUTO

    def _steps_on(self, route: Route, options: SearchOptions, caller: Caller) -> calls.StepsOf:
        kind = CheckedPipeline if options.language_check and not options.raw else Pipeline
        return partial(
            calls.window_steps,
            pipeline=kind(self._codecs(route), options),
            submits=self._submitters(route, options, caller),
            workers=self.options.threads,
        )

    def _steps_on_own_routes(
        self, target: str | None, options: SearchOptions, caller: Caller, has_own_glossary: bool
    ) -> calls.StepsOf:
        require_glossary_for_any_source(options)
        chooser = RouteChooser(self.router, self.router.only_target(target))
        unchecked = replace(options, language_check=False)

        def translate(windows: Windows, route: Route) -> calls.CallSteps:
            if not has_own_glossary:
                self.require_glossary_for(route)
            yield from self._opening(route)
            with delaying_forks():
                steps_of = self._steps_on(route, unchecked, caller)
            yield from steps_of(windows)

        return lambda windows: by_own_route(windows, chooser, translate, options)

    def _opening(self, route: Route) -> calls.CallSteps:
        """The steps until a route's models are open."""
        for leg in route.legs:
            yield from calls.waiting_for(self.open_models.opening(leg.model))

    def _codecs(self, route: Route) -> list[Codec]:
        return [
            model.codecs.get(leg.source.code, leg.target.code)
            for model, leg in zip(self._models_of(route), route.legs, strict=True)
        ]

    def _submitters(
        self, route: Route, options: SearchOptions, caller: Caller
    ) -> list[calls.Submit]:
        def submit(model: OpenModel, requests: list[Request], urgent: bool) -> calls.PendingSearch:
            if self._is_closed:
                raise SampanError(CLOSED)
            return model.submit(requests, options, caller, urgent)

        return [partial(submit, model) for model in self._models_of(route)]

    def _models_of(self, route: Route) -> list[OpenModel]:
        self.router.announce(route)
        return [self.open_models.open(leg.model) for leg in route.legs]

    def _first_model(self) -> OpenModel:
        only, *others = self.router.models
        if isinstance(only, Loadable) and not others:
            return self.open_models.open(only)
        return self._models_of(self.router.route())[0]


class Translator(BaseTranslator):
    """A translator for the bundle in a folder, or for a list of them.

    Keywords are the fields of `Options`. It pickles as the folders' paths and those options.
    """

    @delaying_forks()
    def __init__(self, folder: _Given | Sequence[_Given], **options: Any) -> None:
        asked = Options(**options)
        given = [folder] if isinstance(folder, str) or not isinstance(folder, Sequence) else folder
        models = [Bundle(one) if isinstance(one, str | PathLike) else one for one in given]

        # All run on one device, which must suit those that are exported already.
        exported = exported_precision(models)
        self.device = choose_device(asked.device, exported or asked.precision)
        settled = settle(replace(asked, device=str(self.device)), self.device)
        self.precision = exported or choose_precision(settled)
        super().__init__(models, settled)

        if not self.router.has_several_models:  # so that no other process needs to export it
            models = [Bundle(self._first_bundle().folder)]
        # As asked, not as settled: another process may have other cores and devices.
        plain = vars(asked) | {"glossary": dict(sorted((self.options.glossary or {}).items()))}
        self._pickled = pickle.dumps(models), plain
        with _sharing:
            _open.add(self)

    @property
    def manifest(self) -> Manifest:
        """The manifest of its only model, or of the first on its own route."""
        return self._first_bundle().manifest

    @property
    def provider(self) -> str:
        """The execution provider that runs that model."""
        return self._first_bundle().provider

    def close(self) -> None:
        """Take no more calls. The threads and the models go with the last copy that shares them."""
        with delaying_forks(), _sharing:
            self._is_closed = True
            _open.discard(self)
            if any(other.open_models is self.open_models for other in _open):
                return
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), *self._pickled)

    def _first_bundle(self) -> OpenBundle:
        model = self._first_model()
        assert isinstance(model, OpenBundle)
        return model


_sharing = RLock()
_open: WeakSet[Translator] = WeakSet()
# Dask and Spark unpickle a translator for each task, and drop it before the next.
_last_unpickled: deque[Translator] = deque(maxlen=2)


def _unpickle(kind: type[Translator], models: bytes, options: dict[str, Any]) -> Translator:
    """A translator that shares the weights and the threads of an open one like it, if any is."""
    with delaying_forks(), _sharing:
        like = next((other for other in _open if other._pickled == (models, options)), None)
        if like is None:
            _last_unpickled.append(like := Translator(pickle.loads(models), **options))
            like._pickled = models, options  # equal models need not pickle to the same bytes
        translator = kind.__new__(kind)
        vars(translator).update(vars(like))
        _open.add(translator)
        return translator
