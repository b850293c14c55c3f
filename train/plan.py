"""Read a recipe file: its corpora, and a recipe for each combination of the values it lists."""

import itertools
import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sampan.infer.errors import SampanError
from sampan.train.archives import read_file
from sampan.train.corpus import Corpus
from sampan.train.recipe import Recipe

SHIPPED = Path(__file__).parent / "recipes"
MAX_GRID_RUNS = 1000

_SECTIONS = Recipe.__struct_fields__
_PATHS = ("model", "embeddings", "start_from")

Settings = dict[str, Any]  # by names such as training.epochs


class Variant(NamedTuple):
    choices: Settings  # its value of each setting that lists several
    recipe: Recipe


class Plan(NamedTuple):
    variants: list[Variant]
    corpora: list[Corpus]


def read_plan(name: str, overrides: Sequence[str] = ()) -> Plan:
    """Read a TOML file or a shipped recipe, and apply overrides such as `training.epochs=3`."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        raise SampanError(f"No recipe '{name}'. Give a TOML file, or one of: {', '.join(shipped)}.")
    try:
        document = tomllib.loads("\n".join(read_file(path)))
        corpora = msgspec.convert(document.pop("corpus", []), list[Corpus])
        settings = _flatten(document, path.parent) | dict(map(_parse_override, overrides))
        return Plan(_variants(settings), [corpus.within(path.parent) for corpus in corpora])
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SampanError(f"Recipe {name}: {str(error).replace('`$.', '`')}.") from error


def describe(choices: Settings) -> str:
    return ", ".join(f"{key} = {value}" for key, value in choices.items())


def _flatten(document: dict[str, Any], folder: Path) -> Settings:
    """Paths in the file are taken from its own folder."""

    def locate(value: Any) -> Any:
        if isinstance(value, list):
            return [locate(item) for item in value]
        return str(folder / value) if value and isinstance(value, str) else value

    settings = {}
    for section, fields in document.items():
        if section not in _SECTIONS or not isinstance(fields, dict):
            raise msgspec.ValidationError(f"unknown field `{section}`")
        for field, value in fields.items():
            settings[f"{section}.{field}"] = locate(value) if field in _PATHS else value
    return settings


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in override.partition("="))
    if not (equals and "." in key):
        raise SampanError(f"Cannot apply '{override}'. Write it as in --set training.epochs=3.")
    if value.startswith("[") and value.endswith("]"):
        return key, [item.strip(" \"'") for item in value[1:-1].split(",")]
    return key, value.strip("\"'")


def _variants(settings: Settings) -> list[Variant]:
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


def _recipe(settings: Settings) -> Recipe:
    sections: dict[str, Settings] = {"network": {"kind": "transformer"}}
    for key, value in settings.items():
        section, _, field = key.partition(".")
        sections.setdefault(section, {})[field] = None if value == "" else value
    # Not strict, so that the text of an override becomes a number or a boolean.
    return msgspec.convert(sections, Recipe, strict=False)
