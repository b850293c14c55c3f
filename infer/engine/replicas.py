"""One network on several GPUs."""

import threading
from collections.abc import Sequence
from itertools import cycle

from sampan.infer.engine.backend import Backend, Decoder


class Replicas:
    """Workers are dealt among the copies, so each GPU takes whole batches at its own pace."""

    def __init__(self, copies: Sequence[Backend]) -> None:
        self.vocabulary_size = copies[0].vocabulary_size
        self._turns = cycle(copies)
        self._own = threading.local()

    def encode(self, sources: Sequence[Sequence[int]], beam_size: int) -> Decoder:
        if not hasattr(self._own, "copy"):
            self._own.copy = next(self._turns)
        copy: Backend = self._own.copy
        return copy.encode(sources, beam_size)
