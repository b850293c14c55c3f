"""transformers' `generate`, with its key/value cache."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from sampan.bench.speed.engines import Engine, Peer
from sampan.infer.text.tokens.codec import SourceIds
from sampan.train.networks import pad


def silence_transformers() -> None:
    """Turn off transformers' warnings and progress bars."""
    warnings.filterwarnings("ignore", module="transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


class TransformersPeer(Peer):
    """A hub model in transformers, set to do the same search as ours."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        silence_transformers()
        torch.set_num_threads(engine.threads_each)
        dtype = torch.float16 if engine.options.precision == "fp16" else torch.float32
        model: Any = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            engine.weights, revision=engine.revision, dtype=dtype
        )
        # The model's own defaults would change the search.
        model.generation_config = transformers.GenerationConfig()
        self._model = model.to(engine.options.device).eval()
        self.provider = f"{model.device}, {model.dtype}"

    @torch.inference_mode()
    def search(self, sources: Sequence[SourceIds], cap: int) -> list[list[int]]:
        (start, end, forced), options = self.codec.framing, self.options
        ids, mask = pad([list(source) for source in sources], self._model.device)
        beams = {"early_stopping": True, "length_penalty": options.length_penalty}
        found = self._model.generate(
            input_ids=ids,
            attention_mask=mask.long(),
            num_beams=options.beam_size,
            **(beams if options.beam_size > 1 else {}),
            max_new_tokens=len(forced) + cap,
            decoder_start_token_id=start,
            forced_bos_token_id=forced[0] if forced else None,
            eos_token_id=end,
            pad_token_id=end,
            suppress_tokens=self.codec.spec.banned_ids,
            use_cache=True,
        )
        return [row[: [*row, end].index(end)] for row in found[:, 1:].tolist()]
