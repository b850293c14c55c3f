"""The Transformer in PyTorch. Its parameter names are those of a checkpoint."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from sampan.export import description
from sampan.train.dropout import Dropout

KeysValues = tuple[Tensor, Tensor]  # each [batch, heads, length, head width]


@dataclass
class TransformerState:
    """What the decoder carries from step to step, for each row."""

    memory: list[KeysValues]  # per layer, projected once
    source_mask: Tensor  # [batch, 1, 1, source length], true at real tokens
    past: list[KeysValues | None]  # per layer, the self-attention cache

    def select(self, rows: Tensor) -> "TransformerState":
        """The state of these rows."""

        def pick(pair: KeysValues) -> KeysValues:
            return pair[0].index_select(0, rows), pair[1].index_select(0, rows)

        return TransformerState(
            [pick(memory) for memory in self.memory],
            self.source_mask.index_select(0, rows),
            [past and pick(past) for past in self.past],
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


class _FeedForward(_Block):
    def __init__(self, shape: description.Transformer, dropout: float) -> None:
        super().__init__(shape, dropout)
        self.activation = {"relu": nn.ReLU, "gelu": nn.GELU}[shape.activation]()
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
        self.self_attention = _Attention(shape, dropout)
        self.cross_attention = _Attention(shape, dropout)
        self.feed_forward = _FeedForward(shape, dropout)

    def forward(
        self, x: Tensor, past: KeysValues | None, memory: KeysValues, source_mask: Tensor
    ) -> tuple[Tensor, KeysValues]:
        own, cross = self.self_attention, self.cross_attention
        normed = own.enter(x)
        keys, values = own.project(normed)
        if past:
            keys, values = torch.cat((past[0], keys), 2), torch.cat((past[1], values), 2)
        x = own.leave(x, own.attend(normed, (keys, values), causal=past is None))
        x = cross.leave(x, cross.attend(cross.enter(x), memory, source_mask))
        return self.feed_forward(x), (keys, values)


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

    def embed(self, tokens: Tensor, first: int = 0) -> Tensor:
        positions = self.positions.weight[first : first + tokens.shape[1]]
        return self.dropout.forward(self.embedding(tokens) * self.shape.embedding_scale + positions)


class TorchTransformer(nn.Module):
    """A Transformer's encoder and decoder, with a key/value cache."""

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
        return TransformerState(memory, mask, [None] * len(layers))

    def decode(self, tokens: Tensor, state: TransformerState, position: int = 0) -> Tensor:
        """Decode a whole target, or one token after the cached ones, and extend the cache."""
        x = self.decoder.embed(tokens, position)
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
