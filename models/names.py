"""What a MODEL argument means."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from sampan.export import checkpoint
from sampan.export.hub import read_hub_model
from sampan.export.hub.repository import CONFIG, LocalRepository
from sampan.export.marian import folder as marian
from sampan.export.marian import read_marian
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.engine import graphs
from sampan.infer.errors import SampanError
from sampan.models import firefox
from sampan.models.cache import ModelSource, digest
from sampan.models.hub import MAIN, RemoteRepository, card_licence, pin_for

SHIPPED = Path(__file__).parent / "shipped"

_HUB_ID = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>.+))?", re.ASCII)
_HUB_SUFFIXES = (".json", ".safetensors", ".spm", ".model")


def find(name: str, source: str | None = None, target: str | None = None) -> ModelSource | Path:
    """Return a bundle's folder, or something to export.

    The languages choose one of Firefox's models. A local model wins over any other name.
    """
    if firefox.is_firefox(name):
        return firefox.model_source(*firefox.choose_direction(name, source, target), name)
    folder = _folder(name)
    if (folder / bundle.MANIFEST).exists() or (folder / graphs.ENCODER).exists():
        return folder
    if found := checkpoint_folder(name):
        return _local(found, lambda: checkpoint.checkpoint_files(found), checkpoint.read_checkpoint)
    if (folder / CONFIG).exists():
        return _local(
            folder, lambda: _hub_files(folder), lambda _: read_hub_model(LocalRepository(folder))
        )
    if marian.is_marian(folder):
        return _marian(folder, source, target)
    if not folder.exists() and (match := _HUB_ID.fullmatch(name)):
        return _on_the_hub(match["name"], match["revision"])

    problem = f"'{name}' is not a model's folder" if folder.exists() else f"Unknown model '{name}'"
    shipped = ", ".join(sorted(path.name for path in SHIPPED.iterdir()))
    raise SampanError(
        f"{problem}. Give {shipped}, a Hugging Face id such as google-t5/t5-small, or a folder "
        f"that holds {checkpoint.CONFIG}, {bundle.MANIFEST}, {CONFIG} or Marian's .npz or .bin."
    )


def checkpoint_folder(name: str) -> Path | None:
    """The folder of the local or shipped checkpoint of this name, if there is one."""
    folders = (_folder(name), SHIPPED / name)
    return next((folder for folder in folders if (folder / checkpoint.CONFIG).exists()), None)


def require_checkpoint(name: str) -> Path:
    """The folder of a checkpoint, for a command that can use no other kind of model."""
    if folder := checkpoint_folder(name):
        return folder
    raise SampanError(
        f"'{name}' is not a checkpoint. Give zh-en-tiny, or a folder that sampan train wrote: "
        "bundles and hub models have no PyTorch network here."
    )


def _local(
    folder: Path, files: Callable[[], list[Path]], read: Callable[[Path], Model]
) -> ModelSource:
    origin = bundle.Origin(folder.resolve().name, licence=card_licence(folder))
    return ModelSource(origin, str(folder.resolve()), lambda: digest(files()), lambda: read(folder))


def _marian(path: Path, source: str | None, target: str | None) -> ModelSource:
    """Marian's files need not state their languages. If they do not, they are those asked for."""
    if stated := marian.stated_languages(path):
        source, target = stated
    found = _local(
        path, lambda: list(marian.find_files(path)), lambda _: read_marian(path, source, target)
    )
    return found._replace(address=f"{found.address}#{source or ''}-{target or ''}")


def _on_the_hub(name: str, revision: str | None) -> ModelSource:
    pin = pin_for(name, revision)

    def read() -> Model:
        return read_hub_model(RemoteRepository(name, pin))

    def remember() -> None:
        pin.write(name, pin.commit)
        pin.write(name, revision or MAIN)

    origin = bundle.Origin(name, pin.commit, pin.licence)
    return ModelSource(origin, f"{name}@{pin.commit}", lambda: pin.commit, read, remember)


def _hub_files(folder: Path) -> list[Path]:
    """The files that an export may read: not an optimiser's state, nor TensorFlow's weights."""
    return [
        path
        for path in folder.iterdir()
        if path.is_file() and (path.suffix in _HUB_SUFFIXES or path.match("pytorch_model*.bin"))
    ]


def _folder(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (Path's raises on an unknown user)
