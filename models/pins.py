"""Remember which commit a hub model was taken from, so that later runs need no network."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import quote

import msgspec

from sampan.infer.errors import SampanError
from sampan.infer.storage import write_stored
from sampan.models.cache import cache_root, writing_to_cache

MAIN = "main"


class Unreachable(SampanError):
    """The hub gave no answer, as opposed to a refusal."""


class Pin(msgspec.Struct, frozen=True):
    commit: str
    files: list[str]
    licence: str | None

    @classmethod
    def read(cls, name: str, revision: str) -> Self | None:
        try:
            return msgspec.json.decode(_path(name, revision).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return None

    def write(self, name: str, revision: str) -> None:
        if self != self.read(name, revision):
            with writing_to_cache():
                path = _path(name, revision)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_stored(path, self)


def pin_for(name: str, revision: str | None) -> Pin:
    """A bare id stays where it was. A named branch or tag is looked up again, when online."""
    label = revision or MAIN
    known = Pin.read(name, label)
    if known and (revision is None or re.fullmatch(r"[0-9a-f]{40}", revision)):
        return known

    from sampan.models import hub  # slow to import

    try:
        return hub.resolve(name, label)
    except Unreachable:
        if known := known or hub.already_downloaded(name, label):
            return known
        raise


def _path(name: str, revision: str) -> Path:
    return cache_root() / "pins" / quote(name, safe="") / f"{quote(revision, safe='')}.json"
