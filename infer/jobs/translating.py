"""What a job needs of a translator, whether that runs here or on a cluster."""

from collections.abc import Generator, Iterable, Sequence
from typing import Protocol

from sampan.infer.bundle import Manifest
from sampan.infer.options import SettledOptions
from sampan.infer.text.codec import Codec
from sampan.infer.text.results import Translation


class Translating(Protocol):
    manifest: Manifest
    codec: Codec
    options: SettledOptions

    def by_window(
        self, windows: Iterable[Sequence[str] | None]
    ) -> Generator[list[Translation], None, None]: ...
