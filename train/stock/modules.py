"""Read PyTorch's stock Transformer and recurrent modules into a description and its weights."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeVar

import torch
from msgspec import structs
from torch import Tensor, nn
from torch.nn import functional

from sampan.export import description
from sampan.infer.errors import SampanError
from sampan.train.recurrent import CELLS

T = TypeVar("T")
Tensors = dict[str, Tensor]  # by the names of a checkpoint
Positions = Tensor | tuple[Tensor, Tensor] | None
Bridge = nn.Module | tuple[nn.Module, nn.Module] | Literal["sum"] | None


class EmbeddingTables(NamedTuple):
    """The embeddings of both sides, each [vocabulary, width]."""

    source: Tensor
    target: Tensor


def unsupported(what: str) -> SampanError:
    """The error for a module that no description fits."""
    return SampanError(f"Sampan cannot represent {what}.")


def only(values: Iterable[T], what: str) -> T:
    """The value of a setting that a description holds once."""
    first, *others = dict.fromkeys(values)
    if others:
        raise unsupported(f"layers that differ in {what}: {first} and {others[0]}")
    return first


def affine(name: str, module: object, kind: type[nn.Linear | nn.LayerNorm] = nn.Linear) -> Tensors:
    """The weight and bias of a linear layer or a norm, under a checkpoint's names."""
    if not isinstance(module, kind) or module.weight is None:
        raise unsupported(f"{module!r} as {name}: it must be an nn.{kind.__name__} with weights")
    bias = torch.zeros(len(module.weight)) if module.bias is None else module.bias
    return {f"{name}.weight": module.weight, f"{name}.bias": bias}


def read_transformer(
    encoder: nn.TransformerEncoder,
    decoder: nn.TransformerDecoder,
    tables: EmbeddingTables,
    positions: Positions,
    max_length: int,
) -> tuple[description.Transformer, Tensors]:
    """The description and weights of an `nn.TransformerEncoder` and its decoder."""
    layers: list[Any] = [*encoder.layers, *decoder.layers]
    for layer in layers:
        if not isinstance(layer, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
            raise unsupported(f"a layer of the class {type(layer).__name__}")
    weights: Tensors = {}
    stacks: dict[str, Any] = {"encoder": encoder, "decoder": decoder}
    for stack, module in stacks.items():
        if module.norm is not None:
            weights |= affine(f"{stack}.norm", module.norm, nn.LayerNorm)
        for index, layer in enumerate(module.layers):
            weights |= _layer(f"{stack}.layers.{index}", layer)

    inner = [part for stack in (encoder, decoder) for part in stack.modules()]
    attentions = [part for part in inner if isinstance(part, nn.MultiheadAttention)]
    width = only((attention.embed_dim for attention in attentions), "width")
    heads = only((attention.num_heads for attention in attentions), "heads")
    if positions is None:
        positions = torch.zeros(max_length, width)
    pair = positions if isinstance(positions, tuple) else (positions, positions)
    if not all(isinstance(table, Tensor) and table.shape[-1] == width for table in pair):
        raise unsupported(f"these positions: give a tensor of [positions, {width}], or one a side")
    length = min(max_length, *(table.numel() // width for table in pair))
    for stack, table in zip(("encoder", "decoder"), pair, strict=True):
        weights[f"{stack}.positions.weight"] = table.reshape(-1, width)[:length]

    shape = description.Transformer(
        source_vocabulary=len(tables.source),
        target_vocabulary=len(tables.target),
        width=width,
        heads=heads,
        head_width=width // heads,
        feed_forward=only((layer.linear1.out_features for layer in layers), "dim_feedforward"),
        encoder_layers=len(encoder.layers),
        decoder_layers=len(decoder.layers),
        norm_place="pre" if only((layer.norm_first for layer in layers), "norm_first") else "post",
        final_norm=only((stack.norm is not None for stack in (encoder, decoder)), "a final norm"),
        norm_epsilon=only((part.eps for part in inner if isinstance(part, nn.LayerNorm)), "eps"),
        activation=only((_activation(layer.activation) for layer in layers), "activation"),
        positions=description.PositionTable(length),
        tied_output=False,
        embedding_scale=1.0,
    )
    return shape, weights


def _layer(name: str, layer: Any) -> Tensors:
    attentions = {"self_attention": layer.self_attn}
    if isinstance(layer, nn.TransformerDecoderLayer):
        attentions["cross_attention"] = layer.multihead_attn
    weights = affine(f"{name}.feed_forward.up", layer.linear1)
    weights |= affine(f"{name}.feed_forward.down", layer.linear2)
    for number, block in enumerate([*attentions, "feed_forward"], 1):
        weights |= affine(f"{name}.{block}.norm", getattr(layer, f"norm{number}"), nn.LayerNorm)
    for block, attention in attentions.items():
        weights |= _attention(f"{name}.{block}", attention)
    return weights


def _attention(name: str, attention: nn.MultiheadAttention) -> Tensors:
    if attention.in_proj_weight is None or attention.bias_k is not None or attention.add_zero_attn:
        raise unsupported(f"kdim, vdim, add_bias_kv or add_zero_attn, as in {name}")
    matrix, bias = attention.in_proj_weight, attention.in_proj_bias
    biases = (torch.zeros(len(matrix)) if bias is None else bias).chunk(3)
    weights = affine(f"{name}.output", attention.out_proj)
    for part, weight, part_bias in zip(
        ("query", "key", "value"), matrix.chunk(3), biases, strict=True
    ):
        weights |= {f"{name}.{part}.weight": weight, f"{name}.{part}.bias": part_bias}
    return weights


def _activation(function: object) -> description.Activation:
    if function in (functional.relu, torch.relu) or isinstance(function, nn.ReLU):
        return "relu"
    exact = isinstance(function, nn.GELU) and function.approximate == "none"
    if exact or function is functional.gelu:
        return "gelu"
    raise unsupported(f"the activation {function!r}, only ReLU and GELU")


class DotAttention(NamedTuple):
    """Luong's attention: the output layer reads tanh(combine([context, state]))."""

    combine: nn.Linear
    state_first: bool = False  # `combine` reads [state, context]
    scale: float = 1.0  # multiplies the scores


class AdditiveAttention(NamedTuple):
    """Bahdanau's attention: score(tanh(query(old state) + key(memory))) feeds the cell."""

    query: nn.Linear
    key: nn.Linear
    score: nn.Linear


def read_recurrent(
    encoder: nn.RNNBase,
    decoder: nn.RNNBase,
    tables: EmbeddingTables,
    bridge: Bridge,
    attention: DotAttention | AdditiveAttention | None,
) -> tuple[description.Recurrent, Tensors]:
    """The description and weights of a recurrent encoder and decoder."""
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
