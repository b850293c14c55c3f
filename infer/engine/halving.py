"""Go on with smaller batches when memory runs out."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from sampan.infer.errors import SampanError

log = logging.getLogger(__name__)

T = TypeVar("T")
Sources = Sequence[Sequence[int]]


class Halving:
    """Remembers the size that failed, so that later batches do not fail too."""

    def __init__(self) -> None:
        self._most_tokens = math.inf

    def run(self, search: Callable[[Sources], list[T]], sources: Sources) -> list[T]:
        tokens, half = len(sources) * max(map(len, sources)), len(sources) // 2
        if tokens <= self._most_tokens or not half:
            try:
                return search(sources)
            except MemoryError as error:
                if not half:
                    raise SampanError(
                        "Memory ran out on a single sentence. Lower --threads or --beam-size, "
                        "or use a smaller model."
                    ) from error
            # Outside the handler, whose traceback holds the failed batch's state.
            self._most_tokens = min(self._most_tokens, tokens * 3 // 4)
            log.warning(f"Memory ran out on a batch of {tokens:,} tokens. Going on with halves.")
        return self.run(search, sources[:half]) + self.run(search, sources[half:])
