"""Which files of a folder are a Marian model, and what the folder says of its languages."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

import langcodes
import msgspec

from sampan.infer.errors import SampanError

METADATA = "metadata.json"

# Other files with these endings are a shortlist, an optimiser's state, or PyTorch's.
_WEIGHTS = re.compile(r"(?!lex\.|pytorch_model|.*\.optimizer\.).+\.(npz|bin)")
_VOCABULARY = re.compile(r".+\.spm")
_TABLE_OF_IDS = re.compile(r".*vocab.*\.(yml|yaml|json)")
_SOURCE_NAMES, _TARGET_NAMES = ("src", "source"), ("trg", "target")
# As in model.de-fr.npz. Without the hyphen, one must be English: "best" is not be to st.
_CODE = r"[a-z]{2}(?:_[A-Za-z]{4})?"
_PAIRS = [rf"({_CODE})-({_CODE})", rf"(en)({_CODE})", rf"({_CODE})(en)"]

_Code = Annotated[str, msgspec.Meta(min_length=2, max_length=35)]


class MarianFiles(NamedTuple):
    """The files of one model. Any may be gzipped."""

    weights: Path
    source_vocabulary: Path
    target_vocabulary: Path  # the same file, if there is one vocabulary


class _Metadata(msgspec.Struct, rename="camel"):
    source_language: _Code | None = None
    target_language: _Code | None = None


def is_marian(path: Path) -> bool:
    """Whether the path is a file that is named like Marian's weights, or a folder with one."""
    return bool(_weight_files(path))


def find_files(path: Path) -> MarianFiles:
    """The model that a folder, or a file of weights, means. Floats are preferred to int8."""
    found = _weight_files(path)
    found = [file for file in found if plain_name(file).endswith(".npz")] or found
    if not found:
        raise SampanError(f"{path} has no Marian model, which is an .npz or a .bin file.")
    if len(found) > 1:
        raise SampanError(f"{path} holds several models. Name one of them: {_listed(found)}.")
    return MarianFiles(found[0], *_vocabularies(found[0].parent))


def stated_languages(path: Path) -> tuple[str, str] | None:
    """The source and the target, from Mozilla's metadata or from the names of the weights.

    A vocabulary's name does not tell, since both directions of a pair may share the file.
    """
    metadata = (path if path.is_dir() else path.parent) / METADATA
    if metadata.is_file():
        try:
            stated = msgspec.json.decode(metadata.read_text("utf-8-sig"), type=_Metadata)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SampanError(f"Cannot use {metadata}: {error}. Mend it or remove it.") from error
        if stated.source_language and stated.target_language:
            return stated.source_language, stated.target_language
    pairs = {
        (match[1], match[2])
        for file in _weight_files(path)
        for part in file.name.split(".")
        for pattern in _PAIRS
        if (match := re.fullmatch(pattern, part))
        and all(map(langcodes.tag_is_valid, match.groups()))
    }
    return pairs.pop() if len(pairs) == 1 else None


def plain_name(path: Path) -> str:
    """A file's name once it is unpacked."""
    return path.name.removesuffix(".gz")


def _weight_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() and _WEIGHTS.fullmatch(plain_name(path)) else []
    found = _files(path, _WEIGHTS)
    if usual := [file for file in found if file.name.startswith("model")]:
        return usual
    return found if _files(path, _VOCABULARY) else []


def _vocabularies(folder: Path) -> tuple[Path, Path]:
    if tables := _files(folder, _TABLE_OF_IDS):
        raise SampanError(
            f"The model in {folder} takes its ids from {tables[0].name}, and Sampan reads only "
            "Marian models whose ids are SentencePiece's own. For OPUS-MT, use the hub's copy."
        )
    found = _files(folder, _VOCABULARY)
    sources = [file for file in found if file.name.startswith(_SOURCE_NAMES)]
    targets = [file for file in found if file.name.startswith(_TARGET_NAMES)]
    if len(sources) == len(targets) == 1:
        return sources[0], targets[0]
    if len(found) == 1 and not sources and not targets:
        return found[0], found[0]
    raise SampanError(
        f"The Marian model in {folder} needs one vocabulary, such as vocab.spm, or else "
        f"srcvocab.spm and trgvocab.spm. The folder has {_listed(found) or 'none'}."
    )


def _files(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    """The visible files of such names. Of a file and its gzipped copy, only the first."""
    by_name: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if pattern.fullmatch(plain_name(path)) and path.is_file() and path.name[0] != ".":
            by_name.setdefault(plain_name(path), path)
    return list(by_name.values())


def _listed(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)
