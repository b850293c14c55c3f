"""What a MODEL argument means."""

from pathlib import Path

from sampan.export import checkpoint
from sampan.infer.engine import bundle
from sampan.infer.errors import SampanError
from sampan.models.source import Source, digest

SHIPPED = Path(__file__).parent / "shipped"
_SHIPPED_LICENCES = {"zh-en-tiny": "cc-by-2.0-fr"}


def find(name: str) -> Source | Path:
    """Return a bundle's folder, or something to export. A local model wins over a name."""
    folder = Path(name).expanduser()
    if (folder / bundle.MANIFEST).exists() or (folder / bundle.ENCODER).exists():
        return folder
    if found := checkpoint_folder(name):
        return _checkpoint(found)
    problem = f"'{name}' is not a model's folder" if folder.exists() else f"Unknown model '{name}'"
    raise SampanError(
        f"{problem}. Give {', '.join(_SHIPPED_LICENCES)}, or a folder that sampan train or "
        "sampan export wrote."
    )


def checkpoint_folder(name: str) -> Path | None:
    folders = (Path(name).expanduser(), SHIPPED / name)
    return next((folder for folder in folders if (folder / checkpoint.CONFIG).exists()), None)


def _checkpoint(folder: Path) -> Source:
    licence = _SHIPPED_LICENCES[folder.name] if folder.parent == SHIPPED else None
    return Source(
        bundle.Origin(folder.resolve().name, licence=licence),
        address=str(folder.resolve()),
        version=lambda: digest(checkpoint.checkpoint_files(folder)),
        read=lambda: checkpoint.read_checkpoint(folder),
    )
