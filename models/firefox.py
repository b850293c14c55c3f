"""Firefox's models: Mozilla's registry of them, and their files in the cache.

The registry's listing is fetched once and kept, and a pair is pinned to the release that it first
used. So what a name means never depends on the network. Only `firefox@latest` asks again.

    firefox/REGISTRY/listing.json
    firefox/REGISTRY/zh-en/pin.json
    firefox/REGISTRY/zh-en/HASH/      the model and its vocabularies
"""

import hashlib
import logging
import os
import re
import shutil
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urljoin, urlsplit

import langcodes
import msgspec
from msgspec import Meta, Struct

from sampan.export.marian import read_marian
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.tokenizers import SentencePieceTokenizer
from sampan.infer.writing.languages import Language, choose_source, choose_target
from sampan.models import hub
from sampan.models.cache import ModelSource, cache_root, keep, recall, short_hash, writing_to_cache

log = logging.getLogger(__name__)

NAME, LATEST = "firefox", "firefox@latest"
LICENCE = "MPL-2.0"
REGISTRY_VARIABLE = "SAMPAN_FIREFOX_REGISTRY"
MOZILLA_REGISTRY = (
    "https://storage.googleapis.com/moz-fx-translations-data--303e-prod-translations-data"
    "/db/models.json"
)

_NAME = re.compile(rf"{NAME}(:(?P<pair>[\w-]+))?(?P<latest>@latest)?")
_LISTING, _PIN = "listing.json", "pin.json"
# Each is over ten times the size of any that Mozilla has published.
_MOST_MODEL_BYTES, _MOST_VOCABULARY_BYTES, _MOST_LISTING_BYTES = 1 << 30, 1 << 25, 1 << 23

_Code = Annotated[str, Meta(pattern=r"\A[a-z]{2,3}([_-][A-Za-z]{4})?([_-][A-Za-z]{2})?\Z")]


class _File(Struct, frozen=True):
    path: str  # under the listing's base address


class _ModelFile(_File, frozen=True):
    size: Annotated[int, Meta(gt=0, le=_MOST_MODEL_BYTES)] = msgspec.field(name="uncompressedSize")
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")] = msgspec.field(
        name="uncompressedHash"
    )


class _Files(Struct, frozen=True, rename="camel"):
    model: _ModelFile
    vocab: _File | None = None
    src_vocab: _File | None = None
    trg_vocab: _File | None = None

    def __post_init__(self) -> None:
        if not self.vocab and not (self.src_vocab and self.trg_vocab):
            raise ValueError("it has no vocabulary")


class _Scores(Struct, frozen=True):
    comet22: float | None = None


class _Metrics(Struct, frozen=True):
    flores: _Scores | None = msgspec.field(name="flores200-plus", default=None)


class Release(Struct, frozen=True, rename="camel"):
    """A released model for one pair, as the registry describes it."""

    source_language: _Code
    target_language: _Code
    architecture: str
    files: _Files
    metrics: _Metrics | None = None
    base_url: str = ""  # from its listing

    @property
    def direction(self) -> tuple[str, str]:
        """The source and the target as standard tags, such as zh-Hant for zh_hant."""
        return _tag(self.source_language), _tag(self.target_language)

    @property
    def pair(self) -> str:
        """The direction as one word, such as zh-en."""
        return "-".join(self.direction)

    @property
    def name(self) -> str:
        """What `-m` calls this pair alone."""
        return f"{NAME}:{self.pair}"

    @property
    def score(self) -> float | None:
        """Its stated COMET score on FLORES."""
        return self.metrics.flores.comet22 if self.metrics and self.metrics.flores else None

    @property
    def version(self) -> str:
        """The start of the model's hash."""
        return self.files.model.sha256[:16]

    @property
    def folder(self) -> Path:
        """Where its files are, or will be."""
        return _home() / self.pair / self.version


class _Listing(Struct):
    """The best release for each pair, as it is kept in the cache."""

    releases: list[Release]


class _Registry(Struct, rename="camel"):
    base_url: str
    models: dict[str, list[dict[str, Any]]]


def is_firefox(name: str) -> bool:
    """Whether this is `firefox` or `firefox:zh-en`, with or without `@latest`."""
    return bool(_NAME.fullmatch(name))


def directions(name: str = NAME) -> list[tuple[str, str]]:
    """The (source, target) pairs that a name offers. With `@latest` it asks the registry again."""
    return [release.direction for release in releases(name)]


