"""The Hugging Face hub: download single files, at a commit that is remembered for later runs."""

import errno
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

import huggingface_hub  # which loads its slow parts only when they are used
import msgspec

from sampan.export.hub.repository import CONFIG, LocalRepository, Repository
from sampan.infer.errors import SampanError
from sampan.models.cache import cache_root, keep, recall

log = logging.getLogger(__name__)

MAIN = "main"
_CONVERTER = "SFconvertbot"
_MOST_CONVERSIONS = 5  # that are looked at, newest first
_TIMEOUT_SECONDS = 15
_STORAGE_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES


class Unreachable(SampanError):
    """The hub gave no usable answer this time, as opposed to a refusal."""


class Pin(msgspec.Struct, frozen=True):
    """The commit that a revision was resolved to, kept so that later runs need no network."""

    commit: str
    files: list[str]
    licence: str | None

    @classmethod
    def read(cls, name: str, revision: str) -> Self | None:
        """The pin that the cache holds for a revision, if any."""
        return recall(_path(name, revision), cls)

    def write(self, name: str, revision: str) -> None:
        """Keep this as a revision's pin."""
        if self != self.read(name, revision):
            keep(_path(name, revision), self)


def pin_for(name: str, revision: str | None) -> Pin:
    """The commit to use. A bare id stays where it was; a branch or tag is looked up again."""
    label = revision or MAIN
    known = Pin.read(name, label)
    if known and (revision is None or re.fullmatch(r"[0-9a-f]{40}", revision)):
        return known

    try:
        return _resolve(name, label)
    except Unreachable:
        if known := known or _already_downloaded(name, label):
            return known
        raise


def pinned_names() -> list[str]:
    """The ids that have been used, and so need no network."""
    return sorted(unquote(path.parent.name) for path in cache_root().glob(f"pins/*/{MAIN}.json"))


def _path(name: str, revision: str) -> Path:
    return cache_root() / "pins" / quote(name, safe="") / f"{quote(revision, safe='')}.json"


class RemoteRepository(Repository):
    """A repository on the hub at one commit, whose files are downloaded as they are needed."""

    def __init__(self, name: str, pin: Pin) -> None:
        super().__init__(name, pin.files)
        self._commit = pin.commit

    def _fetch(self, file: str) -> Path:
        with _explaining(self.name):
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self._commit))

    def converted(self, pickles: Sequence[str]) -> Repository | None:
        # Remembered, so that a second precision can be exported without the network.
        label = f"safetensors of {self._commit}"
        pin = Pin.read(self.name, label)
        if pin is None and not all(map(self._is_downloaded, pickles)):
            try:
                pin = _find_conversion(self.name, self._commit, pickles)
            except SampanError as error:
                log.info(f"Could not look for a safetensors copy. {error}")
        if pin is None:
            return None
        pin.write(self.name, label)
        return RemoteRepository(self.name, pin)

    def _is_downloaded(self, file: str) -> bool:
        found = huggingface_hub.try_to_load_from_cache(self.name, file, revision=self._commit)
        return isinstance(found, str)


def _find_conversion(name: str, commit: str, pickles: Sequence[str]) -> Pin | None:
    """An open pull request of the hub's own converter, on top of a commit with our weights."""

    def hashes(revision: str) -> list[str | None]:
        info = huggingface_hub.model_info(
            name, revision=revision, files_metadata=True, timeout=_TIMEOUT_SECONDS
        )
        blobs = {file.rfilename: file.blob_id for file in info.siblings or ()}
        return [blobs.get(file) for file in pickles]

    with _explaining(name):
        query = f"discussions?type=pull_request&status=open&author={_CONVERTER}"
        numbers = [
            request["num"]
            for request in _ask(name, query)["discussions"]
            if (request.get("author", {}).get("name"), request["status"]) == (_CONVERTER, "open")
        ]
        for number in numbers[:_MOST_CONVERSIONS]:
            history = _ask(name, f"commits/refs%2Fpr%2F{number}")
            head, parent = (entry["id"] for entry in history[:2])
            if parent == commit or (all(theirs := hashes(parent)) and theirs == hashes(commit)):
                return _resolve(name, head)
    return None


