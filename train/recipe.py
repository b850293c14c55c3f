"""A recipe: every setting of a training run, and the TOML file that holds one or a grid of them."""

import itertools
import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from sampan.export import description
from sampan.infer.errors import SampanError
from sampan.train.corpus import Corpus, read_lines

Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]

DEFAULT_EPOCHS = 20
FINE_TUNING_RATE, FINE_TUNING_DISTILLATION = 2e-4, 0.5
SHIPPED = Path(__file__).parent / "recipes"
MAX_GRID_RUNS = 1000
_PATHS = ("model", "embeddings", "start_from")
_RATE = "training.learning_rate"
# A checkpoint to start from decides these sections, apart from the settings below.
_INHERITED = ("source.", "target.", "network.")
_FREE_IN_FINE_TUNING = ("language", "embeddings", "target.lowercase", "dropout")

RecipeValues = dict[str, Any]  # by names such as training.epochs


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a recipe's file."""


class Side(Section, frozen=True):
    """`[source]` or `[target]`: a language and its tokenizer."""

    language: Annotated[str, Meta(min_length=1)]
    tokenizer: Literal["sentencepiece", "characters", "words", "jieba"] = "sentencepiece"
    vocabulary: Annotated[int, Meta(ge=4)] = 8000
    coverage: Annotated[float, Meta(ge=0.98, le=1)] = 1.0
    simplify: bool = False
    lowercase: bool = False
    strip_symbols: bool = False
    model: str | None = None
    embeddings: str | None = None

    def __post_init__(self) -> None:
        if self.model and self.tokenizer != "sentencepiece":
            raise ValueError(
                '`model` is a SentencePiece file, so `tokenizer` must be "sentencepiece"'
            )


class TransformerSection(Section, frozen=True, tag_field="kind", tag="transformer"):
    """`[network]`, for a Transformer."""

    width: Count = 256
    heads: Count = 4
    feed_forward: Count = 1024
    encoder_layers: Count = 3
    decoder_layers: Count = 3
    autoregression: description.Autoregression = "self_attention"
    norm: Literal["pre", "post"] = "pre"
    tied_output: bool = True
    dropout: Fraction = 0.1

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.heads:
            raise ValueError("`width` must be even, and a multiple of `heads`")

    def describe(self, source_vocabulary: int, target_vocabulary: int) -> description.Transformer:
        """The network's description, for vocabularies of these sizes."""
        return description.Transformer(
            source_vocabulary=source_vocabulary,
            target_vocabulary=target_vocabulary,
            width=self.width,
            heads=self.heads,
            head_width=self.width // self.heads,
            feed_forward=self.feed_forward,
            encoder_layers=self.encoder_layers,
            decoder_layers=self.decoder_layers,
            norm_place=self.norm,
            tied_output=self.tied_output,
            embedding_scale=self.width**0.5,
            autoregression=self.autoregression,
        )


class RecurrentSection(Section, frozen=True, tag_field="kind", tag="recurrent"):
    """`[network]`, for a recurrent network."""

    cell: description.Cell = "gru"
    layers: Count = 1
    bidirectional: bool = False
    attention: description.AttentionKind = "none"
    width: Count = 256
    embedding: Count | None = None  # the width, unless given
    tied_output: bool = True
    dropout: Fraction = 0.1

    def __post_init__(self) -> None:
        if self.bidirectional and self.width % 2:
            raise ValueError("`width` must be even, since each direction takes half")
        if self.tied_output and self.embedding not in (None, self.width):
            raise ValueError("`embedding` must equal `width`, or `tied_output` be false")

    def describe(self, source_vocabulary: int, target_vocabulary: int) -> description.Recurrent:
        """The network's description, for vocabularies of these sizes."""
        embedding = self.embedding or self.width
        return description.Recurrent(
            source_vocabulary=source_vocabulary,
            target_vocabulary=target_vocabulary,
            source_embedding=embedding,
            target_embedding=embedding,
            cell=self.cell,
            layers=self.layers,
            encoder_width=self.width // 2 if self.bidirectional else self.width,
            width=self.width,
            bidirectional=self.bidirectional,
            bridge="tanh" if self.bidirectional else "none",
            attention=self.attention,
            attention_width=0 if self.attention == "none" else self.width,
            dot_scale=self.width**-0.5,  # unscaled, the softmax saturates before it finds words
            tied_output=self.tied_output,
            embedding_scale=embedding**0.5,
        )


class InheritedSection(Section, frozen=True, tag_field="kind", tag="inherited"):
    """`[network]`, for the network of the checkpoint that a run starts from."""

    dropout: Fraction = 0.1


class Training(Section, frozen=True):
    """`[training]`: the limits, the batches and the optimiser."""

    epochs: Count | None = None
    minutes: Positive | None = None
    patience: Count | None = None
    batch_tokens: Count = 2000
    max_length: Annotated[int, Meta(ge=2)] = 128
    max_pairs: Count | None = None
    held_out: Annotated[int, Meta(ge=0)] = 1000
    learning_rate: Positive = 1e-3
    warmup_steps: Annotated[int, Meta(ge=0)] = 500
    weight_decay: Fraction = 0.05
    label_smoothing: Fraction = 0.1
    clip_norm: Positive = 1.0
    teacher_forcing: Share = 1.0
    final_teacher_forcing: Share | None = None
    start_from: str | None = None
    distillation: Fraction = 0.0
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 1

    @property
    def epoch_limit(self) -> int | None:
        """The most epochs, or None if only time limits the run."""
        return self.epochs or (None if self.minutes else DEFAULT_EPOCHS)