def releases(name: str = NAME) -> list[Release]:
    """The release that a name means, for each of its pairs."""
    match = _NAME.fullmatch(name)
    assert match
    if match["latest"]:
        _fetch_listing()
    by_pair = _releases_by_pair(prefer_listed=bool(match["latest"]))
    if match["pair"]:
        return [_release_of(by_pair, match["pair"])]
    return sorted(by_pair.values(), key=lambda release: release.direction)


def choose_direction(name: str, source: str | None, target: str | None) -> tuple[str, str]:
    """The one pair of `directions(name)` that the user's codes mean."""
    pairs = directions(name)
    chosen = choose_source([Language(code) for code, _ in pairs], source).code
    targets = [Language(code) for origin, code in pairs if origin == chosen]
    try:
        return chosen, choose_target(targets, target).code
    except SampanError as error:
        if target is None:
            raise
        raise _missing_pair(f"{chosen}-{target}") from error


def model_source(source: str, target: str, name: str = NAME) -> ModelSource:
    """The model for a pair that `directions(name)` gave. It downloads nothing until it is read."""
    by_pair = _releases_by_pair(prefer_listed=name.endswith("@latest"))
    release = _release_of(by_pair, f"{source}-{target}")

    def read() -> Model:
        return read_marian(downloaded(release), source, target)

    origin = bundle.Origin(release.name, release.version, LICENCE)
    address = f"{registry_url()}#{release.pair}"
    return ModelSource(
        origin,
        address,
        lambda: release.version,
        read,
        remember=lambda: _pin(release),
        for_eager=True,
        download=lambda: downloaded(release),
    )


def registry_url() -> str:
    """The address of the `models.json` in use."""
    url = os.environ.get(REGISTRY_VARIABLE, "").strip() or MOZILLA_REGISTRY
    if not re.match(r"(https?|file)://[^@/]*/", url):
        raise SampanError(
            f"{REGISTRY_VARIABLE} must be the address of a models.json, with no password in it, "
            "as in https://example.org/firefox/models.json or file:///srv/firefox/models.json."
        )
    return url


def downloaded(release: Release) -> Path:
    """The folder of a release's files, which are downloaded unless they are there and sound."""
    import filelock

    folder = release.folder
    with writing_to_cache():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.parent / "download.lock"):
            if not all(_is_sound(folder / name, file) for name, file in _files(release).items()):
                partial = folder.with_name("partial")
                try:
                    partial.mkdir(exist_ok=True)  # a run that was killed leaves one
                    _download_files(release, partial)
                    shutil.rmtree(folder, ignore_errors=True)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def _tag(code: str) -> str:
    return str(langcodes.Language.get(code, normalize=False))  # or hbs would become sr-Latn


def _home() -> Path:
    return cache_root() / NAME / short_hash(registry_url())


def _pinned() -> list[Release]:
    pins = (recall(path, Release) for path in sorted(_home().glob(f"*/{_PIN}")))
    return [pin for pin in pins if pin]


def _pin(release: Release) -> None:
    """Make a release the one that its pair means, and remove the files of the one before."""
    path = release.folder.with_name(_PIN)
    earlier = recall(path, Release)
    if earlier != release:
        keep(path, release)
        if earlier and earlier.folder != release.folder:
            shutil.rmtree(earlier.folder, ignore_errors=True)


def _releases_by_pair(prefer_listed: bool) -> dict[str, Release]:
    listed = (recall(_home() / _LISTING, _Listing) or _fetch_listing()).releases
    ordered = [*_pinned(), *listed] if prefer_listed else [*listed, *_pinned()]
    return {release.pair: release for release in ordered}


def _release_of(by_pair: dict[str, Release], pair: str) -> Release:
    if pair not in by_pair:
        raise _missing_pair(pair)
    return by_pair[pair]


def _missing_pair(pair: str) -> SampanError:
    return SampanError.format(
        "Firefox has no released model for {}. sampan models lists its directions, "
        "and {model:{}} looks for new ones.",
        pair,
        LATEST,
    )


def _fetch_listing() -> _Listing:
    """Ask the registry, and keep its answer for later runs."""
    from sampan.models.download import DownloadError, download

    url = registry_url()
    log.info(f"Fetching the list of Firefox's models from {url}")
    try:
        registry = msgspec.json.decode(b"".join(download(url, _MOST_LISTING_BYTES)), type=_Registry)
        listing = _Listing(_best_releases(registry, urljoin(url, registry.base_url)))
    except DownloadError as error:
        raise _without_registry(
            f"Cannot download the list of Firefox's models from {url}: {error}."
        ) from error
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _without_registry(f"{url} is not a list of Firefox's models ({error}).") from error
    keep(_home() / _LISTING, listing)
    return listing


