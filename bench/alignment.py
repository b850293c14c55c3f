"""`sampan attention`: where a network looks while it translates one sentence."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sampan.infer.engine.backend import Floats
from sampan.infer.engine.search import beam_search
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.tokenizers import SentencePieceTokenizer, Tokenizer
from sampan.infer.text.tokens.words import WordTokenizer
from sampan.train.eager import EagerBackend, load_eager
from sampan.train.networks import TorchNetwork, pad
from sampan.train.recurrent import TorchRecurrent
from sampan.train.reporting import picture


class Alignment(NamedTuple):
    """The attention behind a translation, with the tokens of both sides."""

    source: list[str]
    target: list[str]
    weights: Floats  # [target, source]; each row sums to 1


def align(checkpoint: Path, sentence: str) -> tuple[str, Alignment]:
    """Translate a sentence with a checkpoint, and return the text and the attention behind it."""
    with load_eager(checkpoint) as eager:
        codec, backend = eager.codec, eager.backend
    assert isinstance(backend, EagerBackend)
    network = backend.network
    if isinstance(network, TorchRecurrent) and network.shape.attention == "none":
        raise SampanError(
            f"{checkpoint} has no attention to draw: it is a plain {network.shape.title}."
        )
    segments = codec.encode(sentence)
    if len(segments) != 1:
        raise SampanError(f"Give one sentence, of 1 to {codec.spec.max_source_length} tokens.")

    (source,), spec = segments, codec.spec
    caps = [spec.output_cap(len(source))]
    (best,) = beam_search(backend, segments, caps, codec.framing, eager.options)
    target = best.tokens if best.capped else [*best.tokens, spec.end_id]
    weights = _attention(network, source, [spec.start_id, *target[:-1]])
    labels = _labels(codec.source_tokenizer, source), _labels(codec.target_tokenizer, target)
    return codec.decode(best.tokens), Alignment(*labels, weights.numpy())


@torch.inference_mode()
def _attention(network: TorchNetwork, source: Sequence[int], inputs: list[int]) -> Tensor:
    """The attention of each step. A Transformer's is its last layer's mean over the heads."""
    state: Any = network.encode(*pad([list(source)], torch.device("cpu")))
    if isinstance(network, TorchRecurrent):
        watched: torch.nn.Module = network.softmax
    else:
        watched = network.decoder.layers[-1].get_submodule("cross_attention.query")
    seen: list[Tensor] = []
    with watched.register_forward_hook(lambda module, arguments, output: seen.append(output[0])):
        network.decode(torch.tensor([inputs]), state)
    if isinstance(network, TorchRecurrent):
        return torch.cat(seen)
    keys = state.memory[-1][0][0]  # [heads, source, head width]
    queries = torch.unflatten(seen[0], 1, (len(keys), -1)).transpose(0, 1)
    weights: Tensor = (queries @ keys.mT / keys.shape[2] ** 0.5).softmax(2)
    return weights.mean(0)


def _labels(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    assert isinstance(tokenizer, SentencePieceTokenizer | WordTokenizer)  # as in every checkpoint
    pieces = tokenizer.pieces
    return [pieces[i].removeprefix("▁") or "␣" if i < len(pieces) else "</s>" for i in ids]


def draw_attention(alignment: Alignment, path: Path) -> None:
    """Draw an alignment as a heat map, with the source across and the target down."""
    source, target, weights = alignment
    with picture(path, 2.5 + 0.4 * len(source), 1.5 + 0.35 * len(target)) as figure:
        panel = figure.subplots()
        image = panel.imshow(weights, cmap="Blues", vmin=0, vmax=1)
        slant = 60 if any(len(token) > 4 for token in source) else 0
        panel.set_xticks(range(len(source)), source, rotation=slant)
        panel.set_yticks(range(len(target)), target)
        panel.xaxis.tick_top()
        panel.grid(False)
        figure.colorbar(image, label="Attention", shrink=0.8)
