"""Read `nn.RNN`, `nn.GRU` and `nn.LSTM`, with a bridge and attention."""

from typing import Literal, NamedTuple

import torch
from msgspec import structs
from torch import nn

from sampan.export import description
from sampan.train.recurrent import CELLS
from sampan.train.stock.parts import Tables, Tensors, affine, only, unsupported

Bridge = nn.Module | tuple[nn.Module, nn.Module] | Literal["sum"] | None


class DotAttention(NamedTuple):
    """Luong's: the output layer reads tanh(combine([context, state]))."""

    combine: nn.Linear
    state_first: bool = False  # `combine` reads [state, context]
    scale: float = 1.0  # multiplies the scores


class AdditiveAttention(NamedTuple):
    """Bahdanau's: score(tanh(query(old state) + key(memory))); the cell reads [word, context]."""

    query: nn.Linear
    key: nn.Linear
    score: nn.Linear


def read_recurrent(
    encoder: nn.RNNBase,
    decoder: nn.RNNBase,
    tables: Tables,
    bridge: Bridge,
    attention: DotAttention | AdditiveAttention | None,
) -> tuple[description.Recurrent, Tensors]:
    if decoder.bidirectional:
        raise unsupported("a bidirectional decoder")
    shape = description.Recurrent(
        source_vocabulary=len(tables.source),
        target_vocabulary=len(tables.target),
        source_embedding=tables.source.shape[1],
        target_embedding=tables.target.shape[1],
        cell=only(map(_cell, (encoder, decoder)), "their cell"),
        layers=only((encoder.num_layers, decoder.num_layers), "num_layers"),
        encoder_width=encoder.hidden_size,
        width=decoder.hidden_size,
        bidirectional=encoder.bidirectional,
    )
    weights: Tensors = {}
    for stack, module in {"encoder": encoder, "decoder": decoder}.items():
        for name, weight in module.named_parameters():
            weights[f"{stack}.cell.{name}"] = weight
            if not module.bias:
                weights[f"{stack}.cell.{name.replace('weight', 'bias')}"] = torch.zeros(len(weight))
    shape = _add_bridge(shape, weights, bridge)
    return _add_attention(shape, weights, attention), weights


def _cell(module: nn.RNNBase) -> description.Cell:
    if module.proj_size:
        raise unsupported("an LSTM with proj_size")
    if getattr(module, "nonlinearity", "tanh") != "tanh":
        raise unsupported("an RNN with nonlinearity='relu', for which CUDA has no kernel")
    return next(name for name, kind in CELLS.items() if isinstance(module, kind))


def _add_bridge(
    shape: description.Recurrent, weights: Tensors, bridge: Bridge
) -> description.Recurrent:
    if bridge is None:
        if shape.memory_width != shape.width:
            raise unsupported(
                f"encoder states of width {shape.memory_width} that start a decoder of width "
                f"{shape.width}, without `bridge`"
            )
        return shape
    if bridge == "sum":
        bridge = nn.Linear(shape.memory_width, shape.encoder_width, bias=False)
        bridge.weight.data = torch.eye(shape.encoder_width).repeat(1, len(shape.directions))
    squashed = []
    modules = bridge if isinstance(bridge, tuple) else (bridge, bridge)
    for part, module in zip(shape.state_parts, modules, strict=False):
        linear, *rest = module if isinstance(module, nn.Sequential) else [module]
        if [type(step) for step in rest] not in ([], [nn.Tanh]):
            raise unsupported("a bridge of more than an nn.Linear and an nn.Tanh")
        weights |= affine(f"bridge.{part}", linear)
        squashed.append(bool(rest))
    return structs.replace(shape, bridge="tanh" if only(squashed, "a tanh bridge") else "linear")


def _add_attention(
    shape: description.Recurrent,
    weights: Tensors,
    attention: DotAttention | AdditiveAttention | None,
) -> description.Recurrent:
    if attention is None:
        return shape
    if isinstance(attention, DotAttention):
        if shape.memory_width != shape.width:
            raise unsupported("dot attention between an encoder and a decoder of unlike widths")
        weights |= affine(name := "attention.combine", attention.combine)
        if attention.state_first:
            weights[f"{name}.weight"] = attention.combine.weight.roll(shape.width, 1)
        inner = attention.combine.out_features
        scale = float(attention.scale)
        return structs.replace(shape, attention="dot", attention_width=inner, dot_scale=scale)
    if not isinstance(attention, AdditiveAttention):
        raise unsupported("this attention: give a DotAttention or an AdditiveAttention")
    for name, linear in attention._asdict().items():
        weights |= affine(f"attention.{name}", linear)
    key_bias = weights.pop("attention.key.bias").cpu()
    weights["attention.query.bias"] = weights["attention.query.bias"].cpu() + key_bias
    del weights["attention.score.bias"]  # the softmax cancels it
    inner = attention.query.out_features
    return structs.replace(shape, attention="additive", attention_width=inner)
