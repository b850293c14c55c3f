"""The training loop, with its batches, its loss and its schedule."""

import logging
import math
import random
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sampan.infer.engine import batching
from sampan.infer.engine.devices import usable_cores
from sampan.infer.errors import SampanError
from sampan.infer.options import Options
from sampan.infer.progress import LOG_EVERY_SECONDS, progress_bar
from sampan.infer.results import Flag
from sampan.infer.storage import write_stored
from sampan.infer.text.tokens.codec import Codecs
from sampan.infer.text.tokens.spec import TextSpec
from sampan.train.bleu import bleu
from sampan.train.eager import eager_translator
from sampan.train.networks import TorchNetwork, load_network, pad, save_network
from sampan.train.preparation import Example, PreparedRun
from sampan.train.recipe import Training
from sampan.train.record import RECORD, RESUME, Epoch, ResumePoint, RunRecord, restore, save

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 120.0


class Teacher(NamedTuple):
    """The starting model, whose predictions are part of the target so that less is forgotten."""

    network: TorchNetwork
    share: float


class Trainer:
    """Trains a network, and keeps the epoch with the best dev BLEU as the folder's checkpoint."""

    def __init__(
        self, folder: Path, record: RunRecord, run: PreparedRun, network: TorchNetwork
    ) -> None:
        self.folder, self.record, self.config = folder, record, run.config
        self.examples, self.dev = run.examples, run.splits.dev
        self.settings = settings = record.recipe.training
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = network.to(self.device)
        self.codecs = Codecs(self.config.text, folder, Options())
        self.teacher = None
        if settings.start_from and settings.distillation:
            start = load_network(Path(settings.start_from)).requires_grad_(False)
            self.teacher = Teacher(start.to(self.device).eval(), settings.distillation)

        parameters = list(self.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True
        )
        # Autocast runs recurrent cells in fp16 whatever it is asked for, which needs the scaler.
        on_cuda = self.device.type == "cuda"
        has_bf16 = on_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        self.half = torch.float16 if on_cuda and not has_bf16 else torch.bfloat16
        self.scaler = torch.amp.GradScaler(enabled=on_cuda)
        self.progress = ResumePoint()
        shape = self.config.network
        place = "cuda" if on_cuda else f"{torch.get_num_threads()} of the CPU's threads"
        log.info(
            f"{shape.title} of {shape.parameters:,} parameters, on {place}, "
            f"with a learning rate of up to {settings.learning_rate:g}."
        )

    def run(self) -> None:
        """Train to the end, going on from the folder's save if there is one."""
        save_path = self.folder / RESUME
        if save_path.exists():
            self.progress = restore(save_path, self.network, self.optimizer)
            log.info(
                f"Going on from epoch {len(self.progress.epochs) + 1}, "
                f"batch {self.progress.batches + 1}."
            )
        elif self.record.epochs:
            raise SampanError.format(
                "{} is gone, so this run cannot go on. Change {output}.", save_path
            )
        elif self.settings.start_from:
            self._score_start()
        self.record.epochs = self.progress.epochs
        while self.progress.batches or self._share_done(0) < 1:
            if is_out_of_patience(self.settings, self.record.scores):
                log.info(f"Stopping early: no better dev BLEU in {self.settings.patience} epochs.")
                break
            self._train_epoch()
            self._finish_epoch()
        self.record.finished = True
        write_stored(self.folder / RECORD, self.record)
        save_path.unlink()

    def _score_start(self) -> None:
        """Make the starting model the checkpoint, so that no worse epoch takes its place."""
        self.record.start_bleu = round(self._dev_bleu(), 2)
        save_network(self.folder, self.config, self.network)
        write_stored(self.folder / RECORD, self.record)
        log.info(f"The starting model has dev BLEU {self.record.start_bleu:.2f}.")

    def _share_done(self, of_this_epoch: float) -> float:
        epochs = len(self.progress.epochs) + of_this_epoch
        seconds = self.record.seconds + self.progress.seconds
        return share_done(self.settings, epochs, seconds)

    def _train_epoch(self) -> None:
        settings, progress = self.settings, self.progress
        epoch = len(progress.epochs)
        clock = last_save = last_line = time.monotonic()
        batches = shuffled_batches(self.examples, settings.batch_tokens, f"{settings.seed}/{epoch}")
        self.network.train()
        with progress_bar(f"Epoch {epoch + 1}", "batches", len(batches), progress.batches) as tick:
            for batch in batches[progress.batches :]:
                if (done := self._share_done(progress.batches / len(batches))) == 1:
                    return
                step = epoch * len(batches) + progress.batches
                progress.loss_sum += self._update(batch, step, done)
                progress.batches += 1
                progress.pairs += len(batch)
                clock, before = time.monotonic(), clock
                progress.seconds += clock - before
                tick()
                if clock - last_save >= SAVE_EVERY_SECONDS:
                    self._save()
                    last_save = clock
                if clock - last_line >= LOG_EVERY_SECONDS and not sys.stderr.isatty():
                    log.info(
                        f"Epoch {epoch + 1}, batch {progress.batches:,} of {len(batches):,} "
                        f"({done:.0%}): loss {progress.loss_sum / progress.batches:.3f}."
                    )
                    last_line = clock

    def _update(self, batch: Sequence[Example], step: int, done: float) -> float:
        settings = self.settings
        # Seeded by step, a resumed run draws the dropout masks of an unbroken one.
        torch.manual_seed(settings.seed * 1_000_003 + step)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(settings, step, done)
        forcing, smoothing = teacher_forcing(settings, done), settings.label_smoothing
        on_cuda = self.device.type == "cuda"
        # Uncached: weights cast for scheduled sampling's guesses would carry no gradient.
        with torch.autocast(self.device.type, self.half, on_cuda, cache_enabled=False):
            loss = batch_loss(
                self.network, batch, self.config.text, forcing, smoothing, self.teacher
            )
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

    def _finish_epoch(self) -> None:
        progress, started = self.progress, time.monotonic()
        epoch = Epoch(
            loss=round(progress.loss_sum / progress.batches, 4),
            dev_bleu=round(self._dev_bleu(), 2),
            seconds=progress.seconds + time.monotonic() - started,
            pairs=progress.pairs,
        )
        if is_best := epoch.dev_bleu >= self.record.best_bleu:
            save_network(self.folder, self.config, self.network)
        progress.epochs.append(epoch)
        self.progress = ResumePoint(progress.epochs)
        self._save()
        write_stored(self.folder / RECORD, self.record)
        log.info(
            f"Epoch {len(progress.epochs)} ({self._share_done(0):.0%}): loss {epoch.loss:.3f}, dev "
            f"BLEU {epoch.dev_bleu:.2f}{' (best)' if is_best else ''}, {epoch.seconds:.0f} s."
        )

    def _dev_bleu(self) -> float:
        greedy = Options(beam_size=1, raw=True)
        with eager_translator(self.network.eval(), self.codecs, greedy) as translator:
            results = translator.translate(source for source, _ in self.dev)
        # Where the model wrote nothing its source is copied, which scores if the scripts are alike.
        texts = ["" if Flag.UNTRANSLATED in result.flags else result.text for result in results]
        references = [text for _, text in self.dev]
        side = self.record.recipe.target
        return bleu(texts, references, side.language, side.lowercase)

    def _save(self) -> None:
        save(self.folder / RESUME, self.network, self.optimizer, self.progress)


