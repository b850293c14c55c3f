"""Run models over a test set, and score them beside files that are already translated."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from msgspec import Struct

from sampan.bench.evaluation import Evaluation, TestSet, evaluate, guess_language
from sampan.bench.timing import timed
from sampan.infer import SearchOptions, Translator
from sampan.infer.text.languages import ANY
from sampan.models import load
from sampan.models.names import find

log = logging.getLogger(__name__)


class Point(Struct):
    """One setting of a sweep."""

    system: str
    beam_size: int
    length_penalty: float
    bleu: float
    chrf: float
    lines_per_second: float


def compare(
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    models: Sequence[str],
    translated: Mapping[str, Sequence[str]],
    options: Mapping[str, Any],
    *,
    lowercase: bool = False,
    samples: int = 0,
    sweep_settings: Sequence[SearchOptions] = (),
) -> tuple[Evaluation, list[Point]]:
    for model in models:
        find(model)  # a misspelt name fails before any model runs
    language = guess_language(references[0])
    test = TestSet(sources, references, language, lowercase)
    translations: dict[str, Sequence[str]] = {}
    points = []
    if language == "und" and options.get("target"):
        test = test._replace(language=options["target"])
    for model in models:
        with load(model, **options) as translator:
            if test.language == "und" and translator.codec.target.code != ANY:
                test = test._replace(language=translator.codec.target.code)
            log.info(f"Translating with {model}, on {translator.device}.")
            translations[model] = [result.text for result in translator.translate(sources)]
            points += [_measure(model, translator, test, search) for search in sweep_settings]
    return evaluate(test, translations | dict(translated), samples), points


def _measure(name: str, translator: Translator, test: TestSet, search: SearchOptions) -> Point:
    results, seconds = timed(partial(translator.translate, **asdict(search)), test.sources)
    texts, rate = [result.text for result in results], len(results) / seconds
    bleu, chrf = (metric.corpus_score(texts, None).score for metric in test.metrics())
    return Point(name, search.beam_size, search.length_penalty, bleu, chrf, rate)
