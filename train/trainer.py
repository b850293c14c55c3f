"""The training loop."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from sampan.export.checkpoint import Config, write_checkpoint
from sampan.infer.errors import SampanError
from sampan.infer.options import Options
from sampan.infer.pipeline import Pipeline
from sampan.infer.progress import progress_bar
from sampan.infer.stored import write_stored
from sampan.infer.text.codec import Codec
from sampan.train import resume
from sampan.train.corpus import Pair
from sampan.train.eager import EagerBackend
from sampan.train.examples import Example, shuffled_batches
from sampan.train.record import RECORD, Epoch, Record
from sampan.train.scoring import bleu
from sampan.train.transformer import Transformer, pad

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 120.0


class Trainer:
    """Trains a network, and keeps the epoch with the best dev BLEU as the folder's checkpoint."""

    def __init__(
        self,
        folder: Path,
        record: Record,
        config: Config,
        examples: Sequence[Example],
        dev: Sequence[Pair],
    ) -> None:
        self.folder, self.record, self.config = folder, record, config
        self.examples, self.dev = examples, dev
        self.settings = settings = record.recipe.training
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

        torch.manual_seed(settings.seed)
        positions, dropout = config.text.max_positions, record.recipe.network.dropout
        self.network = Transformer(config.network, positions, dropout).to(self.device)
        parameters = list(self.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True
        )
        on_cuda = self.device.type == "cuda"
        has_bf16 = on_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        self.half = torch.float16 if on_cuda and not has_bf16 else torch.bfloat16
        self.scaler = torch.amp.GradScaler(enabled=self.half == torch.float16)
        self.progress = resume.Progress()
        log.info(f"{sum(p.numel() for p in parameters):,} parameters, on {self.device}.")

    def run(self) -> None:
        save_path = self.folder / resume.RESUME
        if save_path.exists():
            self.progress = resume.restore(save_path, self.network, self.optimizer)
            log.info(
                f"Going on from epoch {len(self.progress.epochs) + 1}, "
                f"batch {self.progress.batches + 1}."
            )
        elif self.record.epochs:
            raise SampanError(f"{save_path} is gone, so this run cannot go on. Choose another -o.")
        self.record.epochs = self.progress.epochs
        while len(self.progress.epochs) < self.settings.epochs:
            self._train_epoch()
            self._finish_epoch()
        write_stored(self.folder / RECORD, self.record)
        save_path.unlink()

    def _train_epoch(self) -> None:
        settings, progress = self.settings, self.progress
        epoch = len(progress.epochs)
        batches = shuffled_batches(self.examples, settings.batch_tokens, f"{settings.seed}/{epoch}")
        self.network.train()
        last_save = time.monotonic()
        with progress_bar(f"Epoch {epoch + 1}", "batches", len(batches), progress.batches) as tick:
            for batch in batches[progress.batches :]:
                started = time.monotonic()
                step = epoch * len(batches) + progress.batches
                progress.loss_sum += self._update(batch, step, settings.epochs * len(batches))
                progress.batches += 1
                progress.seconds += time.monotonic() - started
                tick()
                if time.monotonic() - last_save >= SAVE_EVERY_SECONDS:
                    self._save()
                    last_save = time.monotonic()

    def _update(self, batch: Sequence[Example], step: int, total_steps: int) -> float:
        settings = self.settings
        # Seeded by step, a resumed run draws the dropout masks of an unbroken one.
        torch.manual_seed(settings.seed * 1_000_003 + step)
        for group in self.optimizer.param_groups:
            group["lr"] = settings.learning_rate * schedule(
                step, settings.warmup_steps, total_steps
            )
        with torch.autocast(self.device.type, self.half, enabled=self.device.type == "cuda"):
            loss = self._loss(batch)
        if not math.isfinite(value := loss.item()):
            raise SampanError(
                f"The loss became {value} at step {step + 1}. "
                "Lower `training.learning_rate`, and train into a new folder."
            )
        self.optimizer.zero_grad()
        torch.autograd.backward(self.scaler.scale(loss))
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), settings.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return value

    def _loss(self, batch: Sequence[Example]) -> torch.Tensor:
        state = self.network.encode(*pad([example.source for example in batch], self.device))
        start = self.config.text.start_id
        target, mask = pad([[start, *example.target] for example in batch], self.device)
        real = mask[:, 1:]
        logits = self.network.logits(self.network.decode(target[:, :-1], state)[real])
        smoothing = self.settings.label_smoothing
        return functional.cross_entropy(logits, target[:, 1:][real], label_smoothing=smoothing)

    def _finish_epoch(self) -> None:
        progress = self.progress
        epoch = Epoch(
            round(progress.loss_sum / progress.batches, 4),
            round(self._dev_bleu(), 2),
            round(progress.seconds, 1),
        )
        if is_best := epoch.dev_bleu >= self.record.best_bleu:
            weights = {name: w.cpu().numpy() for name, w in self.network.state_dict().items()}
            write_checkpoint(self.folder, self.config, weights)
        progress.epochs.append(epoch)
        self.progress = resume.Progress(progress.epochs)
        self._save()
        write_stored(self.folder / RECORD, self.record)
        log.info(
            f"Epoch {len(progress.epochs)}/{self.settings.epochs}: loss {epoch.loss:.3f}, dev BLEU "
            f"{epoch.dev_bleu:.2f}{' (best)' if is_best else ''}, {epoch.seconds:.0f} s."
        )

    def _dev_bleu(self) -> float:
        text = self.config.text
        backend = EagerBackend(self.network.eval(), text.banned_ids)
        greedy = Options(beam_size=1, raw=True)
        codec = Codec(text, self.folder, greedy)
        with Pipeline(backend, codec, greedy, workers=1) as pipeline:
            results = pipeline.translate(source for source, _ in self.dev)
        references = [target for _, target in self.dev]
        return bleu([result.text for result in results], references, codec.target.code)

    def _save(self) -> None:
        resume.save(self.folder / resume.RESUME, self.network, self.optimizer, self.progress)


def schedule(step: int, warmup_steps: int, total_steps: int) -> float:
    """The share of the peak learning rate: a linear rise, then a linear fall to zero."""
    warmup_steps = min(warmup_steps, total_steps // 2)
    return min((step + 1) / (warmup_steps + 1), (total_steps - step) / (total_steps - warmup_steps))