def _ask(name: str, query: str) -> Any:
    """The first page of an answer. `HfApi`'s methods for these queries would wait for ever."""
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    response = huggingface_hub.get_session().get(
        f"{huggingface_hub.constants.ENDPOINT}/api/models/{name}/{query}",
        headers=build_hf_headers(),
        timeout=_TIMEOUT_SECONDS,
    )
    huggingface_hub.hf_raise_for_status(response)
    return response.json()


def _resolve(name: str, revision: str) -> Pin:
    with _explaining(name):
        info = huggingface_hub.model_info(name, revision=revision, timeout=_TIMEOUT_SECONDS)
    licence = info.card_data and info.card_data.license
    return Pin(
        commit=str(info.sha),
        files=[sibling.rfilename for sibling in info.siblings or ()],
        licence=", ".join(licence) if isinstance(licence, list) else licence or None,
    )


def _already_downloaded(name: str, revision: str) -> Pin | None:
    """What another program, such as `hf download`, left in huggingface_hub's cache."""
    config = huggingface_hub.try_to_load_from_cache(name, CONFIG, revision=revision)
    if not isinstance(config, str):
        return None
    snapshot = Path(config).parent
    return Pin(snapshot.name, sorted(LocalRepository(snapshot).files), card_licence(snapshot))


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except SampanError:
        raise
    except Exception as error:  # the hub's HTTP client, and so its exceptions, vary by release
        raise _explanation(name, error) from error


def _explanation(name: str, error: BaseException) -> SampanError:
    """Sampan's error for one of huggingface_hub's."""
    from huggingface_hub import errors  # slow to import

    match error:
        case errors.LocalEntryNotFoundError(__cause__=BaseException() as cause):
            return _explanation(name, cause)  # it wraps whatever went wrong with a file
        case errors.GatedRepoError():
            return SampanError(
                f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then set "
                "HF_TOKEN or run hf auth login."
            )
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return SampanError(
                f"'{name}' is neither a folder here nor a model on the Hugging Face hub. "
                "Check the spelling; for a private model, set HF_TOKEN."
            )
        case errors.RevisionNotFoundError():
            return SampanError(f"{name} has no such revision. Check what follows the @.")
        case errors.HfHubHTTPError():
            return _refusal(name, error.response.status_code)

    # The Xet client, which downloads large files, gives a cause only in words.
    unstorable = [reason for reason in map(os.strerror, _STORAGE_ERRORS) if reason in str(error)]
    if huggingface_hub.is_offline_mode():
        problem = "HF_HUB_OFFLINE is set. Unset it for the first use"
    elif any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
        problem = f"the hub is unreachable ({error}). Connect for the first use"
    elif unstorable:  # after the network's errors: a firewall says "Permission denied" too
        return SampanError(f"Cannot store {name}: {unstorable[0]}. Make room, or move HF_HOME.")
    else:
        problem = f"{' '.join(str(error).split()).rstrip('.')}. Try again"
    return Unreachable(f"Cannot download {name}: {problem}, or give a local folder.")


def _refusal(name: str, status: int) -> SampanError:
    if status == 429:
        return Unreachable(
            f"The hub answered 429 for {name}: too many requests. "
            "Wait a few minutes, or set HF_TOKEN for a higher limit."
        )
    if status >= 500:
        return Unreachable(f"The hub answered {status} for {name}. Try again later.")
    return SampanError(
        f"The hub refused {name} with status {status}. Check the name, HF_TOKEN and any proxy."
    )


def card_licence(folder: Path) -> str | None:
    """The `license` line at the head of the model's card."""
    card = folder / "README.md"
    text = card.read_text("utf-8-sig", errors="replace") if card.is_file() else ""
    match = re.search(r"^license: *['\"]?([\w.-]+)", text, re.MULTILINE)
    return match[1] if match else None
