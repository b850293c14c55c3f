"""How far a run has come, and the settings that follow from that."""

from collections.abc import Sequence

from sampan.train.recipe import Training
from sampan.train.record import Epoch


def share_done(settings: Training, epochs: float, seconds: float) -> float:
    """From 0 to 1, by whichever limit is nearer."""
    by_epochs = epochs / settings.epoch_limit if settings.epoch_limit else 0.0
    by_time = seconds / (settings.minutes * 60) if settings.minutes else 0.0
    return min(1.0, max(by_epochs, by_time))


def learning_rate(settings: Training, step: int, done: float) -> float:
    """A linear rise for at most half of the run, then a linear fall to zero."""
    rise = max((step + 1) / (settings.warmup_steps + 1), 2 * done)
    done_at_peak = min(0.5, done * settings.warmup_steps / max(step, 1))
    return settings.learning_rate * min(1.0, rise, (1 - done) / (1 - done_at_peak))


def teacher_forcing(settings: Training, done: float) -> float:
    first, last = settings.teacher_forcing, settings.final_teacher_forcing
    return first if last is None else first + (last - first) * done


def is_out_of_patience(settings: Training, epochs: Sequence[Epoch]) -> bool:
    """BLEU stays at 0 while a network learns its first words, and that does not count."""
    scores = [epoch.dev_bleu for epoch in epochs]
    if not (settings.patience and any(scores)):
        return False
    return len(scores) - 1 - scores.index(max(scores)) >= settings.patience
