"""The models that `sampan models` lists: Firefox's, the shipped ones, and others in the cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sampan.export.checkpoint import read_checkpoint
from sampan.infer import bundle
from sampan.infer.errors import SampanError
from sampan.infer.writing.languages import Language, choose_source, choose_target
from sampan.models import firefox
from sampan.models.cache import cached_bundles
from sampan.models.hub import card_licence
from sampan.models.names import SHIPPED


class Listed(NamedTuple):
    """One model of the list."""

    name: str
    sources: Sequence[Language]
    targets: Sequence[Language]
    size: int  # in bytes: of Firefox's weights, a shipped checkpoint, or the smallest bundle
    licence: str | None
    is_here: bool  # it needs no download
    score: float | None = None  # as its publisher states it

    def offers(self, source: str | None, target: str | None) -> bool:
        """Whether it has the languages that are named."""
        reads = source is None or _has(choose_source, self.sources, source)
        return reads and (target is None or _has(choose_target, self.targets, target))


def firefox_models() -> list[Listed]:
    """Firefox's model for each pair. The first call on a machine fetches the registry's listing."""
    return [
        Listed(
            release.name,
            [Language(release.direction[0])],
            [Language(release.direction[1])],
            release.files.model.size,
            firefox.LICENCE,
            release.folder.is_dir(),
            release.score,
        )
        for release in firefox.releases()
    ]


def other_models() -> list[Listed]:
    """The shipped models, and then every other that has a bundle in the cache."""
    by_name = {model.name: model for model in _shipped()}
    for model in sorted(_cached(), key=lambda model: (model.name, model.size)):
        if not firefox.is_firefox(model.name):
            by_name.setdefault(model.name, model)
    return list(by_name.values())


def folder_size(folder: Path) -> int:
    """The bytes of a folder's files."""
    return sum(file.stat().st_size for file in folder.iterdir())


def _shipped() -> Iterator[Listed]:
    for folder in sorted(SHIPPED.iterdir()):
        text = read_checkpoint(folder).text
        languages = text.source_languages, text.target_languages
        yield Listed(folder.name, *languages, folder_size(folder), card_licence(folder), True)


def _cached() -> Iterator[Listed]:
    for folder in cached_bundles():
        with suppress(OSError, SampanError):  # damaged, evicted just now, or a later version's
            manifest = bundle.read_manifest(folder)
            origin, text = manifest.origin, manifest.text
            languages = text.source_languages, text.target_languages
            yield Listed(origin.name, *languages, folder_size(folder), origin.licence, True)


def _has(
    choose: Callable[[Sequence[Language], str], Language], languages: Sequence[Language], code: str
) -> bool:
    try:
        choose(languages, code)
    except SampanError:
        return False
    return True
