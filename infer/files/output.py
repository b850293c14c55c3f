"""Write a file so that its name only ever holds a finished version."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sampan.infer.errors import SampanError

# These may lead to a file that the shell opened with >>, which must keep what it holds.
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` if the block succeeds.

    A symlink is followed. A device or a pipe cannot be replaced, and is written directly.
    """
    if _DESCRIPTOR.fullmatch(str(path)) or (path.exists() and not path.is_file()):
        with path.open("ab") as file:
            yield file
        return

    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise SampanError(f"{path} is read-only. Choose another output, or change its permissions.")
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise SampanError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from error
    try:
        if target.exists():  # first, so that a private file's new text is never public
            shutil.copymode(target, partial)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
