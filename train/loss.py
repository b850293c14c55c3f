"""The loss of one batch, with teacher forcing or scheduled sampling."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from sampan.infer.text.spec import TextSpec
from sampan.train.examples import Example
from sampan.train.networks import Network, pad


def batch_loss(
    network: Network, batch: Sequence[Example], text: TextSpec, forcing: float, smoothing: float
) -> Tensor:
    """`forcing` is the chance that the decoder reads the true token, and not its own guess."""
    device = network.output["bias"].device
    state: Any = network.encode(*pad([example.source for example in batch], device))
    target, mask = pad([[text.start_id, *example.target] for example in batch], device)
    inputs, real = target[:, :-1], mask[:, 1:]
    if forcing < 1:
        inputs = mix_in_guesses(network, state, inputs, forcing)
    logits = network.logits(network.decode(inputs, state)[real])
    return functional.cross_entropy(logits, target[:, 1:][real], label_smoothing=smoothing)


@torch.no_grad()
def mix_in_guesses(network: Network, state: Any, inputs: Tensor, forcing: float) -> Tensor:
    """Decode step by step, so that each guess follows from the guesses before it."""
    inputs = inputs.clone()
    state = state.select(torch.arange(len(inputs), device=inputs.device))  # a copy
    guessed = torch.rand(inputs.shape, device=inputs.device) >= forcing
    for position in range(1, inputs.shape[1]):
        hidden = network.decode(inputs[:, position - 1, None], state, position - 1)
        rows = guessed[:, position]
        inputs[rows, position] = network.logits(hidden[rows, 0]).argmax(1)
    return inputs