class Recipe(Section, frozen=True):
    """Every setting of one run."""

    source: Side
    target: Side
    network: TransformerSection | RecurrentSection | InheritedSection = TransformerSection()
    training: Training = Training()

    def __post_init__(self) -> None:
        if isinstance(self.network, InheritedSection) and not self.training.start_from:
            raise ValueError("an inherited network needs `training.start_from`")
        if self.training.distillation and not self.training.start_from:
            raise ValueError("`training.distillation` needs `training.start_from`")


class Variant(NamedTuple):
    """One of the recipes that a file's lists make."""

    choices: RecipeValues  # its value of each setting that lists several
    recipe: Recipe


class RecipeFile(NamedTuple):
    """A recipe's file: a variant for each combination of listed values, and its corpora."""

    variants: list[Variant]
    corpora: list[Corpus]


def read_recipe_file(name: str, overrides: Sequence[str] = ()) -> RecipeFile:
    """Read a TOML file or a shipped recipe, and apply overrides such as `training.epochs=3`."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        raise SampanError(f"No recipe '{name}'. Give a TOML file, or one of: {', '.join(shipped)}.")
    try:
        document = tomllib.loads("\n".join(read_lines(path)))
        corpora = msgspec.convert(document.pop("corpus", []), list[Corpus])
        stated, changes = _flatten(document, path.parent), dict(map(_parse_override, overrides))
        settings = stated | changes
        if settings.get("training.start_from"):
            settings = _for_fine_tuning(stated, changes)
        return RecipeFile(_variants(settings), [corpus.within(path.parent) for corpus in corpora])
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SampanError(f"Recipe {name}: {str(error).replace('`$.', '`')}.") from error


def describe_choices(choices: RecipeValues) -> str:
    """A variant's choices on one line."""
    return ", ".join(f"{key} = {value}" for key, value in choices.items())


def _flatten(document: dict[str, Any], folder: Path) -> RecipeValues:
    """Paths in the file are taken from its own folder."""

    def locate(value: Any) -> Any:
        if isinstance(value, list):
            return [locate(item) for item in value]
        return str(folder / value) if value and isinstance(value, str) else value

    settings = {}
    for section, fields in document.items():
        if section not in Recipe.__struct_fields__ or not isinstance(fields, dict):
            raise msgspec.ValidationError(f"unknown field `{section}`")
        for field, value in fields.items():
            settings[f"{section}.{field}"] = locate(value) if field in _PATHS else value
    return settings


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in override.partition("="))
    if not (equals and "." in key):
        raise SampanError.format(
            "Cannot apply '{}'. Write it as in {overrides:training.epochs=3}.", override
        )
    if value.startswith("[") and value.endswith("]"):
        return key, [item.strip(" \"'") for item in value[1:-1].split(",")]
    return key, value.strip("\"'")


def _for_fine_tuning(stated: RecipeValues, changes: RecipeValues) -> RecipeValues:
    """A file's settings and their overrides, for a run that starts from a checkpoint."""
    settings: RecipeValues = {
        "network.kind": "inherited",
        _RATE: FINE_TUNING_RATE,
        "training.distillation": FINE_TUNING_DISTILLATION,
    }
    for key, value in (stated | changes).items():
        if not key.startswith(_INHERITED) or key.endswith(_FREE_IN_FINE_TUNING):
            settings[key] = value
        elif key in changes or isinstance(value, list):
            raise SampanError(
                f"Cannot set `{key}`: a run that starts from a checkpoint keeps its network and "
                "tokenizers. Leave the setting out, or train from scratch."
            )
        elif not key.startswith("network."):
            settings[key] = value
    # A rate that was chosen for training from scratch would undo what the checkpoint has learnt.
    is_chosen = _RATE in changes or stated.get("training.start_from")
    if not is_chosen and isinstance(settings[_RATE], int | float):
        settings[_RATE] = min(settings[_RATE], FINE_TUNING_RATE)
    return settings


def _variants(settings: RecipeValues) -> list[Variant]:
    listed = {key: values for key, values in settings.items() if isinstance(values, list)}
    if not 0 < (count := math.prod(map(len, listed.values()))) <= MAX_GRID_RUNS:
        raise SampanError(
            f"The lists in {', '.join(listed)} make {count:,} runs. "
            f"A grid has from 1 to {MAX_GRID_RUNS:,}."
        )
    variants: dict[Recipe, Variant] = {}
    for values in itertools.product(*listed.values()):
        recipe = _recipe(settings | dict(zip(listed, values, strict=True)))
        typed = msgspec.to_builtins(recipe)
        choices = {key: typed[key.partition(".")[0]][key.partition(".")[2]] for key in listed}
        variants[recipe] = Variant(choices, recipe)
    return list(variants.values())


def _recipe(settings: RecipeValues) -> Recipe:
    sections: dict[str, RecipeValues] = {"network": {"kind": "transformer"}}
    for key, value in settings.items():
        section, _, field = key.partition(".")
        sections.setdefault(section, {})[field] = None if value == "" else value
    # Not strict, so that the text of an override becomes a number or a boolean.
    return msgspec.convert(sections, Recipe, strict=False)
