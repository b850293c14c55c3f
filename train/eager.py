"""The PyTorch network as a back end of the search: oracle, dev decoder and baseline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from sampan.export.checkpoint import read_checkpoint
from sampan.export.model import Model
from sampan.infer.engine.backend import Ints, Prediction, Rows
from sampan.infer.engine.devices import CPU, settle
from sampan.infer.engine.scheduler import Scheduler
from sampan.infer.engine.search import BANNED
from sampan.infer.loadable import OpenModel
from sampan.infer.options import Options
from sampan.infer.text.tokens.codec import Codecs
from sampan.infer.translator import BaseTranslator
from sampan.train.networks import TorchNetwork, network_of, pad


class EagerBackend:
    """A PyTorch network as a `Backend`."""

    def __init__(self, network: TorchNetwork, banned_ids: Sequence[int]) -> None:
        self.network = network
        self.device = network.output["bias"].device
        self.vocabulary_size = network.shape.target_vocabulary
        self.banned_ids = torch.tensor(banned_ids, dtype=torch.int64, device=self.device)

    @torch.inference_mode()
    def encode(self, sources: Sequence[Sequence[int]], beam_size: int) -> "EagerDecoder":
        ids, mask = pad([list(source) for source in sources], self.device)
        return EagerDecoder(self, self.network.encode(ids, mask))

    def release_memory(self) -> None:
        torch.cuda.empty_cache()


class EagerDecoder:
    """The state of one batch in PyTorch."""

    def __init__(self, backend: EagerBackend, state: Any) -> None:
        self._backend = backend
        self._state = state

    def step(self, rows: Rows, k: int) -> Prediction:
        log_probs, ids = self._log_probs(rows).topk(k)
        return Prediction(log_probs.cpu().numpy(), ids.cpu().numpy())

    def force(self, rows: Rows, tokens: Ints) -> Prediction:
        ids = torch.as_tensor(tokens[:, None], device=self._backend.device)
        return Prediction(self._log_probs(rows).gather(1, ids).cpu().numpy(), tokens[:, None])

    @torch.inference_mode()
    def _log_probs(self, rows: Rows) -> torch.Tensor:
        backend = self._backend
        tokens = torch.as_tensor(rows.tokens, device=backend.device)
        parents = torch.as_tensor(rows.parents, device=backend.device)
        self._state = self._state.select(parents)
        hidden = backend.network.decode(tokens[:, None], self._state, rows.position)
        logits = backend.network.logits(hidden[:, 0]).float()
        return logits.index_fill_(1, backend.banned_ids, BANNED).log_softmax(dim=1)


def load_eager(checkpoint: Path, **options: Any) -> BaseTranslator:
    """Open a checkpoint in PyTorch, in fp32 unless fp16 is asked for. `threads` counts workers."""
    return open_eager(read_checkpoint(checkpoint), checkpoint, **options)


def open_eager(model: Model, tokenizers: Path, **options: Any) -> BaseTranslator:
    """Like `load_eager`, for a model that has been read. `tokenizers` is the folder of its own."""
    settings, network = Options(**options), network_of(model)
    dtype = torch.float16 if settings.precision == "fp16" else torch.float32
    network.to("cpu" if settings.device == "auto" else settings.device, dtype).eval()
    return eager_translator(network, Codecs(model.text, tokenizers, settings), settings)


def eager_translator(network: TorchNetwork, codecs: Codecs, options: Options) -> BaseTranslator:
    """A translator on a PyTorch network, with one worker unless `threads` asks for more."""
    settled = settle(replace(options, threads=options.threads or 1), CPU)
    backend = EagerBackend(network, codecs.spec.banned_ids)
    scheduler = Scheduler([backend], settled.threads, settled.batch_tokens)
    return BaseTranslator([OpenModel(scheduler, codecs)], settled)
