"""The recurrent network in PyTorch. Its parameter names are those of a checkpoint."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from sampan.export import description
from sampan.train.dropout import Dropout

CELLS: dict[description.Cell, type[nn.RNN | nn.GRU | nn.LSTM]] = {
    "rnn": nn.RNN,
    "gru": nn.GRU,
    "lstm": nn.LSTM,
}


@dataclass
class RecurrentState:
    """What the decoder carries from step to step, for each row."""

    parts: list[Tensor]  # the hidden state, and an LSTM's cell: [layers, batch, width]
    memory: list[Tensor]  # for attention: values, keys and a mask, each [batch, source, ...]

    def select(self, rows: Tensor) -> "RecurrentState":
        """The state of these rows."""
        return RecurrentState(
            [part.index_select(1, rows) for part in self.parts],
            [tensor.index_select(0, rows) for tensor in self.memory],
        )


class _Stack(nn.Module):
    def __init__(
        self, embedding: nn.Embedding, cell: nn.RNNBase, scale: float, dropout: float
    ) -> None:
        super().__init__()
        self.embedding, self.cell, self.scale = embedding, cell, scale
        self.dropout = Dropout(dropout)
        nn.init.normal_(embedding.weight, std=1 / scale)
        for name, weight in cell.named_parameters():
            gates = torch.split(weight.data, cell.hidden_size)
            if name.startswith("weight_hh"):
                for gate in gates:
                    nn.init.orthogonal_(gate)
            elif name.startswith("bias_hh") and len(gates) > 1:
                gates[1].fill_(1.0)  # the gate that keeps the old state starts open

    def embed(self, tokens: Tensor) -> Tensor:
        return self.dropout.forward(self.embedding(tokens) * self.scale)


class TorchRecurrent(nn.Module):
    """A recurrent encoder and decoder, with any bridge and attention."""

    def __init__(self, shape: description.Recurrent, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape

        def cell(inputs: int, width: int, bidirectional: bool) -> nn.RNNBase:
            between_layers = dropout if shape.layers > 1 else 0.0
            return CELLS[shape.cell](
                inputs,
                width,
                shape.layers,
                batch_first=True,
                dropout=between_layers,
                bidirectional=bidirectional,
            )

        self.encoder = _Stack(
            nn.Embedding(shape.source_vocabulary, shape.source_embedding),
            cell(shape.source_embedding, shape.encoder_width, shape.bidirectional),
            shape.embedding_scale,
            dropout,
        )
        self.decoder = _Stack(
            nn.Embedding(shape.target_vocabulary, shape.target_embedding),
            cell(shape.decoder_input_width, shape.width, False),
            shape.embedding_scale,
            dropout,
        )
        bridged = [] if shape.bridge == "none" else shape.state_parts
        self.bridge = nn.ModuleDict(
            {p: nn.Linear(shape.memory_width, shape.width) for p in bridged}
        )
        self.attention = nn.ModuleDict()
        inner = shape.attention_width
        if shape.attention == "dot":
            self.attention["combine"] = nn.Linear(shape.memory_width + shape.width, inner)
        if shape.attention == "additive":
            self.attention["query"] = nn.Linear(shape.width, inner)
            self.attention["key"] = nn.Linear(shape.memory_width, inner, bias=False)
            self.attention["score"] = nn.Linear(inner, 1, bias=False)
        self.softmax = nn.Softmax(dim=2)  # a module, so that a hook can watch the attention
        self.output = nn.ParameterDict({"bias": torch.zeros(shape.target_vocabulary)})
        if not shape.tied_output:
            inputs = shape.output_width
            self.output["weight"] = torch.randn(shape.target_vocabulary, inputs) * inputs**-0.5

    def encode(self, source: Tensor, mask: Tensor) -> RecurrentState:
        """Encode padded ids, with a mask that is true at real tokens: both [batch, length]."""
        x = self.encoder.embed(source)
        if mask.all():
            values, last = self.encoder.cell(x)
        else:  # packing keeps padding out of the last states, and is slower
            packed = pack_padded_sequence(x, mask.sum(1).cpu(), True, enforce_sorted=False)
            packed, last = self.encoder.cell(packed)
            values, _ = pad_packed_sequence(packed, True, total_length=source.shape[1])

        shape, parts = self.shape, []
        for name, part in zip(shape.state_parts, _parts(last), strict=True):
            # [layers x directions, batch, width] to [layers, batch, directions x width]
            part = torch.unflatten(part, 0, (shape.layers, -1)).transpose(1, 2).flatten(2)
            part = part if shape.bridge == "none" else self.bridge[name](part)
            parts.append(part.tanh() if shape.bridge == "tanh" else part.contiguous())
        if shape.attention == "none":
            return RecurrentState(parts, [])
        keys = [self.attention["key"](values)] if shape.attention == "additive" else []
        return RecurrentState(parts, [values, *keys, mask[:, None]])

    def decode(self, tokens: Tensor, state: RecurrentState, position: int = 0) -> Tensor:
        """Decode any number of target tokens, and move the state past them."""
        x = self.decoder.embed(tokens)
        if self.shape.attention == "additive":
            steps = [
                self._advance(torch.cat((token, self._additive_context(state)), 2), state)
                for token in torch.split(x, 1, dim=1)
            ]
            x = torch.cat(steps, 1)
        else:
            x = self._advance(x, state)
        if self.shape.attention == "dot":
            context = self._context(x @ state.memory[0].mT * self.shape.dot_scale, state)
            x = self.attention["combine"](torch.cat((context, x), 2)).tanh()
        return self.decoder.dropout.forward(x)

    def logits(self, hidden: Tensor) -> Tensor:
        """Score every target token, from the decoder's outputs."""
        tied = self.shape.tied_output
        weight = self.decoder.embedding.weight if tied else self.output["weight"]
        return functional.linear(hidden, weight, self.output["bias"])

    def _advance(self, x: Tensor, state: RecurrentState) -> Tensor:
        first = tuple(state.parts) if self.shape.cell == "lstm" else state.parts[0]
        result: tuple[Tensor, Tensor | tuple[Tensor, Tensor]] = self.decoder.cell(x, first)
        outputs, last = result
        state.parts = _parts(last)
        return outputs

    def _additive_context(self, state: RecurrentState) -> Tensor:
        query = self.attention["query"](state.parts[0][-1, :, None])
        return self._context(self.attention["score"]((query + state.memory[1]).tanh()).mT, state)

    def _context(self, scores: Tensor, state: RecurrentState) -> Tensor:
        """[batch, targets, source] to [batch, targets, memory width]."""
        values, *_, mask = state.memory
        return torch.bmm(self.softmax(scores.masked_fill(~mask, -torch.inf)), values)


def _parts(state: Tensor | tuple[Tensor, Tensor]) -> list[Tensor]:
    return list(state) if isinstance(state, tuple) else [state]
