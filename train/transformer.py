"""The Transformer in PyTorch. Its parameter names are those of a checkpoint."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from sampan.export import description
from sampan.train.dropout import Dropout

KeysValues = tuple[Tensor, Tensor]  # each [batch, heads, length, head width]
# What a layer keeps of earlier tokens: keys and values, or an SSRU's cell. At first it is empty.
Past = tuple[Tensor, ...]

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU}


@dataclass
class TransformerState:
    """What the decoder carries from step to step, for each row."""

    memory: list[KeysValues]  # per layer, projected once
    source_mask: Tensor  # [batch, 1, 1, source length], true at real tokens
    past: list[Past]  # per layer

    def select(self, rows: Tensor) -> "TransformerState":
        """The state of these rows."""

        def pick(tensor: Tensor) -> Tensor:
            return tensor.index_select(0, rows)

        return TransformerState(
            [(pick(keys), pick(values)) for keys, values in self.memory],
            pick(self.source_mask),
            [tuple(map(pick, past)) for past in self.past],
        )


class _Block(nn.Module):
    """A residual branch, with its norm before it or after the sum."""

    def __init__(self, shape: description.Transformer, dropout: float) -> None:
        super().__init__()
        self.pre_norm = shape.norm_place == "pre"
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.dropout = Dropout(dropout)

    def enter(self, x: Tensor) -> Tensor:
        return self.norm.forward(x) if self.pre_norm else x

    def leave(self, x: Tensor, branch: Tensor) -> Tensor:
        x = x + self.dropout(branch)
        return x if self.pre_norm else self.norm.forward(x)


class _Attention(_Block):
    def __init__(self, shape: description.Transformer, dropout: float) -> None:
        super().__init__(shape, dropout)
        self.heads = shape.heads
        inner = shape.heads * shape.head_width
        self.query = nn.Linear(shape.width, inner)
        self.key = nn.Linear(shape.width, inner)
        self.value = nn.Linear(shape.width, inner)
        self.output = nn.Linear(inner, shape.width)

    def project(self, x: Tensor) -> KeysValues:
        return self._split(self.key(x)), self._split(self.value(x))

    def attend(
        self, x: Tensor, seen: KeysValues, mask: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        queries = self._split(self.query(x))
        context = functional.scaled_dot_product_attention(queries, *seen, mask, is_causal=causal)
        return self.output.forward(context.transpose(1, 2).flatten(2))

    def _split(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:2], self.heads, -1).transpose(1, 2)


class _CausalAttention(_Attention):
    def forward(self, x: Tensor, past: Past) -> tuple[Tensor, Past]:
        normed = self.enter(x)
        keys, values = self.project(normed)
        if past:
            keys, values = torch.cat((past[0], keys), 2), torch.cat((past[1], values), 2)
        return self.leave(x, self.attend(normed, (keys, values), causal=not past)), (keys, values)


class _Ssru(_Block):
    def __init__(self, shape: description.Transformer, dropout: float) -> None:
        super().__init__(shape, dropout)
        self.input = nn.Linear(shape.width, shape.width, bias=False)
        self.forget = nn.Linear(shape.width, shape.width)

    def forward(self, x: Tensor, past: Past) -> tuple[Tensor, Past]:
        normed = self.enter(x)
        inputs, gates = self.input(normed), self.forget(normed).sigmoid()  # [batch, length, width]
        cell = past[0] if past else torch.zeros_like(inputs[:, 0])
        cells = []
        for new, forget in zip(inputs.unbind(1), gates.unbind(1), strict=True):
            cell = torch.lerp(new, cell, forget)
            cells.append(cell)
        return self.leave(x, torch.stack(cells, 1).relu()), (cell,)


class _FeedForward(_Block):
    def __init__(self, shape: description.Transformer, dropout: float) -> None:
        super().__init__(shape, dropout)
        self.activation = _ACTIVATIONS[shape.activation]()
        self.up = nn.Linear(shape.width, shape.feed_forward)
        self.down = nn.Linear(shape.feed_forward, shape.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.leave(x, self.down(self.activation(self.up(self.enter(x)))))


class _EncoderLayer(nn.Module):
    def __init__(self, shape: description.Transformer, dropout: float) -> None:
        super().__init__()
        self.self_attention = _Attention(shape, dropout)
        self.feed_forward = _FeedForward(shape, dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        attention = self.self_attention
        normed = attention.enter(x)
        x = attention.leave(x, attention.attend(normed, attention.project(normed), mask))
        return self.feed_forward.forward(x)


class _DecoderLayer(nn.Module):
    def __init__(self, shape: description.Transformer, dropout: float) -> None:
        super().__init__()
        self.autoregression = shape.autoregression
        first_block = _Ssru if shape.has_ssru else _CausalAttention
        self.add_module(self.autoregression, first_block(shape, dropout))
        self.cross_attention = _Attention(shape, dropout)
        self.feed_forward = _FeedForward(shape, dropout)

    def forward(
        self, x: Tensor, past: Past, memory: KeysValues, source_mask: Tensor
    ) -> tuple[Tensor, Past]:
        x, past = self.get_submodule(self.autoregression)(x, past)
        cross = self.cross_attention
        x = cross.leave(x, cross.attend(cross.enter(x), memory, source_mask))
        return self.feed_forward(x), past


class _FixedPositions(nn.Module):
    weight: Tensor

    def __init__(self, scheme: description.Sinusoids, length: int, width: int) -> None:
        super().__init__()
        table = torch.from_numpy(scheme.table(length, width))
        self.register_buffer("weight", table, persistent=False)


class _Stack(nn.Module):
    positions: _FixedPositions | nn.Embedding

    def __init__(
        self,
        shape: description.Transformer,
        vocabulary: int,
        max_positions: int,
        layers: list[nn.Module],
        dropout: float,
    ) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(vocabulary, shape.width)
        if isinstance(shape.positions, description.PositionTable):
            self.positions = nn.Embedding(shape.positions.length, shape.width)
        else:
            assert isinstance(shape.positions, description.Sinusoids)
            self.positions = _FixedPositions(shape.positions, max_positions, shape.width)
        self.dropout = Dropout(dropout)
        self.layers = nn.ModuleList(layers)
        normed = shape.ends_with_norm
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon) if normed else nn.Identity()

    def embed(self, tokens: Tensor, first: int = 0, zero_start: bool = False) -> Tensor:
        x = self.embedding(tokens) * self.shape.embedding_scale
        if zero_start and first == 0:
            x[:, 0] = 0
        return self.dropout.forward(x + self.positions.weight[first : first + tokens.shape[1]])


class TorchTransformer(nn.Module):
    """A Transformer's encoder and decoder, which keeps what it needs of earlier tokens."""

    def __init__(
        self, shape: description.Transformer, max_positions: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.shape = shape
        encoder_layers: list[nn.Module] = [
            _EncoderLayer(shape, dropout) for _ in range(shape.encoder_layers)
        ]
        decoder_layers: list[nn.Module] = [
            _DecoderLayer(shape, dropout) for _ in range(shape.decoder_layers)
        ]
        self.encoder = _Stack(
            shape, shape.source_vocabulary, max_positions, encoder_layers, dropout
        )
        self.decoder = _Stack(
            shape, shape.target_vocabulary, max_positions, decoder_layers, dropout
        )
        self.output = nn.ParameterDict({"bias": torch.zeros(shape.target_vocabulary)})
        if not shape.tied_output:
            self.output["weight"] = torch.randn(shape.target_vocabulary, shape.width) / shape.width
        for stack in (self.encoder, self.decoder):
            nn.init.normal_(stack.embedding.weight, std=shape.width**-0.5)

    def encode(self, source: Tensor, mask: Tensor) -> TransformerState:
        """Encode padded ids, with a mask that is true at real tokens: both [batch, length]."""
        mask = mask[:, None, None]
        x = self.encoder.embed(source)
        for layer in self.encoder.layers:
            x = layer(x, mask)
        x = self.encoder.norm(x)
        layers = [layer for layer in self.decoder.layers if isinstance(layer, _DecoderLayer)]
        memory = [layer.cross_attention.project(x) for layer in layers]
        return TransformerState(memory, mask, [()] * len(layers))

    def decode(self, tokens: Tensor, state: TransformerState, position: int = 0) -> Tensor:
        """Decode a whole target, or one token after those in the state, and update the state."""
        x = self.decoder.embed(tokens, position, self.shape.zero_start)
        for index, layer in enumerate(self.decoder.layers):
            x, state.past[index] = layer(
                x, state.past[index], state.memory[index], state.source_mask
            )
        return self.decoder.norm.forward(x)

    def logits(self, hidden: Tensor) -> Tensor:
        """Score every target token, from the decoder's outputs."""
        tied = self.shape.tied_output
        weight = self.decoder.embedding.weight if tied else self.output["weight"]
        return functional.linear(hidden, weight, self.output["bias"])
