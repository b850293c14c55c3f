"""py3langid's language identifier, with its labels as language codes.

Its tables take half a second and 70 MB to unpack. Given a cache, they are unpacked once, and
then mapped from there in 10 ms.
"""

import io
import lzma
from contextlib import suppress
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan.infer.errors import SampanError
from sampan.infer.storage import replacing

_LONGEST_TEXT = 1000  # characters that are read
_NO_LANGUAGE = "zxx"
# It spreads the probability of a standard language over these varieties of it.
_VARIETIES = {"yue": "zh", "wuu": "zh", "ary": "ar", "arz": "ar", "pcm": "en"}
_CODES = _VARIETIES | {"no": "nb", "tl": "fil"}  # its Norwegian is Bokmål, as it has nn too
_TABLES = ("ptc", "pc", "classes", "nextmove", "nextmove_row", "out_feat")  # as it names them

_cache: Path | None = None  # a program that only runs a bundle writes no file


def use_cache(folder: Path) -> None:
    """Let the identifier keep its unpacked tables in a folder."""
    global _cache
    _cache = folder


def quick_guess(text: str) -> str:
    """A text's likeliest language, at half the cost of its probabilities."""
    label: str = _identifier().classify(text)[0]
    return _CODES.get(label, label)


def probabilities(text: str) -> dict[str, float]:
    """The probability of each language by a text's start, the likeliest first."""
    found: dict[str, float] = {}
    for label, probability in _identifier().rank(text[:_LONGEST_TEXT]):
        code = _CODES.get(label, label)
        found[code] = min(found.get(code, 0.0) + probability, 1.0)  # a sum may be rounded up
    del found[_NO_LANGUAGE]
    return dict(sorted(found.items(), key=itemgetter(1), reverse=True))


def known_code(language: str) -> str | None:
    """The code under which it knows a language, if it does."""
    code = _CODES.get(language, language)
    return code if code in _known_codes() else None


@cache
def _known_codes() -> frozenset[str]:
    return frozenset(_CODES.get(label, label) for label in _identifier().labels)


@cache
def _identifier() -> Any:
    from py3langid.langid import LanguageIdentifier

    weights, priors, labels, moves, rows, features = _cached(_cache) if _cache else _unpacked()
    # It reads the last three an item at a time, which is quicker from a memoryview.
    return LanguageIdentifier(
        weights,
        priors,
        labels.tolist(),
        moves.data,
        features.data,
        norm_probs=True,
        tk_row=rows.data,
    )


def _cached(folder: Path) -> list[NDArray[Any]]:
    """The tables from a cache, which gains them if they are missing or damaged."""
    from py3langid import __version__

    paths = [folder / __version__ / f"{name}.npy" for name in _TABLES]
    with suppress(OSError, ValueError, EOFError):
        return [np.asarray(np.load(path, mmap_mode="r")) for path in paths]
    tables = _unpacked()
    with suppress(OSError, SampanError):  # a read-only cache costs only time
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path, table in zip(paths, tables, strict=True):
            with replacing(path) as file:
                np.save(file, table)
    return tables


def _unpacked() -> list[NDArray[Any]]:
    """The tables from the package. Its own loader would write a temporary file."""
    from py3langid.langid import MODEL_DIR, MODEL_FILE

    with np.load(io.BytesIO(lzma.decompress((MODEL_DIR / MODEL_FILE).read_bytes()))) as tables:
        return [tables[name] for name in _TABLES]
