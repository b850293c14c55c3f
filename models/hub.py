"""Download from the Hugging Face hub: single files, each at a fixed commit."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from sampan.export.hub.repository import CONFIG, Folder, Repository
from sampan.infer.errors import SampanError
from sampan.models.pins import Pin, Unreachable
from sampan.models.source import card_licence

log = logging.getLogger(__name__)

_CONVERTER = "SFconvertbot"
_TIMEOUT_SECONDS = 15


class Remote(Repository):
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
                        return resolve(self.name, commits[0].commit_id)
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
        return Remote(self.name, pin)


def resolve(name: str, revision: str) -> Pin:
    with _explaining(name):
        info = huggingface_hub.model_info(name, revision=revision, timeout=_TIMEOUT_SECONDS)
    licence = info.card_data and info.card_data.license
    return Pin(
        commit=str(info.sha),
        files=[sibling.rfilename for sibling in info.siblings or ()],
        licence=", ".join(licence) if isinstance(licence, list) else licence or None,
    )


def already_downloaded(name: str, revision: str) -> Pin | None:
    """What another program, such as `hf download`, left in huggingface_hub's cache."""
    config = huggingface_hub.try_to_load_from_cache(name, CONFIG, revision=revision)
    if not isinstance(config, str):
        return None
    snapshot = Path(config).parent
    return Pin(snapshot.name, sorted(Folder(snapshot).files), card_licence(snapshot))


@contextmanager
def _explaining(name: str) -> Iterator[None]:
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