def use_threads(count: int | None) -> None:
    """Set PyTorch's threads. Its own default knows nothing of a container's quota."""
    torch.set_num_threads(count or min(torch.get_num_threads(), usable_cores()))


def shuffled_batches(examples: Sequence[Example], tokens: int, seed: str) -> list[list[Example]]:
    """One epoch of batches of like lengths. Their number does not depend on the seed."""
    shuffler = random.Random(seed)
    pool = shuffler.sample(examples, len(examples))
    pool.sort(key=lambda example: len(example.target) - len(example.source))  # less padding
    groups = list(batching.batches([example.length for example in pool], tokens))
    shuffler.shuffle(groups)
    return [[pool[index] for index in group] for group in groups]


def batch_loss(
    network: TorchNetwork,
    batch: Sequence[Example],
    text: TextSpec,
    forcing: float,
    smoothing: float,
    teacher: Teacher | None = None,
) -> Tensor:
    """The mean loss of a batch. The decoder reads the true token with the chance `forcing`."""
    device = network.output["bias"].device
    source = pad([example.source for example in batch], device)
    state: Any = network.encode(*source)
    target, mask = pad([[text.start_id, *example.target] for example in batch], device)
    inputs, real = target[:, :-1], mask[:, 1:]
    if forcing < 1:
        inputs = mix_in_guesses(network, state, inputs, forcing)
    logits = network.logits(network.decode(inputs, state)[real])
    loss = functional.cross_entropy(logits, target[:, 1:][real], label_smoothing=smoothing)
    if teacher is None:
        return loss
    state = teacher.network.encode(*source)
    predicted = teacher.network.logits(teacher.network.decode(inputs, state)[real]).softmax(1)
    return (1 - teacher.share) * loss + teacher.share * functional.cross_entropy(logits, predicted)


@torch.no_grad()
def mix_in_guesses(network: TorchNetwork, state: Any, inputs: Tensor, forcing: float) -> Tensor:
    """Scheduled sampling: replace inputs with the decoder's own guesses, step by step."""
    inputs = inputs.clone()
    state = state.select(torch.arange(len(inputs), device=inputs.device))  # a copy
    guessed = torch.rand(inputs.shape, device=inputs.device) >= forcing
    for position in range(1, inputs.shape[1]):
        hidden = network.decode(inputs[:, position - 1, None], state, position - 1)
        rows = guessed[:, position]
        inputs[rows, position] = network.logits(hidden[rows, 0]).argmax(1)
    return inputs


def share_done(settings: Training, epochs: float, seconds: float) -> float:
    """The share of the run that is done, from 0 to 1, by whichever limit is nearer."""
    by_epochs = epochs / settings.epoch_limit if settings.epoch_limit else 0.0
    by_time = seconds / (settings.minutes * 60) if settings.minutes else 0.0
    return min(1.0, max(by_epochs, by_time))


def learning_rate(settings: Training, step: int, done: float) -> float:
    """A step's learning rate: a linear rise for at most half the run, then a fall to zero."""
    rise = max((step + 1) / (settings.warmup_steps + 1), 2 * done)
    done_at_peak = min(0.5, done * settings.warmup_steps / max(step, 1))
    return settings.learning_rate * min(1.0, rise, (1 - done) / (1 - done_at_peak))


def teacher_forcing(settings: Training, done: float) -> float:
    """The chance that the decoder reads the true token, at this share of the run."""
    first, last = settings.teacher_forcing, settings.final_teacher_forcing
    return first if last is None else first + (last - first) * done


def is_out_of_patience(settings: Training, scores: Sequence[float]) -> bool:
    """Whether to stop early. The first epochs, while BLEU is still 0, do not count."""
    if not (settings.patience and any(scores)):
        return False
    return len(scores) - 1 - scores.index(max(scores)) >= settings.patience
