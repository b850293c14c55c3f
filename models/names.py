"""What a MODEL argument means."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from sampan.export import checkpoint
from sampan.export.ctranslate2 import argos, is_ctranslate2, read_ctranslate2
from sampan.export.ctranslate2.text import stated_languages
from sampan.export.hub import read_hub_model
from sampan.export.hub.repository import CONFIG, LocalRepository, ModelFiles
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
# Who publishes the hub's models whose names start so.
_OWNERS = {
    "opus-mt": "Helsinki-NLP",
    "nllb-": "facebook",
    "m2m100": "facebook",
    "mbart-": "facebook",
    "t5-": "google-t5",
    "flan-t5-": "google",
    "quickmt-": "quickmt",
}


def find(name: str, source: str | None = None, target: str | None = None) -> ModelSource | Path:
    """Return a bundle's folder, or something to export.

    The languages choose one of Firefox's models, and label a model whose files state none.
    A local model wins over any name but Firefox's.
    """
    if firefox.is_firefox(name):
        return firefox.model_source(*firefox.choose_direction(name, source, target), name)
    folder = _folder(name)
    if (folder / bundle.MANIFEST).exists() or (folder / graphs.ENCODER).exists():
        return folder
    if found := checkpoint_folder(name):
        return _local(
            found, lambda: checkpoint.checkpoint_files(found), checkpoint.read_checkpoint
        )._replace(for_eager=True)
    if folder.is_file() and folder.suffix == argos.SUFFIX:
        return _ctranslate2(folder, argos.ArgosArchive(folder), source, target)
    if folder.is_dir() and is_ctranslate2((files := LocalRepository(folder)).files):
        return _ctranslate2(folder, files, source, target)
    if (folder / CONFIG).exists():
        return _local(
            folder, lambda: _hub_files(folder), lambda _: read_hub_model(LocalRepository(folder))
        )._replace(for_transformers=True)
    if marian.is_marian(folder):
        return _marian(folder, source, target)
    if not folder.exists() and (match := _HUB_ID.fullmatch(name)):
        return _on_the_hub(match["name"], match["revision"], source, target)

    raise _unknown(name)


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
    source, target = marian.stated_languages(path) or (source, target)
    found = _local(
        path, lambda: list(marian.find_files(path)), lambda _: read_marian(path, source, target)
    )
    return _labelled(found, source, target)._replace(for_eager=True)


def _ctranslate2(
    path: Path, files: ModelFiles, source: str | None, target: str | None
) -> ModelSource:
    source, target = stated_languages(files) or (source, target)
    paths = [path] if path.is_file() else [path / name for name in files.files]
    found = _local(path, lambda: paths, lambda _: read_ctranslate2(files, source, target))
    return _labelled(found, source, target)


def _labelled(found: ModelSource, source: str | None, target: str | None) -> ModelSource:
    """A model whose files need not state its languages has a bundle for each pair it is given."""
    return found._replace(address=f"{found.address}#{source or ''}-{target or ''}")


def _on_the_hub(
    name: str, revision: str | None, source: str | None, target: str | None
) -> ModelSource:
    pin = pin_for(name, revision)
    files = RemoteRepository(name, pin)

    def remember() -> None:
        pin.write(name, pin.commit)
        pin.write(name, revision or MAIN)

    def hub_source(read: Callable[[], Model]) -> ModelSource:
        origin = bundle.Origin(name, pin.commit, pin.licence)
        return ModelSource(origin, f"{name}@{pin.commit}", lambda: pin.commit, read, remember)

    if is_ctranslate2(pin.files):
        source, target = stated_languages(files) or (source, target)
        found = hub_source(lambda: read_ctranslate2(files, source, target))
        return _labelled(found, source, target)
    return hub_source(lambda: read_hub_model(files))._replace(for_transformers=True)


def _unknown(name: str) -> SampanError:
    if _folder(name).exists():
        problem = f"'{name}' is not a model's folder"
    else:
        problem = f"Unknown model '{name}'"
        for start, owner in _OWNERS.items():
            if name.startswith(start) and _HUB_ID.fullmatch(f"{owner}/{name}"):
                return SampanError(f"{problem}. Did you mean {owner}/{name}?")
    shipped = ", ".join(sorted(path.name for path in SHIPPED.iterdir()))
    return SampanError(
        f"{problem}. Give {firefox.NAME}, {shipped}, a Hugging Face id such as google-t5/t5-small, "
        f"an {argos.SUFFIX} file, or a folder that holds {checkpoint.CONFIG}, {bundle.MANIFEST}, "
        f"{CONFIG}, CTranslate2's model.bin, or Marian's .npz or .bin."
    )


def _hub_files(folder: Path) -> list[Path]:
    """The files that an export may read: not an optimiser's state, nor TensorFlow's weights."""
    return [
        path
        for path in folder.iterdir()
        if path.is_file() and (path.suffix in _HUB_SUFFIXES or path.match("pytorch_model*.bin"))
    ]


def _folder(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (Path's raises on an unknown user)
