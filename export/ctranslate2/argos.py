"""An `.argosmodel` file: a zip of one folder, which is read where it is and never unpacked."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sampan.export.hub.repository import ModelFiles
from sampan.infer.errors import SampanError

SUFFIX = ".argosmodel"
WEIGHTS = "model/model.bin"

# Weights shrink by half at most, and the other files are small beside them.
_MOST_GROWTH, _ANY_SIZE = 10, 1 << 24
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile puts no bound on the others' output


class ArgosArchive(ModelFiles):
    """The files of a package of Argos Translate or LibreTranslate."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._opened() as archive:
            members = archive.namelist()
        roots = [
            name.removesuffix(WEIGHTS) for name in members if f"/{name}".endswith(f"/{WEIGHTS}")
        ]
        if len(roots) != 1:
            raise SampanError(f"{path} is not an Argos package, which holds one {WEIGHTS}.")
        self._root = root = roots[0]
        super().__init__(
            str(path), {name.removeprefix(root) for name in members if name.startswith(root)}
        )

    def _read(self, file: str) -> bytes:
        with self._opened() as archive:
            member = archive.getinfo(self._root + file)
            self.refuse_if(member.compress_type not in _METHODS, "a compression other than deflate")
            if member.file_size > max(_ANY_SIZE, _MOST_GROWTH * self._path.stat().st_size):
                raise SampanError(
                    f"{file} of {self.name} would unpack to {member.file_size:,} bytes, far more "
                    "than a model's file does. Download the package again."
                )
            with archive.open(member) as content:
                return content.read(member.file_size)  # without the size, it trusts the stream

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except (
            EOFError,
            OSError,
            RuntimeError,  # a password, or a feature that zipfile lacks
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            reason = " ".join(str(error).split())[:200] or "it ends early"
            raise SampanError(
                f"{self._path} is damaged, or no zip file ({reason}). Copy or download it again."
            ) from error
