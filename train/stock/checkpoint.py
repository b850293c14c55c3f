"""Assemble a user's modules into a checkpoint, and check it against their forward pass."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sampan.export import description
from sampan.export.bundle import new_folder
from sampan.export.checkpoint import Config
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.writing.languages import Language
from sampan.train.networks import TorchNetwork, build_network, pad, save_network
from sampan.train.stock import modules
from sampan.train.stock.modules import AdditiveAttention, DotAttention, affine, unsupported
from sampan.train.stock.vocabulary import Vocabulary

Embedding = Callable[[Tensor], Tensor]
Forward = Callable[[Tensor, Tensor], Tensor]

_TOLERANCE = 2e-3  # of a log-probability, for sums in another order
_TOLERANCE_ON_GPU = 5e-2  # cuDNN computes in TF32
_LENGTH_RATIO = 3.0


@torch.no_grad()
def write_checkpoint(
    folder: str | PathLike[str],
    network: nn.Transformer | tuple[nn.Module, nn.Module],
    *,
    source: Vocabulary,
    target: Vocabulary,
    source_embedding: Embedding,
    target_embedding: Embedding,
    output: nn.Linear,
    forward: Forward,
    positions: modules.Positions = None,
    bridge: modules.Bridge = None,
    attention: DotAttention | AdditiveAttention | None = None,
    max_length: int = 128,
) -> None:
    """Write stock modules to a new checkpoint, if it gives the scores that `forward` gives.

    `network` is an `nn.Transformer`, or an encoder and a decoder. An embedding takes ids [count] to
    vectors without positions. `forward` takes one sentence's source ids [source] and decoder
    inputs [target], and returns logits or log-probabilities of target x vocabulary elements.
    """
    weights = affine("output", output)
    device, outputs = output.weight.device, output.out_features
    inputs, results = source.store("source"), target.store("target")
    if target.start_id is None or target.end_id is None:
        raise SampanError("The target vocabulary needs `start_id` and `end_id`.")
    if results.size > outputs:
        raise SampanError(f"The target vocabulary has ids past the {outputs:,} outputs.")
    source_table = _table(source_embedding, inputs.size, device, "source")
    tables = modules.EmbeddingTables(
        functional.pad(source_table, (0, 0, 0, inputs.added)),
        _table(target_embedding, outputs, device, "target"),
    )
    weights["encoder.embedding.weight"], weights["decoder.embedding.weight"] = tables

    shape: description.Network
    match (network.encoder, network.decoder) if isinstance(network, nn.Transformer) else network:
        case nn.TransformerEncoder() as encoder, nn.TransformerDecoder() as decoder:
            shape, inner = modules.read_transformer(encoder, decoder, tables, positions, max_length)
            max_length = len(inner["encoder.positions.weight"])
        case nn.RNNBase() as first, nn.RNNBase() as second:
            shape, inner = modules.read_recurrent(first, second, tables, bridge, attention)
        case _:
            raise unsupported(
                "this network: give an nn.Transformer, or a pair of nn.TransformerEncoder and "
                "nn.TransformerDecoder, or a pair of nn.RNN, nn.GRU or nn.LSTM"
            )

    text = TextSpec(
        source_languages=[
            Language(source.language, () if source.start_id is None else (source.start_id,))
        ],
        target_languages=[Language(target.language)],
        source_tokenizer=inputs.spec,
        target_tokenizer=results.spec,
        source_end_id=source.end_id,
        start_id=target.start_id,
        end_id=target.end_id,
        banned_ids=sorted({*target.special_ids, *range(results.size, outputs)} - {target.end_id}),
        max_source_length=max_length,
        max_target_length=max_length if isinstance(shape, description.Transformer) else None,
        length_ratio=_LENGTH_RATIO,
    )
    config = Config(network=shape, text=text)
    ours = _load(config, weights | inner)
    _compare(ours, text, forward, (source, target), inputs.size, device)
    with new_folder(Path(folder)) as partial:
        for side in (inputs, results):
            (partial / side.spec.file).write_bytes(side.file)
        save_network(partial, config, ours)


def _table(embedding: Embedding, size: int, device: torch.device, role: str) -> Tensor:
    try:
        return embedding(torch.arange(size, device=device)).reshape(size, -1)
    except IndexError as error:
        raise SampanError(f"The {role} embedding lacks some of its {size:,} tokens.") from error


def _load(config: Config, weights: modules.Tensors) -> TorchNetwork:
    for name, shape in config.network.weight_shapes().items():
        if (found := weights[name].shape) != shape:
            raise unsupported(
                f"{name} of {list(found)}, where the other modules make it {list(shape)}. "
                "A part such as `attention` may be missing, or be wired in another way"
            )
        if not weights[name].half().isfinite().all():
            raise unsupported(f"{name}, whose values are not finite in fp16")
    network = build_network(config)
    network.load_state_dict(weights)
    return network.eval()


def _compare(
    ours: TorchNetwork,
    text: TextSpec,
    forward: Forward,
    sides: tuple[Vocabulary, Vocabulary],
    source_size: int,
    device: torch.device,
) -> None:
    generator = torch.Generator().manual_seed(0)

    def draw(side: Vocabulary, size: int, count: int) -> list[int]:
        words = [token for token in range(size) if token not in side.special_ids]
        return [words[index] for index in torch.randint(len(words), [count], generator=generator)]

    for length in (1, 6, 17):
        length = max(1, min(length, text.max_source_length - 2))
        source = [*text.source_languages[0].source_ids, *draw(sides[0], source_size, length)]
        source += [] if text.source_end_id is None else [text.source_end_id]
        target = [text.start_id, *draw(sides[1], ours.shape.target_vocabulary, length + 1)]
        ids = [torch.tensor(tokens, device=device) for tokens in (source, target)]
        theirs, again = (forward(*ids).float().cpu() for _ in range(2))
        if not torch.allclose(theirs, again, atol=_TOLERANCE):
            raise SampanError("`forward` gives other scores each time. Call your model's eval().")
        if theirs.numel() != len(target) * ours.shape.target_vocabulary:
            raise SampanError(
                f"`forward` returned {list(theirs.shape)}, and not a row of "
                f"{ours.shape.target_vocabulary} scores for each of {len(target)} decoder inputs."
            )
        state: Any = ours.encode(*pad([source], torch.device("cpu")))
        found = ours.logits(ours.decode(torch.tensor([target]), state))[0]
        gap = (found.log_softmax(1) - theirs.reshape(found.shape).log_softmax(1)).abs().max()
        if not gap <= (_TOLERANCE if device.type == "cpu" else _TOLERANCE_ON_GPU):
            raise SampanError(
                f"The modules give log-probabilities up to {gap:.3g} away from `forward`'s, so it "
                "does something that was not passed, or that Sampan cannot represent. Look for a "
                "scale or activation on the embeddings, `positions`, a causal mask, `bridge`, "
                "`attention`, or a decoder that does not start from the encoder's last state."
            )
