"""The three graphs of an exported network, and what the engine must know to run them."""

from typing import Literal, NamedTuple

from sampan.infer.options import Precision

ENCODER, DECODER, STATE = "encoder.onnx", "decoder.onnx", "state.onnx"
WEIGHTS = "weights.bin"
NEXT = "next_"  # before a state's name, the output that replaces it

StateKind = Literal["sentence", "hypothesis", "append_only"]


class GraphSpec(NamedTuple):
    """The part of a bundle's manifest that describes its graphs."""

    precision: Precision
    source_vocabulary_size: int
    vocabulary_size: int
    max_positions: int
    states: dict[str, StateKind]
