"""Named models as a translator takes them: downloaded and exported only when they are needed."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar, get_args

from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.engine.devices import choose_precision
from sampan.infer.errors import DamagedError, SampanError
from sampan.infer.forks import delaying_forks
from sampan.infer.loadable import Bundle, Loadable, ModelGroup
from sampan.infer.options import Options, Precision
from sampan.infer.writing.languages import Directions, Language
from sampan.models import firefox
from sampan.models.cache import ModelSource, cached_bundle, export_into_cache
from sampan.models.names import find

T = TypeVar("T")

_exporting = Lock()  # one model at a time, since that takes several times its size in memory


def find_loadable(
    name: str, source: str | None = None, target: str | None = None
) -> Loadable | ModelGroup:
    """What a MODEL argument means. The languages are for a model that does not state its own."""
    if firefox.is_firefox(name):
        versions = {release.direction: release.version for release in firefox.releases(name)}
        if len(versions) > 1:
            return FirefoxModels(name, versions)
        return _FirefoxModel(name, *versions.popitem())
    found = find(name, source, target)
    if isinstance(found, Path):
        return Bundle(found)
    return CachedModel(found, os.path.realpath(name) if os.path.lexists(name) else name)


class CachedModel(Loadable):
    """A model whose bundle is in the cache, or will be. It pickles as its name and version."""

    def __init__(self, source: ModelSource, argument: str, expected: str | None = None) -> None:
        self.name, self._source, self._argument = source.origin.name, source, argument
        version = self._version = source.version()
        if expected not in (None, version):
            raise SampanError(
                f"{self.name} is not the version that this translator was made with. "
                "Use the same model and cache, or open the translator anew."
            )
        self._hashed = source._replace(version=lambda: version)  # its weights are hashed once
        self._unexported: Model | None = None  # if it has been read for its languages

    @cached_property
    def directions(self) -> Directions:
        for precision in get_args(Precision):
            if folder := cached_bundle(self._hashed, precision):
                return bundle.read_manifest(folder).text.directions
        self._unexported = self._source.read()
        return self._unexported.text.directions

    def with_bundle(self, options: Options, use: Callable[[Path], T]) -> T:
        precision, result = choose_precision(options), None
        unexported, self._unexported = self._unexported, None  # or its weights would stay in memory
        if folder := cached_bundle(self._hashed, precision):
            with suppress(DamagedError):
                result = use(folder)
        if result is None:
            self._source.download()
            with delaying_forks(), _exporting:
                folder = export_into_cache(
                    self._source, unexported or self._source.read(), precision
                )
            result = use(folder)
        self._source.remember()
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._argument, self._version)


class FirefoxModels(ModelGroup):
    """Firefox's models, each at the version that its pair meant when this was made."""

    def __init__(self, name: str, versions: Mapping[tuple[str, str], str]) -> None:
        self.name, self._versions = name, versions
        self._members: dict[tuple[str, str], Loadable] = {}

    @cached_property
    def directions(self) -> Directions:
        sources = dict.fromkeys(source for source, _ in self._versions)
        targets = [Language(target, only_from=source) for source, target in self._versions]
        return Directions(list(map(Language, sources)), targets)

    def member(self, source: Language, target: Language) -> Loadable:
        pair = source.code, target.code
        return self._members.setdefault(pair, _FirefoxModel(self.name, pair, self._versions[pair]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self._versions)


class _FirefoxModel(Loadable):
    """The model of one pair. Choosing a route among a hundred of them reads nothing."""

    def __init__(self, group: str, pair: tuple[str, str], version: str) -> None:
        self.name = f"{firefox.NAME}:{'-'.join(pair)}"
        self._group, self._pair, self._version = group, pair, version

    @property
    def directions(self) -> Directions:
        return Directions([Language(self._pair[0])], [Language(self._pair[1])])

    def with_bundle(self, options: Options, use: Callable[[Path], T]) -> T:
        source = firefox.model_source(*self._pair, self._group)
        return CachedModel(source, self.name, self._version).with_bundle(options, use)


def _unpickle(argument: str, version: str) -> CachedModel:
    source = find(argument)
    assert isinstance(source, ModelSource)
    return CachedModel(source, argument, version)
