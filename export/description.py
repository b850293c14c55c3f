"""The two descriptions of a network, Transformer and recurrent, which every model maps onto."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from sampan.infer.engine.backend import Floats, Ints

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Autoregression = Literal["self_attention", "ssru"]
Cell = Literal["rnn", "gru", "lstm"]
AttentionKind = Literal["none", "dot", "additive"]
Shapes = dict[str, tuple[int, ...]]


class Sinusoids(Struct, frozen=True, tag="sinusoids", forbid_unknown_fields=True):
    """Positions added to the embeddings: sines in the first half of the width, then cosines."""

    first: int = 0  # the position of the first token
    endpoint: bool = False  # the last frequency is 1/10000, not one step short of it

    def table(self, length: int, width: int) -> Floats:
        """The vectors of the first positions: [length, width]."""
        frequencies = 10000.0 ** -np.linspace(0, 1, width // 2, endpoint=self.endpoint)
        angles = np.outer(np.arange(length) + self.first, frequencies)
        return np.hstack((np.sin(angles), np.cos(angles))).astype(np.float32)


class PositionTable(Struct, frozen=True, tag="table", forbid_unknown_fields=True):
    """Positions added to the embeddings, from a table among each stack's weights."""

    length: int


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


class _Network(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    source_vocabulary: int
    target_vocabulary: int

    @property
    def parameters(self) -> int:
        """How many numbers the weights hold. A shared embedding counts once."""
        return sum(map(math.prod, self.weight_shapes().values()))

    def weight_shapes(self) -> Shapes:
        """Every weight of the network, by name. Matrices are [outputs, inputs]."""
        raise NotImplementedError


class Transformer(_Network, frozen=True, kw_only=True, tag="transformer"):
    """An encoder-decoder Transformer: its sizes, and the variant of each part.

    A decoder layer learns of earlier tokens by self-attention, or by a Simpler Simple Recurrent
    Unit (SSRU; Kim et al., 2019), which keeps one vector c for each hypothesis, at first zero:

        f = sigmoid(forget(x));  c = f c + (1 - f) input(x);  the branch is relu(c)
    """

    width: int
    heads: int
    head_width: int
    feed_forward: int
    encoder_layers: int
    decoder_layers: int
    norm_place: Literal["pre", "post"]
    tied_output: bool  # the output layer is the target embedding
    embedding_scale: float
    shared_embedding: bool = False  # the encoder and the decoder have one embedding
    positions: Sinusoids | PositionTable | RelativeBias = Sinusoids()
    embedding_norm: bool = False  # a norm follows the sum of embeddings and positions
    final_norm: bool | None = None  # each stack ends with a norm; by default, if it is pre-norm
    norm_kind: Literal["layer", "rms"] = "layer"
    norm_epsilon: float = 1e-5
    activation: Activation = "relu"
    gated: bool = False
    biases: bool = True
    output_bias: bool = True
    scaled_attention: bool = True  # scores are divided by the root of the head width
    output_scale: float = 1.0  # multiplies the decoder's last hidden state
    autoregression: Autoregression = "self_attention"  # the first block of a decoder layer
    zero_start: bool = False  # the decoder's first token has a vector of zeros for its embedding

    @property
    def title(self) -> str:
        """The architecture's name, for people."""
        return "Transformer with an SSRU decoder" if self.has_ssru else "Transformer"

    @property
    def has_ssru(self) -> bool:
        """Whether the decoder has SSRUs in place of self-attention."""
        return self.autoregression == "ssru"

    @property
    def ends_with_norm(self) -> bool:
        """Whether each stack has a norm after its last layer."""
        return self.norm_place == "pre" if self.final_norm is None else self.final_norm

    @property
    def parameters(self) -> int:
        return super().parameters - self.shared_embedding * self.source_vocabulary * self.width

    def weight_shapes(self) -> Shapes:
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
        if stack == "decoder" and self.has_ssru:
            del blocks["self_attention"]
            blocks["ssru"] = {"input": (width, width), "forget": (width, width)}

        shapes: Shapes = {f"{stack}.embedding.weight": (vocabulary, width)}
        if isinstance(self.positions, RelativeBias):
            shapes[f"{stack}.position_bias.weight"] = (self.positions.buckets, self.heads)
        elif isinstance(self.positions, PositionTable):
            shapes[f"{stack}.positions.weight"] = (self.positions.length, width)
        owners = [stack] if self.ends_with_norm else []
        if self.embedding_norm:
            owners.append(f"{stack}.embedding")
        for layer in range(layers):
            for block, matrices in blocks.items():
                owners.append(owner := f"{stack}.layers.{layer}.{block}")
                for name, shape in matrices.items():
                    shapes[f"{owner}.{name}.weight"] = shape
                    if self.biases and (block, name) != ("ssru", "input"):
                        shapes[f"{owner}.{name}.bias"] = shape[:1]
        parts = ("weight", "bias") if self.norm_kind == "layer" else ("weight",)
        return shapes | {f"{owner}.norm.{part}": (width,) for owner in owners for part in parts}


class Recurrent(_Network, frozen=True, kw_only=True, tag="recurrent"):
    """A recurrent encoder whose last states start a decoder. The cells are PyTorch's.

    Dot attention is Luong's: the new state asks, and a layer combines it with the answer.
    Additive attention is Bahdanau's: the old state asks, and the answer joins the cell's input.
    """

    source_embedding: int
    target_embedding: int
    cell: Cell
    layers: int
    encoder_width: int  # of each direction
    width: int
    bidirectional: bool = False
    bridge: Literal["none", "linear", "tanh"] = "none"  # from both directions' states, side by side
    attention: AttentionKind = "none"
    attention_width: int = 0  # of the additive scorer, or of the layer that combines
    dot_scale: float = 1.0  # multiplies dot attention's scores
    tied_output: bool = False
    embedding_scale: float = 1.0

    @property
    def title(self) -> str:
        """The architecture's name, for people."""
        name = ("Bi" if self.bidirectional else "") + self.cell.upper()
        return name if self.attention == "none" else f"{name} with {self.attention} attention"

    @property
    def directions(self) -> list[str]:
        """The endings of the encoder's weight names."""
        return ["", "_reverse"] if self.bidirectional else [""]

    @property
    def state_parts(self) -> list[str]:
        """The names of the tensors that a cell carries from step to step."""
        return ["hidden", "cell"] if self.cell == "lstm" else ["hidden"]

    @property
    def memory_width(self) -> int:
        """The width of the encoder's outputs, with both directions."""
        return self.encoder_width * len(self.directions)

    @property
    def decoder_input_width(self) -> int:
        """The width of what the decoder's first cell reads."""
        return self.target_embedding + (self.memory_width if self.attention == "additive" else 0)

    @property
    def output_width(self) -> int:
        """The width of what the output layer reads."""
        return self.attention_width if self.attention == "dot" else self.width

    def weight_shapes(self) -> Shapes:
        shapes: Shapes = {
            "encoder.embedding.weight": (self.source_vocabulary, self.source_embedding),
            "decoder.embedding.weight": (self.target_vocabulary, self.target_embedding),
            "output.bias": (self.target_vocabulary,),
        }
        if not self.tied_output:
            shapes["output.weight"] = (self.target_vocabulary, self.output_width)
        for layer in range(self.layers):
            inputs = self.memory_width if layer else self.source_embedding
            for direction in self.directions:
                shapes |= self._cell("encoder", f"l{layer}{direction}", inputs, self.encoder_width)
            inputs = self.width if layer else self.decoder_input_width
            shapes |= self._cell("decoder", f"l{layer}", inputs, self.width)

        linears = {}
        if self.bridge != "none":
            linears = {f"bridge.{p}": (self.width, self.memory_width) for p in self.state_parts}
        if self.attention == "dot":
            linears["attention.combine"] = (self.attention_width, self.memory_width + self.width)
        if self.attention == "additive":
            linears["attention.query"] = (self.attention_width, self.width)
            shapes["attention.key.weight"] = (self.attention_width, self.memory_width)
            shapes["attention.score.weight"] = (1, self.attention_width)
        for name, shape in linears.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes

    def _cell(self, stack: str, ending: str, inputs: int, width: int) -> Shapes:
        gates = {"rnn": 1, "gru": 3, "lstm": 4}[self.cell] * width
        return {
            f"{stack}.cell.weight_ih_{ending}": (gates, inputs),
            f"{stack}.cell.weight_hh_{ending}": (gates, width),
            f"{stack}.cell.bias_ih_{ending}": (gates,),
            f"{stack}.cell.bias_hh_{ending}": (gates,),
        }


Network = Transformer | Recurrent
