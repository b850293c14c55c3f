"""CTranslate2, on a converted hub model."""

from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import msgspec

from sampan.bench.speed.engines import Engine, Peer
from sampan.infer.text.tokens.codec import SourceIds

_COMPUTE_TYPES = {"int8": "int8", "fp16": "float16", "fp32": "float32"}


def convert(model: str, revision: str | None, precision: str, folder: Path) -> None:
    """Convert a hub model, in the precision that will run, so that loading it costs no more."""
    from sampan.bench.speed.transformers_peer import silence_transformers

    silence_transformers()
    converter = ctranslate2.converters.TransformersConverter(model, revision=revision)
    converter.convert(str(folder), quantization=_COMPUTE_TYPES[precision], force=True)


class CTranslate2Peer(Peer):
    """CTranslate2's `Translator`, on a model that `convert` wrote."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        kind, _, index = engine.options.device.partition(":")
        self._translator = translator = ctranslate2.Translator(
            engine.weights,
            device=kind,
            device_index=int(index or 0),
            compute_type=_COMPUTE_TYPES[engine.options.precision],
            inter_threads=engine.workers,
            intra_threads=engine.threads_each,
        )
        self.provider = f"{translator.device}, {translator.compute_type}"
        self._sources, self._targets = (
            _vocabulary(Path(engine.weights), side) for side in ("source", "target")
        )
        self._ids = {piece: token for token, piece in enumerate(self._targets)}

    def search(self, sources: Sequence[SourceIds], cap: int) -> list[list[int]]:
        forced = [self._targets[token] for token in self.codec.framing.forced]
        results = self._translator.translate_batch(
            [[self._sources[token] for token in source] for source in sources],
            target_prefix=[forced] * len(sources) if forced else None,
            beam_size=self.options.beam_size,
            length_penalty=self.options.length_penalty,
            max_input_length=0,
            max_decoding_length=len(forced) + cap,
        )
        return [[self._ids[piece] for piece in result.hypotheses[0]] for result in results]


def _vocabulary(folder: Path, side: str) -> list[str]:
    shared = folder / "shared_vocabulary.json"
    path = shared if shared.exists() else folder / f"{side}_vocabulary.json"
    return msgspec.json.decode(path.read_bytes(), type=list[str])
