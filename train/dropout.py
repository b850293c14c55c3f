"""Dropout that is cheap on the CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Dropout that takes four decisions from each random number, as the CPU's generator is slow."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        words = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape)
        kept = draws >= int(self.p * 2**16) - 2**15
        return input * kept.to(input.dtype).div_(1 - self.p)
