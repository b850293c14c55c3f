"""Read `nn.TransformerEncoder` and `nn.TransformerDecoder`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sampan.export import description
from sampan.train.stock.parts import Tables, Tensors, affine, only, unsupported

Positions = Tensor | tuple[Tensor, Tensor] | None


def read_transformer(
    encoder: nn.TransformerEncoder,
    decoder: nn.TransformerDecoder,
    tables: Tables,
    positions: Positions,
    max_length: int,
) -> tuple[description.Transformer, Tensors]:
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
    for part, weight, own in zip(("query", "key", "value"), matrix.chunk(3), biases, strict=True):
        weights |= {f"{name}.{part}.weight": weight, f"{name}.{part}.bias": own}
    return weights


def _activation(function: object) -> description.Activation:
    if function in (functional.relu, torch.relu) or isinstance(function, nn.ReLU):
        return "relu"
    exact = isinstance(function, nn.GELU) and function.approximate == "none"
    if exact or function is functional.gelu:
        return "gelu"
    raise unsupported(f"the activation {function!r}, only ReLU and GELU")
