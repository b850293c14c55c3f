"""The Hugging Face hub: download single files, at a commit that is remembered for later runs."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from urllib.parse import quote

import huggingface_hub  # which loads its slow parts only when they are used
import msgspec

from sampan.export.hub.repository import CONFIG, LocalRepository, Repository
from sampan.infer.errors import SampanError
from sampan.infer.storage import write_stored
from sampan.models.cache import cache_root, writing_to_cache

log = logging.getLogger(__name__)

MAIN = "main"
_CONVERTER = "SFconvertbot"
_TIMEOUT_SECONDS = 15


class Unreachable(SampanError):
    """The hub gave no answer, as opposed to a refusal."""


class Pin(msgspec.Struct, frozen=True):
    """The commit that a revision was resolved to, kept so that later runs need no network."""

    commit: str
    files: list[str]
    licence: str | None

    @classmethod
    def read(cls, name: str, revision: str) -> Self | None:
        """The pin that the cache holds for a revision, if any."""
        try:
            return msgspec.json.decode(_path(name, revision).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return None

    def write(self, name: str, revision: str) -> None:
        """Keep this as a revision's pin."""
        if self != self.read(name, revision):
            with writing_to_cache():
                path = _path(name, revision)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_stored(path, self)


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

    def converted(self) -> Repository | None:
        """The hub's own conversion: its bot's open pull request, one commit on top of ours."""

        def find() -> Pin | None:
            with _explaining(self.name):
                api = huggingface_hub.HfApi()
                for request in api.get_repo_discussions(
                    self.name,
                    author=_CONVERTER,
                    discussion_type="pull_request",
                    discussion_status="open",
                ):
                    if (request.author, request.status) != (_CONVERTER, "open"):
                        continue
                    commits = api.list_repo_commits(self.name, revision=request.git_reference)
                    if len(commits) > 1 and commits[1].commit_id == self._commit:
                        return _resolve(self.name, commits[0].commit_id)
            return None

        # Remembered, so that a second precision can be exported without the network.
        label = f"safetensors of {self._commit}"
        try:
            pin = Pin.read(self.name, label) or find()
        except SampanError as error:
            log.info(f"Could not look for a safetensors copy. {error}")
            return None
        if pin is None:
            return None
        pin.write(self.name, label)
        return RemoteRepository(self.name, pin)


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
    from huggingface_hub import errors  # slow to import

    try:
        yield
    except SampanError:
        raise
    except errors.GatedRepoError as error:
        raise SampanError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then set "
            "HF_TOKEN or run hf auth login."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise SampanError(
            f"'{name}' is neither a folder here nor a model on the Hugging Face hub. "
            "Check the spelling; for a private model, set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise SampanError(f"{name} has no such revision. Check what follows the @.") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status >= 500 or status == 429:
            raise Unreachable(f"The hub answered {status} for {name}. Try again later.") from error
        raise SampanError(
            f"The hub refused {name} with status {status}. Check the name, HF_TOKEN and any proxy."
        ) from error
    except Exception as error:  # the hub's HTTP client, and so its exceptions, vary by release
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise SampanError(
                f"Cannot store {name}: {error.strerror}. Make room, or move HF_HOME."
            ) from error
        offline = huggingface_hub.is_offline_mode()
        raise Unreachable(
            f"Cannot download {name}: "
            + ("HF_HUB_OFFLINE is set. Unset it" if offline else "the hub is unreachable. Connect")
            + " for the first use, or give a local folder."
        ) from error


def card_licence(folder: Path) -> str | None:
    """The `license` line at the head of the model's card."""
    card = folder / "README.md"
    text = card.read_text("utf-8-sig", errors="replace") if card.is_file() else ""
    match = re.search(r"^license: *['\"]?([\w.-]+)", text, re.MULTILINE)
    return match[1] if match else None
