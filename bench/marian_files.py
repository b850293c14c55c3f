"""Write Marian's files, with random weights and made-up vocabularies."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from sampan.export.marian.config import describe, stored_names
from sampan.export.marian.storage import CONFIG, FLOAT32, INT8, INTGEMM8, VERSION
from sampan.export.tensors import Array

OUTPUT_BIAS = "decoder_ff_logit_out_b"
FIRST_WORD = 258  # after the end token, the unknown token and the bytes

# The options of Firefox's base-memory models into English that decide their arithmetic.
BASE_MEMORY: dict[str, Any] = {
    "type": "transformer",
    "dim-vocabs": [64000, 64000],
    "dim-emb": 384,
    "enc-depth": 6,
    "dec-depth": 4,
    "dec-cell": "ssru",
    "tied-embeddings-all": True,
    "transformer-decoder-autoreg": "rnn",
    "transformer-dim-ffn": 1536,
    "transformer-ffn-activation": "relu",
    "transformer-ffn-depth": 2,
    "transformer-heads": 8,
    "transformer-preprocess": "",
    "transformer-postprocess": "dan",
    "transformer-postprocess-emb": "d",
}

_ALIGNMENT = 256
_PEAK_ACTIVATION = 12.0  # Firefox's engine needs one for each layer, which Mozilla measures


def made_up_vocabulary(pieces: Sequence[str]) -> bytes:
    """A SentencePiece model in Firefox's layout, in which these pieces follow the bytes."""
    model, kinds = ModelProto(), ModelProto.SentencePiece
    model.trainer_spec.MergeFrom(
        type(model.trainer_spec)(eos_id=0, unk_id=1, bos_id=-1, byte_fallback=True)
    )
    model.normalizer_spec.name = "identity"
    model.pieces.add(piece="</s>", type=kinds.CONTROL)
    model.pieces.add(piece="<unk>", type=kinds.UNKNOWN)
    for byte in range(256):
        model.pieces.add(piece=f"<0x{byte:02X}>", type=kinds.BYTE)
    for piece in pieces:
        model.pieces.add(piece=piece, score=-1.0)
    return bytes(model.SerializeToString())


def random_tensors(options: Mapping[str, Any], spread: float, seed: int = 0) -> dict[str, Array]:
    """What Marian's trainer would save of a model with these options, as in an .npz."""
    text = yaml.safe_dump(dict(options))
    source_size, target_size = options["dim-vocabs"]
    network = describe(yaml.load(text, yaml.BaseLoader), source_size, target_size, "The model")
    names, chance = stored_names(network), np.random.default_rng(seed)
    tensors: dict[str, Array] = {CONFIG: np.frombuffer(text.encode() + b"\0", np.int8)}
    shapes = {names[name]: shape for name, shape in network.weight_shapes().items()}
    for name, shape in shapes.items():
        values = spread * chance.standard_normal(shape, np.float32)
        if name.endswith("_ln_scale"):
            values += 1
        tensors[name] = values if name.endswith("Wemb") else np.atleast_2d(values.T).copy()
    return tensors


def write_int8(tensors: Mapping[str, Array], path: Path) -> None:
    """Write an .npz's tensors as the .bin that Firefox reads."""
    entries = []  # name, type, shape, bytes
    for name, values in sorted(tensors.items()):
        if name == CONFIG or len(values) == 1:
            entries.append(
                (name, INT8 if name == CONFIG else FLOAT32, values.shape, values.tobytes())
            )
            continue
        is_embedding, multiplier = name.endswith("Wemb"), np.float32(127 / np.abs(values).max())
        integers = np.rint(values * multiplier).astype(np.int8)
        data = integers.tobytes("C" if is_embedding else "F") + multiplier.tobytes()
        entries.append((name, INTGEMM8, values.shape, data))
        if name != "encoder_Wemb":  # which is never multiplied
            scale = np.float32(127 / _PEAK_ACTIVATION).tobytes()
            entries.append(
                (f"{'none' if is_embedding else name}_QuantMultA", FLOAT32, (1, 1), scale)
            )

    headers, names, shapes, blocks = b"", b"", b"", []
    for name, kind, shape, data in entries:
        blocks.append(data + bytes(-len(data) % _ALIGNMENT))
        headers += struct.pack("<4Q", len(name) + 1, kind, len(shape), len(blocks[-1]))
        names += name.encode() + b"\0"
        shapes += struct.pack(f"<{len(shape)}i", *shape)
    head = struct.pack("<2Q", VERSION, len(entries)) + headers + names + shapes
    padding = -(len(head) + 8) % _ALIGNMENT
    path.write_bytes(b"".join([head, struct.pack("<Q", padding), bytes(padding), *blocks]))
