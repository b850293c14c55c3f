"""`sampan attention`: where a network looks while it translates one sentence."""

from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.text.marked import SLOT
from sampan.infer.text.traces import Searched, TokenWeights, token_weights
from sampan.infer.translator import BaseTranslator
from sampan.train.reporting import picture


def align(translator: BaseTranslator, sentence: str) -> tuple[str, TokenWeights]:
    """Translate a sentence with one model, and return the text and the attention behind it."""
    if len((route := translator.router.route()).legs) > 1:
        raise SampanError(f"This takes one model, and the route is {route}. Take each in turn.")
    codec = translator.codec
    segments = codec.encode(sentence)
    if len(segments) != 1:
        raise SampanError(f"Give one sentence, of 1 to {codec.spec.max_source_length} tokens.")
    requests = [codec.request(segments[0])]
    (best,) = translator.scheduler.submit(requests, translator.options).result()
    if not (attention := token_weights((Searched(codec, segments[0], best),))):
        raise SampanError(
            f"{route.legs[0].model.name} has no attention to draw. It is a plain recurrent "
            "network, or a bundle that must be exported again."
        )
    return codec.decode(best.tokens), attention


def draw_attention(attention: TokenWeights, path: Path) -> None:
    """Draw attention as a heat map, with the source across and the target down."""
    source, target = (list(map(_label, tokens)) for tokens in (attention.source, attention.target))
    with picture(path, 2.5 + 0.4 * len(source), 1.5 + 0.35 * len(target)) as figure:
        panel = figure.subplots()
        image = panel.imshow(attention.weights, cmap="Blues", vmin=0, vmax=1)
        slant = 60 if any(len(token) > 4 for token in source) else 0
        panel.set_xticks(range(len(source)), source, rotation=slant)
        panel.set_yticks(range(len(target)), target)
        panel.xaxis.tick_top()
        panel.grid(False)
        figure.colorbar(image, label="Attention", shrink=0.8)


def _label(token: str) -> str:
    return "<unk>" if token == SLOT else token or "␣"
