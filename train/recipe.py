"""A recipe: every setting of a training run, read from TOML."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from sampan.infer.errors import SampanError
from sampan.infer.files.lines import read_file

SHIPPED = Path(__file__).parent / "recipes"

Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
Positive = Annotated[float, Meta(gt=0)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Side(Section, frozen=True):
    language: Annotated[str, Meta(min_length=1)]
    tokenizer: Literal["sentencepiece", "characters"] = "sentencepiece"
    vocabulary: Count = 8000
    coverage: Annotated[float, Meta(ge=0.98, le=1)] = 1.0
    simplify: bool = False


class Network(Section, frozen=True):
    width: Count = 256
    heads: Count = 4
    feed_forward: Count = 1024
    encoder_layers: Count = 3
    decoder_layers: Count = 3
    norm: Literal["pre", "post"] = "pre"
    tied_output: bool = True
    dropout: Fraction = 0.1

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.heads:
            raise ValueError("`width` must be even, and a multiple of `heads`")


class Training(Section, frozen=True):
    epochs: Count = 20
    batch_tokens: Count = 2000
    max_length: Annotated[int, Meta(ge=2)] = 128
    learning_rate: Positive = 1e-3
    warmup_steps: Annotated[int, Meta(ge=0)] = 500
    weight_decay: Fraction = 0.05
    label_smoothing: Fraction = 0.1
    clip_norm: Positive = 1.0
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 1


class Recipe(Section, frozen=True):
    source: Side
    target: Side
    network: Network = Network()
    training: Training = Training()


def read_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """Read a TOML file or a shipped recipe, and apply overrides such as `training.epochs=3`."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        raise SampanError(f"No recipe '{name}'. Give a TOML file, or one of: {', '.join(shipped)}.")
    try:
        settings = tomllib.loads("\n".join(read_file(path)))
        for override in overrides:
            _apply(override, settings)
        # Not strict, so that the text of an override becomes a number or a boolean.
        return msgspec.convert(settings, Recipe, strict=False)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SampanError(f"Recipe {name}: {str(error).replace('`$.', '`')}.") from error


def _apply(override: str, settings: dict[str, Any]) -> None:
    key, equals, value = override.partition("=")
    section, dot, field = key.strip().partition(".")
    if not (equals and dot and isinstance(settings.setdefault(section, {}), dict)):
        raise SampanError(f"Cannot apply '{override}'. Write it as in --set training.epochs=3.")
    settings[section][field] = value.strip()
