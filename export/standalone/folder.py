"""Write a standalone export: the graph, tokenizers, settings and test vectors."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx

from sampan.export.bundle import new_folder
from sampan.export.calibration import calibrate
from sampan.export.graphs.builder import WeightFile
from sampan.export.model import Model, Role
from sampan.export.standalone.search import Scalars, build_search
from sampan.export.standalone.tokenizers import known_difference, portable_tokenizer
from sampan.infer.bundle import Origin
from sampan.infer.engine.graphs import WEIGHTS
from sampan.infer.engine.session import Session
from sampan.infer.errors import SampanError
from sampan.infer.options import Precision
from sampan.infer.storage import write_stored
from sampan.infer.text.tokens.tokenizers import Tokenizer, TokenizerSpec, files_in
from sampan.infer.writing.languages import Language, plain_code

log = logging.getLogger(__name__)

GRAPH, SETTINGS, VECTORS = "translator.onnx", "translator.json", "vectors.jsonl"

_MOST_WEIGHT_BYTES = 2_100_000_000  # protobuf stops at 2 GiB
# Each ends with a line that tries normalisation and an unknown character.
_SAMPLES = {
    "zh": [
        "你好。",
        "我们明天在车站见面吧。",
        "他不知道这本书是谁的。",
        "這是我的ｉＰｈｏｎｅ，𠮷先生！",
    ],
    "ja": [
        "こんにちは。",
        "明日、駅で会いましょう。",
        "この本は誰のですか？",
        "𠮷田さんのｽﾏﾎです！",
    ],
    "en": ["Hello.", "Let's meet at the station at 9:30.", "Whose book is it?", "A  ﬁne café ☃!"],
}


class _HostSettings(msgspec.Struct, kw_only=True):
    format: int = 1
    origin: Origin
    precision: Precision
    source_language: str
    target_language: str
    source_tokenizer: str
    target_tokenizer: str
    source_prefix: list[int]  # before a sentence's ids
    source_suffix: list[int]  # after them
    max_source_length: int  # with both
    tidy_spaces: bool  # the output should lose spaces before punctuation and contractions
    default_inputs: Scalars  # for a host whose binding wants every input
    # For another direction of a multilingual model.
    source_languages: list[Language]
    target_languages: list[Language]


class _TestVector(msgspec.Struct):
    text: str
    source_ids: list[int]
    target_ids: list[int]
    translation: str


def write_standalone(
    model: Model,
    folder: Path,
    precision: Precision,
    origin: Origin,
    direction: tuple[Language, Language],
) -> None:
    """Write a model's standalone export to a new folder, with `direction` as its default."""
    text, network, (source, target) = model.text, model.network, direction
    prefix, suffix = text.source_framing(source, target)
    native = text.source_tokenizer.open(model.tokenizer_files.__getitem__)

    with new_folder(folder) as partial:

        def add(spec: TokenizerSpec, role: Role, vocabulary: int) -> tuple[str, Tokenizer]:
            spec, content = portable_tokenizer(spec, model.tokenizer_files, role, vocabulary)
            (partial / spec.file).write_bytes(content)
            return spec.file, spec.open(files_in(partial))

        source_file, reader = add(text.source_tokenizer, "source", network.source_vocabulary)
        target_file, writer = add(text.target_tokenizer, "target", network.target_vocabulary)
        samples = _SAMPLES.get(plain_code(source.code), _SAMPLES["en"])
        if reason := known_difference(text.source_tokenizer, model.tokenizer_files):
            log.warning(f"{source_file} cannot give this model's ids {reason}.")
        elif any(
            [
                t if t < network.source_vocabulary else native.unknown_id
                for t in reader.encode(sample)
            ]
            != native.encode(sample)
            for sample in samples
        ):
            log.warning(f"{source_file} cannot give this model's ids for all of {VECTORS}.")

        defaults = Scalars.defaults(target)
        calibrated = calibrate(model, precision, partial, aligns=False)
        _write_graph(calibrated, partial / GRAPH, precision, defaults, native.unknown_id)
        room = text.max_source_length - len(prefix) - len(suffix)
        sources = [[*prefix, *native.encode(sample)[:room], *suffix] for sample in samples]
        _write_vectors(partial, samples, sources, writer)
        settings = _HostSettings(
            origin=origin,
            precision=precision,
            source_language=source.code,
            target_language=target.code,
            source_tokenizer=source_file,
            target_tokenizer=target_file,
            source_prefix=list(prefix),
            source_suffix=list(suffix),
            max_source_length=text.max_source_length,
            tidy_spaces=text.tidy_spaces,
            default_inputs=defaults,
            source_languages=text.source_languages,
            target_languages=text.target_languages,
        )
        write_stored(partial / SETTINGS, settings)


def _write_graph(
    model: Model, path: Path, precision: Precision, defaults: Scalars, unknown_id: int | None
) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        with Path(scratch, WEIGHTS).open("wb") as file:
            graph = build_search(model, WeightFile(file), precision, defaults, unknown_id)
            graph.save(Path(scratch, GRAPH))
            if file.tell() > _MOST_WEIGHT_BYTES:
                raise SampanError.format(
                    "The weights take {:.1f} GB in {}, and one ONNX file holds 2 GB. "
                    "Use {precision:int8}, a smaller model, or a bundle.",
                    file.tell() / 1e9,
                    precision,
                )
        onnx.save(onnx.load(Path(scratch, GRAPH)), path)  # with the weights inside


def _write_vectors(
    folder: Path, samples: Sequence[str], sources: Sequence[list[int]], writer: Tokenizer
) -> None:
    session, vectors = Session(folder / GRAPH).inner, []
    for sample, ids in zip(samples, sources, strict=True):
        feeds = {"source_ids": np.array([ids]), "source_lengths": np.array([len(ids)])}
        found = session.run(["target_ids"], feeds)[0][0].tolist()
        vectors.append(_TestVector(sample, ids, found, writer.decode(found).strip()))
    (folder / VECTORS).write_bytes(msgspec.json.Encoder().encode_lines(vectors))
