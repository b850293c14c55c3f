"""The one description of a Transformer, which every model family maps onto."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from sampan.infer.engine.backend import Floats, Ints

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Shapes = dict[str, tuple[int, ...]]


class Sinusoids(Struct, frozen=True, tag="sinusoids", forbid_unknown_fields=True):
    """Positions added to the embeddings: sines in the first half of the width, then cosines."""

    first: int = 0  # the position of the first token
    endpoint: bool = False  # the last frequency is 1/10000, not one step short of it

    def table(self, length: int, width: int) -> Floats:
        frequencies = 10000.0 ** -np.linspace(0, 1, width // 2, endpoint=self.endpoint)
        angles = np.outer(np.arange(length) + self.first, frequencies)
        return np.hstack((np.sin(angles), np.cos(angles))).astype(np.float32)


class RelativeBias(Struct, frozen=True, tag="relative", forbid_unknown_fields=True):
    """Positions as a self-attention bias, learnt for each head and bucket of distances."""

    buckets: int
    max_distance: int

    def one_sided(self, distances: Ints) -> Ints:
        """The buckets of keys that lie these distances before the query."""
        return self._bucket(distances, self.buckets)

    def two_sided(self, offsets: Ints) -> Ints:
        """The buckets of these values of key position minus query position."""
        half = self.buckets // 2
        return self._bucket(np.abs(offsets), half) + half * (offsets > 0)

    def _bucket(self, distances: Ints, count: int) -> Ints:
        """Half the buckets hold one distance each, and the rest widen logarithmically."""
        exact = count // 2
        share = np.log2(np.maximum(distances, exact) / exact) / np.log2(self.max_distance / exact)
        wide = np.minimum(exact + (share * (count - exact)).astype(np.int64), count - 1)
        return np.where(distances < exact, distances, wide)


class Transformer(
    Struct,
    frozen=True,
    kw_only=True,
    tag="transformer",
    omit_defaults=True,
    forbid_unknown_fields=True,
):
    source_vocabulary: int
    target_vocabulary: int
    width: int
    heads: int
    head_width: int
    feed_forward: int
    encoder_layers: int
    decoder_layers: int
    norm_place: Literal["pre", "post"]  # pre-norm stacks also end with a norm
    tied_output: bool  # the output layer is the target embedding
    embedding_scale: float
    shared_embedding: bool = False  # the encoder and the decoder have one embedding
    positions: Sinusoids | RelativeBias = Sinusoids()
    norm_kind: Literal["layer", "rms"] = "layer"
    norm_epsilon: float = 1e-5
    activation: Activation = "relu"
    gated: bool = False
    biases: bool = True
    output_bias: bool = True
    scaled_attention: bool = True  # scores are divided by the root of the head width
    output_scale: float = 1.0  # multiplies the decoder's last hidden state

    @property
    def parameters(self) -> int:
        shapes = self.weight_shapes()
        if self.shared_embedding:
            del shapes["encoder.embedding.weight"]
        return sum(map(math.prod, shapes.values()))

    def weight_shapes(self) -> Shapes:
        """Every weight of the network, by name. Matrices are [outputs, inputs]."""
        shapes = self._stack("encoder", self.source_vocabulary, self.encoder_layers)
        shapes |= self._stack("decoder", self.target_vocabulary, self.decoder_layers)
        if not self.tied_output:
            shapes["output.weight"] = (self.target_vocabulary, self.width)
        if self.output_bias:
            shapes["output.bias"] = (self.target_vocabulary,)
        return shapes

    def _stack(self, stack: str, vocabulary: int, layers: int) -> Shapes:
        inner, width = self.heads * self.head_width, self.width
        attention = dict.fromkeys(("query", "key", "value"), (inner, width))
        attention["output"] = (width, inner)
        feed_forward = {"up": (self.feed_forward, width), "down": (width, self.feed_forward)}
        if self.gated:
            feed_forward["gate"] = feed_forward["up"]
        blocks = {"self_attention": attention, "feed_forward": feed_forward}
        if stack == "decoder":
            blocks["cross_attention"] = attention

        shapes: Shapes = {f"{stack}.embedding.weight": (vocabulary, width)}
        if isinstance(self.positions, RelativeBias):
            shapes[f"{stack}.position_bias.weight"] = (self.positions.buckets, self.heads)
        owners = [stack] if self.norm_place == "pre" else []
        for layer in range(layers):
            for block, matrices in blocks.items():
                owners.append(owner := f"{stack}.layers.{layer}.{block}")
                for name, shape in matrices.items():
                    shapes[f"{owner}.{name}.weight"] = shape
                    if self.biases:
                        shapes[f"{owner}.{name}.bias"] = shape[:1]
        parts = ("weight", "bias") if self.norm_kind == "layer" else ("weight",)
        return shapes | {f"{owner}.norm.{part}": (width,) for owner in owners for part in parts}