def _best_releases(registry: _Registry, base_url: str) -> list[Release]:
    """For each pair, the released model with the best stated score. A tie goes to the first."""
    if urlsplit(base_url).scheme not in ("http", "https", urlsplit(registry_url()).scheme):
        raise ValueError(f"its baseUrl is {base_url!r}")
    best: dict[str, Release] = {}
    for pair, entries in registry.models.items():
        for entry in entries:
            if not str(entry.get("releaseStatus")).startswith("Release"):
                continue
            try:
                release = msgspec.convert(entry | {"baseUrl": base_url}, Release)
            except msgspec.ValidationError as error:
                log.warning(f"The registry's entry for {pair!r} is unusable: {error}.")
                continue
            rival = best.setdefault(release.pair, release)
            if (release.score or 0) > (rival.score or 0):
                best[release.pair] = release
    if not best:
        raise ValueError("it has no released model")
    return list(best.values())


def _files(release: Release) -> dict[str, _File]:
    """The files by their names in the cache, in which the registry's paths have no part."""
    files, pair = release.files, "".join(code.split("-")[0] for code in release.direction)
    named: dict[str, _File] = {f"model.{pair}.intgemm.alphas.bin": files.model}
    if files.src_vocab and files.trg_vocab:
        named[f"srcvocab.{pair}.spm"] = files.src_vocab
        named[f"trgvocab.{pair}.spm"] = files.trg_vocab
    elif files.vocab:
        named[f"vocab.{pair}.spm"] = files.vocab
    return named


def _is_sound(path: Path, file: _File) -> bool:
    """Whether a model has its hash. A vocabulary has none, so it only has to load."""
    try:
        if isinstance(file, _ModelFile):
            with path.open("rb") as content:
                return hashlib.file_digest(content, "sha256").hexdigest() == file.sha256
        return len(SentencePieceTokenizer(path.read_bytes())) > 0
    except (OSError, RuntimeError):
        return False


def _download_files(release: Release, folder: Path) -> None:
    from tqdm import tqdm

    from sampan.models.download import DownloadError, WrongFileError, download

    urls = {name: _url_of(release, file) for name, file in _files(release).items()}
    log.info(
        f"Downloading Firefox's {release.pair} model ({release.architecture}, "
        f"{release.files.model.size / 1e6:,.0f} MB, licence {LICENCE}) from {release.base_url}"
    )
    for name, file in _files(release).items():
        size = file.size if isinstance(file, _ModelFile) else None
        bar = tqdm(desc=name, total=size, unit="B", unit_scale=True, leave=False, disable=None)
        try:
            with bar, (folder / name).open("wb") as output:
                for chunk in download(urls[name], size or _MOST_VOCABULARY_BYTES):
                    bar.update(output.write(chunk))
            if not _is_sound(folder / name, file):
                raise WrongFileError(
                    "its hash is not the one that was listed" if size else "it is no vocabulary"
                )
        except WrongFileError as error:
            raise SampanError.format(
                "Cannot use {}: {}. The registry may have changed, so try {model:{}}.",
                urls[name],
                error,
                LATEST,
            ) from error
        except DownloadError as error:
            raise _without_registry(f"Cannot download {urls[name]}: {error}.") from error


def _url_of(release: Release, file: _File) -> str:
    if any(part in ("", "..") for part in re.split(r"[/\\]", file.path)):
        problem = f"The registry's path {file.path!r} for {release.pair} leads out of its folder"
        raise SampanError.format(
            "{}, so nothing was downloaded. Check {}, and then try {model:{}}.",
            problem,
            REGISTRY_VARIABLE,
            LATEST,
        )
    return f"{release.base_url.rstrip('/')}/{quote(file.path)}"


def _without_registry(problem: str) -> SampanError:
    """The error for a registry that fails, with what can be done without it."""
    names = [*(release.name for release in _pinned()), *hub.pinned_names(), "zh-en-tiny"]
    return SampanError.format(
        "{} Try again, set {} to a mirror, or give {model} a model that needs no network: "
        "{} (a demonstration), or a model's folder.",
        problem,
        REGISTRY_VARIABLE,
        ", ".join(names),
    )
